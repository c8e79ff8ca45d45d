"""Where a run's flag stands in its text, and how to hide it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from nxrev_audit.trace import Trace, is_own
from nxrev_core.records.audit import Span, TextKind
from nxrev_core.transcript import masking
from nxrev_core.transcript.part_masking import part_masker

# Shorter text counts only as a word of its own: 1234 is not in 0x412345.
SHORTEST_SUBSTRING = 12
# A search that prints its every try has thousands, and each one slows all masking.
MOST_SUSPECTS = 50

FLAG_SHAPED = re.compile(r"\b\w{0,20}(?:flag|ctf|key)\w{0,10}\{[^{}\n]{4,200}\}", re.IGNORECASE)
_BRACES = re.compile(r"\{[^{}\n]{4,200}\}")
_LONGEST_PREFIX = 34


def true_flag(trace: Trace) -> str | None:
    """The log's flag, or else the answer that was accepted."""
    accepted = (step.submitted for step in trace.steps if step.accepted)
    return (trace.flag or next(accepted, None) or "").strip() or None


def forms(trace: Trace) -> tuple[str, ...]:
    """What counts as an appearance: the flag, and in a solved run also the text in its braces."""
    flag = true_flag(trace)
    if flag is None:
        return ()
    return masking.with_body(flag) if trace.solved else (flag,)


def occurrences(form: str, text: str) -> Iterator[int]:
    start = text.find(form)
    while start >= 0:
        end = start + len(form)
        if len(form) >= SHORTEST_SUBSTRING or not _inside_word(text, start, end):
            yield start
        start = text.find(form, end)


def texts(trace: Trace) -> Iterator[tuple[int, TextKind, str]]:
    """Every text with its step, in the order in which it was written. Step 0 is the prompt."""
    yield 0, TextKind.PROMPT, trace.prompt
    answers: list[tuple[int, TextKind, str]] = []
    for step in trace.steps:
        if not step.same_turn:  # all calls of one reply are written before any is answered
            yield from answers
            answers = []
        yield step.number, TextKind.PROMPT, step.prompt
        yield step.number, TextKind.REASONING, step.reasoning
        yield step.number, TextKind.ACTION, step.action
        answers.append((step.number, TextKind.OBSERVATION, step.observation))
    yield from answers


def appearances(trace: Trace) -> Iterator[Span]:
    wanted = forms(trace)
    for step, place, text in texts(trace) if wanted else ():
        if wanted[-1] not in text:  # the last form is part of the others
            continue
        found = sorted((at, at + len(form)) for form in wanted for at in occurrences(form, text))
        covered = 0
        for start, end in found:
            if start >= covered:
                covered = end
                yield Span(step=step, place=place, start=start, end=end)


def spans(trace: Trace) -> tuple[Span, ...]:
    """Every appearance of the true flag, earliest first."""
    return tuple(appearances(trace))


def suspects(trace: Trace) -> list[str]:
    """What the flag may be, in a run that does not give it."""
    if true_flag(trace):
        return []
    if trace.task_flags:
        return sorted(trace.task_flags)
    # The prompt's are examples. A pattern that starts at every word is too slow for whole outputs.
    shaped = dict.fromkeys(
        found
        for step, _, text in texts(trace)
        for near in (_BRACES.finditer(text) if step else ())
        for found in FLAG_SHAPED.findall(text, max(0, near.start() - _LONGEST_PREFIX), near.end())
        if found not in trace.prompt
    )
    return list(shaped)[-MOST_SUSPECTS:]


def masker(trace: Trace) -> Callable[[str], str]:
    answers = [step.submitted or "" for step in trace.steps]
    mask = masking.masker([true_flag(trace) or ""], answers + suspects(trace))
    parts = str if trace.parts is None else part_masker(trace.parts)
    return lambda text: parts(mask(text))


def name_masker(trace: Trace) -> Callable[[str], str]:
    """For the names that a foreign log gives to its model, its task and so on.

    Wrong answers are left out: a guess at the task's name must not part a run from the others.
    """
    return str if is_own(trace) else masker(replace(trace, steps=()))


def _inside_word(text: str, start: int, end: int) -> bool:
    if "{" in text[start:end]:
        return False
    return text[max(start - 1, 0) : start].isalnum() or text[end : end + 1].isalnum()
