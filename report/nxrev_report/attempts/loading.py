"""Choose and read the attempts of a run folder, without their transcripts."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Frozen, Verdict
from nxrev_core.records.audit import Audit
from nxrev_core.storage import store
from nxrev_core.storage.audits import stored_audit
from nxrev_core.storage.folder import AttemptFolder, find_attempts
from nxrev_core.storage.sweeps import Sweep
from nxrev_report.attempts.disclosure import (
    Disclosure,
    HiddenSeeds,
    Warn,
    secret_seeds,
    without_addresses,
)
from nxrev_report.attempts.filters import AttemptFilters
from nxrev_report.attempts.key_revisions import awaiting_rescore
from nxrev_report.attempts.row import AttemptRow
from nxrev_report.attempts.suites import DEMO_SUITE
from nxrev_report.attempts.sweep_names import named_apart
from nxrev_report.verification.verifier import Verification, mismatches_among, verify

SCRIPTED = "scripted models (--scripted shows them)"
ON_DEMO = "on the demo (--suite demo shows them)"
DAMAGED = "damaged"
UNFINISHED = "running or unfinished"
UNGRADED = "ungraded (`nxrev rescore` grades them once a key is known)"
MISMATCHING = "with files that contradict one another (`nxrev verify` names them)"
COPIES = "copies of an attempt that is counted once"


class Exclusion(Frozen):
    reason: str
    count: int
    attempts: tuple[str, ...] = ()  # ids, or paths under the run folder; none for a filter

    @classmethod
    def of(cls, reason: str, rows: Sequence[AttemptRow]) -> "Exclusion":
        return cls(reason=reason, count=len(rows), attempts=tuple(row.attempt.id for row in rows))


@dataclass(frozen=True)
class LoadedRuns:
    folder: Path
    filters: AttemptFilters
    rows: list[AttemptRow]  # oldest first, and never empty
    exclusions: tuple[Exclusion, ...]
    sweeps: tuple[Sweep, ...]  # the manifests of the rows' sweeps
    hidden: HiddenSeeds
    verification: Verification

    def path_of(self, row: AttemptRow) -> str:
        return self.hidden.in_path(os.path.relpath(row.folder.path, self.folder))

    def without_demo(self) -> "LoadedRuns":
        """The demo tests the set-up, and must not decide a ranking. It stays if named or alone."""
        if DEMO_SUITE in self.filters.suites:
            return self
        return self._without(ON_DEMO, lambda row: DEMO_SUITE.holds(row.attempt.task))

    def without_scripted(self) -> "LoadedRuns":
        if self.filters.scripted or self.filters.models:
            return self
        return self._without(SCRIPTED, lambda row: row.attempt.model.scripted)

    def _without(self, reason: str, unwanted: Callable[[AttemptRow], bool]) -> "LoadedRuns":
        kept = [row for row in self.rows if not unwanted(row)]
        if len(kept) in (0, len(self.rows)):
            return self
        left_out = Exclusion.of(reason, list(filter(unwanted, self.rows)))
        return replace(self, rows=kept, exclusions=(*self.exclusions, left_out))


def load_runs(
    runs: Path,
    filters: AttemptFilters,
    disclosure: Disclosure,
    warn: Warn,
    *,
    thorough: bool = False,
) -> LoadedRuns:
    """Raises `UsageError` if no attempt is left. `warn` names what is damaged or mismatches."""
    skipped: dict[str, list[AttemptFolder]] = defaultdict(list)
    verification = verify(runs, thorough=thorough)
    read = _read(runs, verification, skipped, warn)
    rows = sorted(read, key=lambda row: (row.started_at, row.attempt.id))
    if not rows and MISMATCHING in skipped:
        raise UsageError(f"no attempt is left but those {MISMATCHING}")
    if not filters.ungraded and (ungraded := [row.folder for row in rows if row.is_ungraded]):
        skipped[UNGRADED], rows = ungraded, [row for row in rows if not row.is_ungraded]
    if not rows and UNGRADED in skipped:
        raise UsageError(f"every attempt in {runs} is {UNGRADED}")
    if not rows:
        raise UsageError(f"there is no finished attempt in {runs}; give a run folder")
    flags = _accepted_by_task(rows)
    rows, stored = named_apart(runs, rows, lambda problem: warn(f"nxrev: skipped: {problem}"))
    unread = (folder.path.parent.name for folder in chain(*skipped.values()))
    secret = secret_seeds((row.attempt for row in rows), stored, unread)
    hidden = HiddenSeeds(() if disclosure.seeds else secret)
    exclusions = [
        Exclusion(
            reason=reason,
            count=len(folders),
            attempts=tuple(hidden.in_path(os.path.relpath(each.path, runs)) for each in folders),
        )
        for reason, folders in skipped.items()
    ]
    for reason, count in (verification.manifest.left_out if verification.manifest else {}).items():
        exclusions.append(Exclusion(reason=f"not in the bundle: {reason}", count=count))
    try:
        tests = list(filters.tests(rows))
    except UsageError as error:  # it lists the names that there are
        raise UsageError(hidden.in_text(str(error))) from None
    for option, keeps in tests:
        kept = [row for row in rows if keeps(row)]
        if not kept:
            raise UsageError(f"{option} leaves no attempt in {runs}; widen the filters")
        if len(kept) < len(rows):
            exclusions.append(Exclusion(reason=f"outside {option}", count=len(rows) - len(kept)))
        rows = kept
    names = {row.attempt.sweep for row in rows}
    sweeps = tuple(hidden.in_sweep(each) for each in stored if each.name in names)
    attempts = [hidden.in_attempt(row.attempt) for row in rows]
    if not disclosure.transcripts:
        attempts = without_addresses(attempts)
    rows = [
        replace(
            row,
            attempt=attempt,
            audit=_audit(row),
            task_flags=flags[row.attempt.task.id],
            hidden=hidden,
        )
        for row, attempt in zip(rows, attempts, strict=True)
    ]
    filters = filters.renamed(hidden.in_text)
    loaded = LoadedRuns(runs, filters, rows, tuple(exclusions), sweeps, hidden, verification)
    return loaded.without_scripted()


def not_counted_among(attempts: Sequence[Path], warn: Warn) -> set[Path]:
    """The finished attempts that a report would leave out. They may lie in any run folders."""
    mismatching = mismatches_among(Path("/"), map(AttemptFolder, attempts))
    for path, finding in mismatching.items():
        warn(f"in no table: {path}: {finding}")
    tasks = defaultdict(list)
    for folder in (AttemptFolder(path) for path in attempts if path not in mismatching):
        row = AttemptRow.read(folder, folder.attempt())
        tasks[row.attempt.task.id, frozenset(row.attempt.task.files.items())].append(row)
    in_order = (sorted(rows, key=lambda row: row.started_at) for rows in tasks.values())
    outdated = {folder.path for rows in in_order for folder in awaiting_rescore(rows)}
    if outdated:
        warn(f"in no table until `nxrev rescore`, since their key has changed: {len(outdated):,}")
    return outdated | mismatching.keys()


def _read(
    runs: Path, verification: Verification, skipped: dict[str, list[AttemptFolder]], warn: Warn
) -> Iterator[AttemptRow]:
    seen: dict[tuple[str, str, str], AttemptRow] = {}
    private: set[str] = set()
    for folder in find_attempts(runs, also_damaged=True) if os.path.isdir(runs) else ():  # noqa: PTH112
        try:
            attempt = folder.attempt()
            if attempt.task.private:
                private.add(attempt.task.family_or_id)
            if not folder.finished or verification.was_running(folder.path):
                skipped[UNFINISHED].append(folder)
                continue
            row = AttemptRow.read(folder, attempt)
            if finding := verification.mismatch_of(folder.path):
                warn(f"nxrev: skipped: {folder.path}: {finding}")
                skipped[MISMATCHING].append(folder)
                continue
            first = seen.setdefault((attempt.id, attempt.model.id, attempt.task.id), row)
            if first is not row:
                # Of two copies, the one that was rescored last has the verdict.
                if _rescored_at(row) > _rescored_at(first):
                    seen[attempt.id, attempt.model.id, attempt.task.id], row = row, first
                skipped[COPIES].append(row.folder)
        except (store.DamagedFileError, OSError) as error:
            warn(f"nxrev: skipped: {error}")
            skipped[DAMAGED].append(folder)
    # An attempt from before its task was marked gives away as much as a later one.
    return (
        _private(row) if row.attempt.task.family_or_id in private else row for row in seen.values()
    )


def _private(row: AttemptRow) -> AttemptRow:
    task = row.attempt.task.model_copy(update={"private": True})
    return replace(row, attempt=row.attempt.model_copy(update={"task": task}))


def _accepted_by_task(rows: Iterable[AttemptRow]) -> dict[str, frozenset[str]]:
    accepted: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        accepted[row.attempt.task.id].update(
            each.answer for each in row.result.submissions if each.verdict is Verdict.ACCEPTED
        )
    return {task: frozenset(answers) for task, answers in accepted.items()}


def _rescored_at(row: AttemptRow) -> float:
    return row.rescores[-1].rescored_at.timestamp() if row.rescores else 0


def _audit(row: AttemptRow) -> Audit | None:
    audit = None if row.is_fault else stored_audit(row.folder.path)
    return audit if audit and audit.solved == row.passed else None
