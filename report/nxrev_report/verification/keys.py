"""The stored verdicts and floors, against today's keys."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Verdict
from nxrev_core.rules.meter import RULES_VERSION
from nxrev_core.storage.folder import PARTS, RESCORES, RESULT, SUBMISSIONS
from nxrev_core.storage.sweeps import read_sweeps
from nxrev_core.taskspec.answer import AnswerKey
from nxrev_grader.checking import check
from nxrev_report.verification.files import AttemptFiles
from nxrev_report.verification.findings import Finding, FindingKind, mismatch, note
from nxrev_tasks.keys.matching import TodaysKeys

_DECIDED = {Verdict.ACCEPTED, Verdict.REJECTED}
_NO_KEY = note(FindingKind.NO_KEY, "has no key here that can check its answers")


class KeyChecker:
    def __init__(self, runs: Path, tasks: Sequence[Path], *, thorough: bool) -> None:
        """Only a `thorough` one starts checkers, and notes a changed key that moves no verdict."""
        self._todays = cache(self._read_keys)
        self._folders = {sweep.name: sweep.folders for sweep in read_sweeps(runs, lambda _: None)}
        self._tasks, self._thorough = tasks, thorough
        self._verdict = cache(lambda key, answer: check(key, answer).verdict)
        if tasks:
            self._todays()  # a bad one is refused before any work

    def _read_keys(self) -> TodaysKeys:
        folders = {Path(each) for own in self._folders.values() for each in own.values()}
        return TodaysKeys(self._tasks, sorted(folders))

    def check(self, files: AttemptFiles) -> Iterator[Finding]:
        answers = [each for each in files.latest.submissions if each.verdict in _DECIDED]
        if not answers and not files.parts:
            return
        key, is_its_own = self._key_of(files)
        if key is None or (not self._thorough and (key.checker or key.regex)):
            yield _NO_KEY
            return
        stored = [each.verdict for each in answers]
        today = [self._verdict(key, each.answer) for each in answers]
        floors_agree = all(key.floor_of(each.part) == each.floor for each in files.parts)
        if stored == today and floors_agree and not self._thorough:
            return  # a revision is slow to compute
        revisions = {each.key_revision for each in files.rescores[-1:] or files.submissions}
        is_same = revisions == {key.revision}
        # A part names no revision, but a built-in tower has no other key.
        is_same_tower = is_same or not (revisions or files.attempt.task.from_folder)
        # Another release may have been stricter about an answer's form, under the same key.
        was_stricter = (
            files.attempt.rules_version != RULES_VERSION and Verdict.ACCEPTED not in stored
        )
        if Verdict.ERROR in today:
            yield _NO_KEY
        elif is_same and stored != today and not was_stricter:
            file = RESCORES if files.rescores else SUBMISSIONS
            yield mismatch(file, "has a verdict that the key which gave it contradicts", RESULT)
        elif is_same_tower and not floors_agree and not files.rescores:
            yield mismatch(PARTS, "has a floor that the tower's key contradicts", RESULT)
        elif stored == today and floors_agree and revisions <= {key.revision}:
            return
        elif is_its_own:
            moves = "changes no verdict" if stored == today and floors_agree else "disagrees"
            problem = f"needs rescore: it was graded by another key, and today's {moves}"
            yield note(FindingKind.NEEDS_RESCORE, problem)
        else:
            yield _NO_KEY

    def _key_of(self, files: AttemptFiles) -> tuple[AnswerKey | None, bool]:
        """The likeliest key, and whether a re-score would use it even if it has changed."""
        task, todays = files.attempt.task, self._todays()
        if key := todays.given(task):
            return key, True
        by_task = any(each.by_task for each in files.rescores[-1:])
        if folder := self._folders.get(files.attempt.sweep or "", {}).get(task.id):
            return todays.of_sweep(task, folder), not by_task
        # A copy of a built-in task is usually made to correct its key.
        try:
            return todays.by_name(task), not by_task and not task.from_folder
        except UsageError:  # a broken keys file, or a height that no tower has
            return None, False


def check_revisions(files: AttemptFiles) -> Iterator[Finding]:
    """Needs no key: one revision cannot both accept and reject an answer."""
    then = {(each.key_revision, each.answer): each.verdict for each in files.submissions}
    for number, line in enumerate(files.rescores, 1):
        if RESCORES not in files.with_checksums and any(
            {then.get((line.key_revision, each.answer)), each.verdict} == _DECIDED
            for each in line.submissions
        ):
            problem = f"has a line {number} that changes a verdict under the key that gave it"
            yield mismatch(RESCORES, problem, SUBMISSIONS)
