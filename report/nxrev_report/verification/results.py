"""A result and its re-scores, against the files that they were derived from."""

import json
import re
from collections.abc import Iterator
from typing import Any

from nxrev_core.records.attempt import CallEnd, Outcome, Result, Verdict
from nxrev_core.rules.meter import RULES_VERSION
from nxrev_core.rules.outcome import causes_that_fit, derive_result, outcome_of
from nxrev_core.rules.rescoring import rescored
from nxrev_core.storage.folder import (
    AGENT,
    ATTEMPT,
    CALLS,
    LOGS,
    PARTS,
    RESCORES,
    RESULT,
    SUBMISSIONS,
)
from nxrev_core.taskspec.answer import MAX_FLOORS
from nxrev_core.text import one_line
from nxrev_core.transcript.conversation import transcript
from nxrev_core.transcript.steps import flatten
from nxrev_report.verification.files import AttemptFiles
from nxrev_report.verification.findings import Finding, FindingKind, mismatch, missing, note

WITHHELD = "[withheld]"  # in a bundle, for an answer or a message

_DECISION = ("outcome", "cause", "message", "model_barred")
# The files that each key of a result comes from. Any other comes from the calls.
_SOURCES = {
    **dict.fromkeys(("id", "model", "variant", "task", "scripted", "rules_version"), (ATTEMPT,)),
    **dict.fromkeys(_DECISION, (SUBMISSIONS, CALLS, AGENT, ATTEMPT)),
    **dict.fromkeys(("seconds", "lost_slice_usd"), (AGENT,)),
    **dict.fromkeys(("time", "tool_failures"), (CALLS, AGENT)),
    **dict.fromkeys(("floors", "floor_calls"), (PARTS,)),
    "submissions": (SUBMISSIONS,),
}
_NEVER_QUOTED = ("submissions", "message")
_VERDICT_WORDS = {"ACCEPTED": Verdict.ACCEPTED, "REJECTED": Verdict.REJECTED}


def check_result(files: AttemptFiles) -> Iterator[Finding]:
    lost = _lost_logs(files)
    if files.lacks_logs:
        yield note(FindingKind.NO_LOGS, "was copied without its logs, so it cannot be verified")
    else:
        yield from map(missing, lost)
    if changed := list(_changed_files(files, lost)):
        yield from changed
    elif lost:
        yield from _without_logs(files)
    else:
        yield from _against_logs(files)
    if not files.result.hashes and not lost:
        yield from _against_transcript(files)
        yield note(FindingKind.NO_HASHES, "is from before results held the hashes of their logs")
    yield from _rescores(files, whole=not lost)


def _lost_logs(files: AttemptFiles) -> list[str]:
    """Without a transcript a score stays. Where one is left, the verdicts must be there too."""
    if files.lacks_logs:
        return [name for name in LOGS if name not in files.present]
    result = files.result
    expected = {
        CALLS: CALLS in result.hashes or result.calls.counted or result.calls.failed,
        # A runner that died may have written none, and the result then ends with the last call.
        AGENT: AGENT in result.hashes
        or (AGENT not in files.present and _derived(files).seconds != result.seconds),
    }
    return [name for name, was in expected.items() if was and name not in files.present]


def _changed_files(files: AttemptFiles, lost: list[str]) -> Iterator[Finding]:
    recorded = files.result.hashes
    for name in (ATTEMPT, *LOGS) if recorded else ():
        if name not in lost and recorded.get(name) != files.hashes.get(name):
            state = "was changed or added" if name in files.present else "was removed"
            yield mismatch(name, f"{state} after {RESULT} recorded its hash", RESULT)


def _derived(files: AttemptFiles) -> Result:
    return derive_result(
        files.attempt, files.calls, files.submissions, files.ending, files.agent_log, files.parts
    )


def _against_logs(files: AttemptFiles) -> Iterator[Finding]:
    stored, derived = files.result, _derived(files)
    keys = [key for key in Result.model_fields if key != "hashes"]
    if stored.message == WITHHELD:
        keys.remove("message")
    if files.attempt.rules_version != RULES_VERSION:
        keys = [key for key in keys if key in stored.model_fields_set]
        if _was_decided_otherwise(files, derived):
            keys = [key for key in keys if key not in _DECISION]
            yield note(
                FindingKind.OTHER_RULES,
                f"is {stored.outcome} ({stored.cause}) by version {stored.rules_version} of the "
                f"rules; today's would make it {derived.outcome} ({derived.cause})",
            )
    yield from _differences(stored, derived, keys)
    if any(call.counted != (call.end is CallEnd.COMPLETED) for call in files.calls):
        yield mismatch(CALLS, "has a call whose `counted` contradicts its `end`")
    rejected = sum(each.verdict is Verdict.REJECTED for each in files.submissions)
    if derived.calls.counted > files.attempt.limits.call_budget(rejected):
        yield mismatch(ATTEMPT, f"allows fewer calls than {CALLS} counts", CALLS)


def _was_decided_otherwise(files: AttemptFiles, derived: Result) -> bool:
    """Under any rules, a pass is an accepted answer, and a cause needs its evidence in the logs."""
    stored = files.result
    if stored.cause is derived.cause or Outcome.PASS in (stored.outcome, derived.outcome):
        return False
    fitting = causes_that_fit(files.attempt, files.calls, files.submissions, files.ending)
    answers = len(files.submissions) + len(files.parts)
    ungraded = bool(files.attempt.condition and files.attempt.condition.ungraded)
    outcome = outcome_of(stored.cause, answers, ungraded=ungraded)
    return stored.cause in fitting and stored.outcome is outcome


def _without_logs(files: AttemptFiles) -> Iterator[Finding]:
    """What can be told all the same."""
    stored, derived = files.result, _derived(files)
    keys = [key for key, sources in _SOURCES.items() if sources == (ATTEMPT,)]
    if SUBMISSIONS in files.present or not files.lacks_logs:
        keys.append("submissions")
    if PARTS in files.present or not files.lacks_logs:
        keys.append("floors")
    yield from _differences(stored, derived, keys)
    if _contradicts_itself(stored):
        yield mismatch(RESULT, "has an outcome that its own cause or answers contradict")
    opened, height = (stored.floors.opened, stored.floors.of) if stored.floors else (0, 0)
    fits = height == (files.attempt.task.floors or 0) and opened <= height <= MAX_FLOORS
    if not fits or opened != len(stored.floor_calls):
        yield mismatch(RESULT, f"has floors that contradict its floor_calls or {ATTEMPT}", ATTEMPT)


def _contradicts_itself(result: Result) -> bool:
    accepted = any(each.verdict is Verdict.ACCEPTED for each in result.submissions)
    outcomes = {outcome_of(result.cause, answers) for answers in (0, 1)}
    outcomes.add(outcome_of(result.cause, 0, ungraded=True))
    return result.outcome not in outcomes or accepted != (result.outcome is Outcome.PASS)


def _differences(stored: Result, derived: Result, keys: list[str]) -> Iterator[Finding]:
    for key in keys:
        if getattr(stored, key) != getattr(derived, key):
            sources = _SOURCES.get(key, (CALLS,))
            source = f"{sources[0]} gives" if len(sources) == 1 else "the logs give"
            if key in _NEVER_QUOTED:
                yield mismatch(RESULT, f"has other {key} than {source}", *sources)
            else:
                was, now = (_shown(each, key) for each in (stored, derived))
                yield mismatch(RESULT, f"has {key} {was}, but {source} {now}", *sources)


def _shown(result: Result, key: str) -> str:
    value: Any = result.model_dump(include={key})[key]
    if key == "tool_failures":  # a tool's name may be the model's own text
        value = value["malformed"] + sum(each["errors"] for each in value["by_tool"].values())
    return one_line(json.dumps(value), 120)


def _against_transcript(files: AttemptFiles) -> Iterator[Finding]:
    """Without hashes, the conversation is the only other witness of the prompt and the verdicts."""
    if not any(call.tools for call in files.calls):
        return
    prompt, steps = flatten(transcript(files.calls, files.agent_log), files.attempt.prompt)
    if _letters(files.attempt.prompt) not in _letters(prompt):
        yield mismatch(ATTEMPT, f"has another prompt than {CALLS} sent", CALLS)
    for number, each in enumerate(files.submissions, 1):
        made = [step for step in steps.drafts if step.submitted and each.answer in step.action]
        told = {_VERDICT_WORDS.get(step.observation[:8], each.verdict) for step in made}
        if not made:
            yield mismatch(SUBMISSIONS, f"has an answer {number} that no call submitted", CALLS)
        elif each.verdict not in told:
            problem = f"has another verdict on answer {number} than the agent was told"
            yield mismatch(SUBMISSIONS, problem, AGENT, CALLS)


def _letters(text: str) -> str:
    """An agent may quote and escape the prompt."""
    return re.sub(r"\W+", "", text)


def _rescores(files: AttemptFiles, *, whole: bool) -> Iterator[Finding]:
    heard, most = files.heard, files.attempt.limits.max_submissions
    # An earlier release took no notice of a sleep.
    sleeps = {False, bool(files.ending and files.ending.slept)}
    for number, line in enumerate(files.rescores, 1):
        after = line.applied_to(files.result)
        today = [each.verdict for each in line.submissions]
        if not whole:
            fits = not _contradicts_itself(after)
        else:
            fits = len(today) == len(heard) and after.model_copy(update={"message": None}) in (
                each.model_copy(update={"message": None})
                for slept in sleeps
                if (each := rescored(files.result, heard, today, most, slept=slept))
            )
        if not fits:
            problem = f"has a line {number} that does not follow from the answers in {RESULT}"
            yield mismatch(RESCORES, problem, RESULT)
