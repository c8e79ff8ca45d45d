"""Re-score a run folder: read every attempt, check each distinct answer once, then append."""

import fcntl
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import GradedAnswer, Rescore, Result, Verdict
from nxrev_core.records.control import Checked
from nxrev_core.rules.rescoring import rescored
from nxrev_core.storage import store
from nxrev_core.storage.folder import RESCORES, RESULT, SUBMISSIONS, AttemptFolder, find_attempts
from nxrev_core.storage.store import DamagedFileError
from nxrev_core.taskspec.answer import AnswerKey
from nxrev_tasks.keys.matching import TodaysKeys

Questions = Mapping[AnswerKey, Sequence[str]]
Answers = dict[AnswerKey, dict[str, Checked]]


class Status(StrEnum):
    CHECKED = "checked"
    KEPT = "kept"  # a `--task` gave its verdict, and none does today
    NO_KEY = "no_key"
    UNFINISHED = "unfinished"
    CHECKER_BROKE = "checker_broke"
    DAMAGED = "damaged"
    UNWRITABLE = "unwritable"


@dataclass(frozen=True)
class Finding:
    folder: AttemptFolder
    status: Status
    before: Result | None = None
    after: Result | None = None
    problem: str | None = None

    @property
    def changed(self) -> bool:
        return self.after is not self.before and self.after != self.before


@dataclass(frozen=True)
class _Case:
    folder: AttemptFolder
    original: Result
    latest: Rescore | None
    heard: Sequence[GradedAnswer]
    max_submissions: int
    key: AnswerKey
    by_task: bool
    overrules: bool  # a plain re-score would use another key


def rescore(
    runs: Path, keys: TodaysKeys, check: Callable[[Questions], Answers]
) -> Iterator[Finding]:
    """Nothing is written before every key is found and every answer checked."""
    if not runs.is_dir():
        raise UsageError(f"{runs} is no folder; give the one that holds the attempts")
    cases = [_read(folder, keys) for folder in find_attempts(runs, also_damaged=True)]
    asked: dict[AnswerKey, dict[str, None]] = defaultdict(dict)
    for case in cases:
        if isinstance(case, _Case):
            asked[case.key].update((each.answer, None) for each in case.heard)
    answers = check({key: list(each) for key, each in asked.items()}) if asked else {}
    for case in cases:
        yield _settle(case, answers[case.key]) if isinstance(case, _Case) else case


def _read(folder: AttemptFolder, keys: TodaysKeys) -> _Case | Finding:
    try:
        attempt = folder.attempt()
        if not folder.finished:
            return Finding(folder, Status.UNFINISHED)
        original, latest = folder.result(), folder.latest_rescore()
        logged = list(folder.submissions())
    except DamagedFileError as error:
        return Finding(folder, Status.DAMAGED, problem=str(error))
    # The result has what a torn log lost; the log has the answers that broke a checker.
    heard = original.submissions
    if any(
        (one.answer, one.verdict) != (other.answer, other.verdict)
        for one, other in zip(logged, heard, strict=False)
    ):
        problem = f"{folder.path / SUBMISSIONS} contradicts {RESULT}; restore both from a copy"
        return Finding(folder, Status.DAMAGED, problem=problem)
    for each in logged[len(heard) :]:
        heard += (GradedAnswer(answer=each.answer, verdict=each.verdict),)

    given = keys.given(attempt.task)
    if not heard:
        return _left(folder, Status.CHECKED, _standing(original, latest))
    if latest and latest.by_task and not given:
        return _left(folder, Status.KEPT, _standing(original, latest))
    revisions = [each.key_revision for each in logged]
    if latest and not latest.by_task:
        revisions.append(latest.key_revision)
    built_in = keys.built_in(attempt.task, revisions)
    if not (key := given or built_in):
        return _left(folder, Status.NO_KEY, _standing(original, latest))
    overrules = built_in is not None and key is not built_in and key != built_in
    most = attempt.limits.max_submissions
    return _Case(folder, original, latest, heard, most, key, given is not None, overrules)


def _settle(case: _Case, answers: Mapping[str, Checked]) -> Finding:
    folder, before = case.folder, _standing(case.original, case.latest)
    checked = [answers[each.answer] for each in case.heard]
    today = [each.verdict for each in checked]
    after = rescored(case.original, case.heard, today, case.max_submissions)
    if after is None:
        problem = next(each.message for each in checked if each.verdict is Verdict.ERROR)
        return _left(folder, Status.CHECKER_BROKE, before, problem)
    if not _is_news(case, case.latest, after):
        return _left(folder, Status.CHECKED, before)
    try:
        return _append(case, after)
    except DamagedFileError as error:
        return Finding(folder, Status.DAMAGED, problem=str(error))
    except OSError as error:
        problem = f"cannot write {folder.path / RESCORES}: {error.strerror}; fix that and run again"
        return _left(folder, Status.UNWRITABLE, before, problem)


def _is_news(case: _Case, latest: Rescore | None, after: Result) -> bool:
    protected = latest is not None and latest.by_task
    if protected and not case.by_task:
        return False
    # A `--task` that only confirms a verdict is stored too, if the built-in key could undo it.
    return after != _standing(case.original, latest) or (case.overrules and not protected)


def _append(case: _Case, after: Result) -> Finding:
    record = Rescore(
        rescored_at=datetime.now(UTC),
        key_revision=case.key.revision,
        by_task=case.by_task,
        outcome=after.outcome,
        cause=after.cause,
        message=after.message,
        submissions=after.submissions,
    )
    log = case.folder.path / RESCORES
    # Not the folder's lock, which means that the attempt is running.
    with log.open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        latest = case.folder.latest_rescore()  # another command may have been here meanwhile
        before = _standing(case.original, latest)
        if not _is_news(case, latest, after):
            return _left(case.folder, Status.CHECKED, before)
        store.append(log, record)
    return Finding(case.folder, Status.CHECKED, before, after)


def _standing(original: Result, latest: Rescore | None) -> Result:
    return latest.applied_to(original) if latest else original


def _left(
    folder: AttemptFolder, status: Status, result: Result, problem: str | None = None
) -> Finding:
    return Finding(folder, status, result, result, problem)
