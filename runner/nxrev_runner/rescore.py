"""Re-score a run folder: read every attempt, check each distinct answer once, then append."""

import fcntl
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Ending, GradedAnswer, Outcome, Rescore, Result, Verdict
from nxrev_core.records.control import Checked
from nxrev_core.rules.rescoring import rescored
from nxrev_core.storage import store
from nxrev_core.storage.folder import (
    ATTEMPT,
    RESCORES,
    RESULT,
    SUBMISSIONS,
    AttemptFolder,
    find_attempts,
)
from nxrev_core.storage.store import DamagedFileError
from nxrev_core.storage.sweeps import SWEEPS, Sweep, read_sweeps
from nxrev_core.taskspec.answer import AnswerKey
from nxrev_tasks.keys.matching import TodaysKeys

Questions = Mapping[AnswerKey, Sequence[str]]
Answers = dict[AnswerKey, dict[str, Checked]]
_Sweeps = Mapping[tuple[Path, str | None], Sweep]  # by run folder and name


class RescoreStatus(StrEnum):
    CHECKED = "checked"
    KEPT = "kept"  # a `--task` gave its verdict, and none does today
    NO_KEY = "no_key"
    UNFINISHED = "unfinished"
    CHECKER_BROKE = "checker_broke"
    DAMAGED = "damaged"
    UNWRITABLE = "unwritable"


@dataclass(frozen=True)
class RescoredAttempt:
    folder: AttemptFolder
    status: RescoreStatus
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
    graded_by: set[str]  # the revisions of the key during the attempt


def todays_keys(runs: Path, given: Sequence[Path]) -> TodaysKeys:
    folders = {folder for sweep in _sweeps(runs).values() for folder in sweep.folders.values()}
    return TodaysKeys(given, sorted(map(Path, folders)))


def rescore(
    runs: Path, keys: TodaysKeys, check: Callable[[Questions], Answers]
) -> Iterator[RescoredAttempt]:
    """No verdict is written before every key is found and every answer checked."""
    if not runs.is_dir():
        raise UsageError(f"{runs} is no folder; give the one that holds the attempts")
    sweeps = _sweeps(runs)
    cases = [_read(folder, keys, sweeps) for folder in find_attempts(runs, also_damaged=True)]
    _require_work(runs, cases, keys)
    asked: dict[AnswerKey, dict[str, None]] = defaultdict(dict)
    for case in cases:
        if isinstance(case, _Case):
            asked[case.key].update((each.answer, None) for each in case.heard)
    answers = check({key: list(each) for key, each in asked.items()}) if asked else {}
    for case in cases:
        yield _settle(case, answers[case.key]) if isinstance(case, _Case) else case


def _sweeps(runs: Path) -> _Sweeps:
    """Also those of several people's run folders below `runs`. A damaged one gives no keys."""
    below = (path.parent for depth in ("*", "*/*") for path in runs.glob(f"{depth}/{SWEEPS}"))
    return {
        (folder, sweep.name): sweep
        for folder in (runs, *below)
        for sweep in read_sweeps(folder, lambda _: None)
    }


def _require_work(runs: Path, cases: Sequence[_Case | RescoredAttempt], keys: TodaysKeys) -> None:
    unread = [each for each in cases if isinstance(each, RescoredAttempt) and each.after is None]
    if len(unread) == len(cases):
        first = next((f" ({each.problem})" for each in unread if each.problem), "")
        raise UsageError(
            f"no finished attempt in {runs} can be read{first}; give a folder of attempts that "
            f"each have their {ATTEMPT}, {RESULT} and {SUBMISSIONS}"
        )
    for argument, known in keys.unused():
        files = ", ".join(
            f"{name} (sha256 {(sha or '?')[:12]})" for name, sha in known.hashes.items()
        )
        raise UsageError(
            f"--task {argument} matches no finished attempt in {runs}: an {ATTEMPT} must have "
            f"the id {known.task.id} and the files {files}; give the task as it was run"
        )


def _read(folder: AttemptFolder, keys: TodaysKeys, sweeps: _Sweeps) -> _Case | RescoredAttempt:
    try:
        attempt = folder.attempt()
        if not folder.finished:
            return RescoredAttempt(folder, RescoreStatus.UNFINISHED)
        original, latest = folder.result(), folder.latest_rescore()
        logged = list(folder.submissions())
    except DamagedFileError as error:
        return RescoredAttempt(folder, RescoreStatus.DAMAGED, problem=str(error))
    # The result has what a torn log lost; the log has the answers that broke a checker.
    heard = original.submissions
    if any(
        (one.answer, one.verdict) != (other.answer, other.verdict)
        for one, other in zip(logged, heard, strict=False)
    ):
        problem = f"{folder.path / SUBMISSIONS} contradicts {RESULT}; restore both from a copy"
        return RescoredAttempt(folder, RescoreStatus.DAMAGED, problem=problem)
    for each in logged[len(heard) :]:
        heard += (GradedAnswer(answer=each.answer, verdict=each.verdict),)

    given = keys.given(attempt.task)
    if not heard and original.outcome is not Outcome.UNGRADED:
        return _left(folder, RescoreStatus.CHECKED, _latest_result(original, latest))
    if latest and latest.by_task and not given:
        return _left(folder, RescoreStatus.KEPT, _latest_result(original, latest))
    sweep = sweeps.get((folder.path.parent.parent.parent, attempt.sweep))
    own_folder = sweep.folders.get(attempt.task.id) if sweep else None
    revisions = [each.key_revision for each in logged]
    if latest and not latest.by_task:
        revisions.append(latest.key_revision)
    # An older attempt does not say that it came from a folder, but its sweep does.
    task = attempt.task.model_copy(update={"from_folder": True}) if own_folder else attempt.task
    usual = keys.of_sweep(task, own_folder) or keys.built_in(task, revisions)
    if not (key := given or usual):
        return _left(folder, RescoreStatus.NO_KEY, _latest_result(original, latest))
    overrules = usual is not None and key is not usual and key != usual
    most, graded_by = attempt.limits.max_submissions, {each.key_revision for each in logged}
    return _Case(
        folder, original, latest, heard, most, key, given is not None, overrules, graded_by
    )


def _settle(case: _Case, answers: Mapping[str, Checked]) -> RescoredAttempt:
    folder, before = case.folder, _latest_result(case.original, case.latest)
    checked = [answers[each.answer] for each in case.heard]
    today = [each.verdict for each in checked]
    try:
        slept = (
            case.original.outcome is Outcome.PASS
            and Verdict.ACCEPTED not in today
            and _slept(folder)
        )
    except DamagedFileError as error:
        return RescoredAttempt(folder, RescoreStatus.DAMAGED, problem=str(error))
    after = rescored(case.original, case.heard, today, case.max_submissions, slept=slept)
    if after is None:
        problem = next(each.message for each in checked if each.verdict is Verdict.ERROR)
        return _left(folder, RescoreStatus.CHECKER_BROKE, before, problem)
    if not _is_news(case, case.latest, after):
        return _left(folder, RescoreStatus.CHECKED, before)
    try:
        return _append(case, after)
    except DamagedFileError as error:
        return RescoredAttempt(folder, RescoreStatus.DAMAGED, problem=str(error))
    except OSError as error:
        problem = f"cannot write {folder.path / RESCORES}: {error.strerror}; fix that and run again"
        return _left(folder, RescoreStatus.UNWRITABLE, before, problem)


def _slept(folder: AttemptFolder) -> bool:
    return any(isinstance(line, Ending) and line.slept for line in folder.agent_log())


def _is_news(case: _Case, latest: Rescore | None, after: Result) -> bool:
    protected = latest is not None and latest.by_task
    if protected and not case.by_task:
        return False
    # A verdict that is only confirmed is stored too: under a new key, since verdicts are ranked
    # together only under one revision, and from a `--task`, if the usual key could undo it.
    revisions = {latest.key_revision} if latest else case.graded_by
    return (
        after != _latest_result(case.original, latest)
        or bool(revisions - {case.key.revision})
        or (case.overrules and not protected)
    )


def _append(case: _Case, after: Result) -> RescoredAttempt:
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
        before = _latest_result(case.original, latest)
        if not _is_news(case, latest, after):
            return _left(case.folder, RescoreStatus.CHECKED, before)
        store.append(log, record, checksum=True)
    return RescoredAttempt(case.folder, RescoreStatus.CHECKED, before, after)


def _latest_result(original: Result, latest: Rescore | None) -> Result:
    return latest.applied_to(original) if latest else original


def _left(
    folder: AttemptFolder, status: RescoreStatus, result: Result, problem: str | None = None
) -> RescoredAttempt:
    return RescoredAttempt(folder, status, result, result, problem)
