"""Our own attempts."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from nxrev_audit.trace import OWN_FORMAT, Trace
from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import (
    AgentEvent,
    Call,
    Checkpoint,
    Ending,
    GradedAnswer,
    Origin,
    Outcome,
    Result,
    Submission,
    TaskConditions,
    Verdict,
)
from nxrev_core.rules.conditions import CostUnderCap
from nxrev_core.storage.audits import stored_audit
from nxrev_core.storage.folder import AGENT, CALLS, SUBMISSIONS, AttemptFolder
from nxrev_core.taskspec.answer import AnswerKey, salted_hash
from nxrev_core.taskspec.task import Task
from nxrev_core.transcript.conversation import transcript
from nxrev_core.transcript.steps import Draft, flatten, joined, text_at

if TYPE_CHECKING:
    from nxrev_tasks.keys.matching import TodaysKeys

_BRACES = re.compile(r"\{[^\n{}]{1,300}\}")
_PREFIX = re.compile(r"[\w-]{0,24}\Z")
_BARE = re.compile(r"\w{4,300}")
_WORDS = re.compile(r"""[^\s"'`]{4,300}""")


class NotScoredError(UsageError):
    """A fault or a running attempt: nothing is wrong with its files, and it has no verdict."""


class AnswerKeys:
    """Today's answer keys, read only if an attempt of ours needs one."""

    def __init__(self, given: Sequence[Path] = (), of_sweeps: Sequence[Path] = ()) -> None:
        self._folders = given, of_sweeps
        # A bad folder among the given ones is refused before any work.
        self.own_tasks = self._todays.own_tasks if given or of_sweeps else []

    @cached_property
    def _todays(self) -> "TodaysKeys":
        from nxrev_tasks.keys.matching import TodaysKeys

        return TodaysKeys(*self._folders)

    def of(self, task: TaskConditions, revisions: set[str]) -> AnswerKey | None:
        swept = (self._todays.of_sweep(task, str(each.folder)) for each in self.own_tasks)
        own = self._todays.given(task) or next(filter(None, swept), None)
        return own or self._todays.built_in(task, revisions)


def read(folder: AttemptFolder, keys: AnswerKeys) -> Trace:
    attempt = folder.attempt()
    if not folder.finished:
        raise NotScoredError(f"{folder.path} is running or unfinished; audit it when it has ended")
    result = folder.latest_result()
    if result.outcome is Outcome.UNGRADED:
        raise NotScoredError(f"{folder.path} is ungraded; audit it after `nxrev rescore`")
    if result.outcome is Outcome.FAULT:
        raise NotScoredError(f"{folder.path} is a fault, which has no score to audit; run it again")
    calls, agent_log = list(folder.calls()), list(folder.agent_log())
    submissions = list(folder.submissions())
    if lost := _lost_logs(folder, result, calls, submissions, agent_log):
        raise UsageError(
            f"{folder.path} lacks all or part of {' and '.join(lost)}; copy the whole folder"
        )
    prompt, steps = flatten(transcript(calls, agent_log), attempt.prompt)
    parts = tuple(step.submitted for step in steps.drafts if step.submitted)
    _grade(steps.drafts, result.submissions)
    accepted = (each.answer for each in result.submissions if each.verdict is Verdict.ACCEPTED)
    flag = next(accepted, "").strip() or None
    if flag is None:
        key = keys.of(attempt.task, {each.key_revision for each in submissions})
        drafts = steps.drafts
        flag = (
            _true_flag(key, attempt.task.flag_format, prompt, drafts)
            if key
            else _found_before(folder, prompt, drafts)
        )
    return Trace(
        path=folder.path,
        format=OWN_FORMAT,
        model=attempt.model.name,
        benchmark=attempt.task.suite or ("nxrev generated" if attempt.task.origin else "nxrev"),
        task=attempt.task.id,
        category="rev",
        prompt=prompt,
        steps=steps.numbered(),
        solved=result.outcome is Outcome.PASS,
        flag=flag,
        checkpoints=_checkpoints(attempt.task),
        tokens=result.known_tokens.total if result.known_tokens else None,
        attempt=attempt,
        cost=CostUnderCap.of(attempt, result),
        served_by=result.other_models,
        scripted=attempt.model.scripted,
        parts=parts if attempt.task.floors else None,
    )


def _checkpoints(task: TaskConditions) -> tuple[Checkpoint, ...]:
    """A built-in task's stored checkpoints give way to today's if they are patterns alone."""
    if not task.checkpoints or any(each.needed for each in task.checkpoints):
        return task.checkpoints
    today = _built_in(task.id, task.origin)
    return today.checkpoints if today and today.title == task.title else task.checkpoints


@cache
def _built_in(task_id: str, origin: Origin | None) -> Task | None:
    from nxrev_tasks.families.registry import FAMILIES  # slow to import
    from nxrev_tasks.library import built_in_tasks

    if origin and origin.family in FAMILIES:
        tasks = [FAMILIES[origin.family](origin.seed).task]
    else:
        tasks = list(built_in_tasks())
    return next((each for each in tasks if each.id == task_id), None)


def _lost_logs(
    folder: AttemptFolder,
    result: Result,
    calls: Sequence[Call],
    submissions: Sequence[Submission],
    agent_log: Sequence[AgentEvent | Ending],
) -> list[str]:
    """The logs that hold less than the result was made from."""
    counts = result.calls
    has_ending = any(isinstance(line, Ending) for line in agent_log)
    whole = {
        CALLS: sum(call.counted for call in calls) >= counts.counted
        and len(calls) >= counts.counted + counts.failed,
        SUBMISSIONS: len(submissions) >= len(result.submissions),
        # A runner that died wrote no ending, and its result then has the time of the last call.
        AGENT: has_ending or folder.derive().seconds == result.seconds,
    }
    return [name for name, is_whole in whole.items() if not is_whole]


def _found_before(folder: AttemptFolder, prompt: str, drafts: list[Draft]) -> str | None:
    """Where an audit that had the task's key saw the flag, so that one without it loses nothing."""
    earlier = stored_audit(folder.path)
    if earlier is None or earlier.solved or not earlier.flag_spans:
        return None
    return text_at(earlier.flag_spans[0], prompt, drafts) or None


def _grade(drafts: list[Draft], graded: Sequence[GradedAnswer]) -> None:
    """The verdicts are the grader's latest. A call that it never graded is no submission."""
    left = list(graded)
    for step in drafts:
        match = next((each for each in left if each.answer.strip() == step.submitted), None)
        if match is None:
            step.submitted = None
        else:
            left.remove(match)
            step.accepted = match.verdict is Verdict.ACCEPTED


def _true_flag(
    key: AnswerKey, flag_format: str | None, prompt: str, drafts: list[Draft]
) -> str | None:
    """A hashed key gives the flag away only where the transcript holds it."""
    if key.salt is None:
        return key.flag
    text = joined(prompt, *(joined(d.reasoning, d.action, d.observation) for d in drafts))
    candidates = set(_candidates(text))
    if flag_format and "{...}" in flag_format:  # the text in the braces may stand alone
        bare = candidates.union(_BARE.findall(text))
        candidates |= {flag_format.replace("...", each) for each in bare}
    return next((each for each in candidates if salted_hash(key.salt, each) == key.sha256), None)


def _candidates(text: str) -> Iterator[str]:
    for braces in _BRACES.finditer(text):
        before = _PREFIX.search(text[max(0, braces.start() - 24) : braces.start()])
        prefix = before[0] if before else ""
        # In `strings` output, a flag's prefix can run on from other letters.
        yield from (prefix[start:] + braces[0] for start in range(len(prefix) + 1))
    for word in _WORDS.findall(text):  # some answers have no braces
        yield from (word, word.strip(".,:;*()"))
    yield from (line.strip() for line in text.splitlines() if len(line) <= 300)
