"""Choose and read the attempts of a run folder, without their transcripts."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

from nxrev_core.errors import UsageError, did_you_mean
from nxrev_core.records.attempt import Attempt, Frozen, Outcome, Result, TaskConditions, Verdict
from nxrev_core.records.audit import Audit, stored_audit
from nxrev_core.storage import store
from nxrev_core.storage.folder import AttemptFolder, find_attempts
from nxrev_report.attempts.disclosure import HiddenSeeds, secret_seeds_of_folder

SCRIPTED = "scripted models (--scripted shows them)"
DAMAGED = "damaged"
UNFINISHED = "running or unfinished"
COPIES = "copies of an attempt that is counted once"


@dataclass(frozen=True)
class AttemptRow:
    folder: AttemptFolder
    attempt: Attempt
    result: Result  # with the latest verdict
    audit: Audit | None  # None also if it was made for another verdict
    # Accepted in any attempt of the task, also in one that the filters leave out.
    task_flags: frozenset[str] = field(default=frozenset(), repr=False)
    hidden: HiddenSeeds = field(default=HiddenSeeds(()), repr=False)

    @property
    def seed_is_hidden(self) -> bool:
        origin = self.attempt.task.origin
        return origin is not None and origin.seed in self.hidden


@dataclass(frozen=True)
class ReportSuite:
    name: str
    members: tuple[str, ...]  # ids and families
    holds: Callable[[TaskConditions], bool]  # an id is not enough: a user's task may share it


@dataclass(frozen=True)
class AttemptFilters:
    """An attempt must match one value of each filter that has any."""

    sweeps: tuple[str, ...] = ()
    since: datetime | None = None  # with a time zone
    suites: tuple[ReportSuite, ...] = ()
    models: tuple[str, ...] = ()  # labels or ids
    scripted: bool = False  # else they are kept only if named, or if there is nothing else


class Exclusion(Frozen):
    reason: str
    count: int
    attempts: tuple[str, ...] = ()  # ids, or paths under the run folder; none for a filter


@dataclass(frozen=True)
class LoadedRuns:
    rows: list[AttemptRow]  # oldest first, and never empty
    exclusions: tuple[Exclusion, ...]


def load(runs: Path, filters: AttemptFilters, warn: Callable[[str], None]) -> list[AttemptRow]:
    """Oldest first. Raises `UsageError` if there is none; `warn` names what is damaged."""
    return survey(runs, filters, warn).rows


def survey(
    runs: Path, filters: AttemptFilters, warn: Callable[[str], None], *, show_seeds: bool = False
) -> LoadedRuns:
    """`load`, with what was left out and why."""
    skipped: dict[str, list[AttemptFolder]] = defaultdict(list)
    rows = sorted(_read(runs, skipped, warn), key=lambda row: (started(row), row.attempt.id))
    if not rows:
        raise UsageError(f"there is no finished attempt in {runs}; give a run folder")
    flags = _accepted_by_task(rows)
    hidden = HiddenSeeds(() if show_seeds else _secret_seeds(rows, chain(*skipped.values())))
    exclusions = [
        _exclusion(reason, [hidden.in_path(path_under(runs, folder)) for folder in folders])
        for reason, folders in skipped.items()
    ]
    for option, keeps in list(_tests(filters, rows)):
        kept = [row for row in rows if keeps(row)]
        if not kept:
            raise UsageError(f"{option} leaves no attempt in {runs}; widen the filters")
        if len(kept) < len(rows):
            exclusions.append(Exclusion(reason=f"outside {option}", count=len(rows) - len(kept)))
        rows = kept
    real = [row for row in rows if not row.attempt.model.scripted]
    if real and len(real) < len(rows) and not (filters.scripted or filters.models):
        scripted = [row.attempt.id for row in rows if row.attempt.model.scripted]
        exclusions.append(_exclusion(SCRIPTED, scripted))
        rows = real
    rows = [
        replace(
            row,
            attempt=hidden.in_attempt(row.attempt),
            audit=_audit(row),
            task_flags=flags[row.attempt.task.id],
            hidden=hidden,
        )
        for row in rows
    ]
    return LoadedRuns(rows, tuple(exclusions))


def _secret_seeds(rows: Iterable[AttemptRow], unread: Iterable[AttemptFolder]) -> Iterator[int]:
    for row in rows:
        if (origin := row.attempt.task.origin) and origin.is_secret:
            yield origin.seed
    for folder in unread:
        yield from secret_seeds_of_folder(folder.path)


def started(row: AttemptRow) -> datetime:
    moment = row.attempt.started_at
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def path_under(runs: Path, folder: AttemptFolder) -> str:
    return os.path.relpath(folder.path, runs)


def _read(
    runs: Path, skipped: dict[str, list[AttemptFolder]], warn: Callable[[str], None]
) -> Iterator[AttemptRow]:
    seen: dict[tuple[str, str, str], AttemptRow] = {}
    private: set[str] = set()
    for folder in find_attempts(runs, also_damaged=True) if os.path.isdir(runs) else ():  # noqa: PTH112
        try:
            attempt = folder.attempt()
            if attempt.task.private:
                private.add(attempt.task.family_or_id)
            if not folder.finished:
                skipped[UNFINISHED].append(folder)
                continue
            row = AttemptRow(folder, attempt, folder.latest_result(), None)
            first = seen.setdefault((attempt.id, attempt.model.id, attempt.task.id), row)
            if first is not row:
                # Of two copies, the one that was rescored last has the verdict.
                if _rescored_at(folder) > _rescored_at(first.folder):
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


def _rescored_at(folder: AttemptFolder) -> float:
    rescore = folder.latest_rescore()
    return rescore.rescored_at.timestamp() if rescore else 0


def _audit(row: AttemptRow) -> Audit | None:
    if row.result.outcome is Outcome.FAULT:
        return None
    audit = stored_audit(row.folder.path)
    return audit if audit and audit.solved == (row.result.outcome is Outcome.PASS) else None


def _tests(
    filters: AttemptFilters, rows: Sequence[AttemptRow]
) -> Iterator[tuple[str, Callable[[AttemptRow], bool]]]:
    if filters.sweeps:
        sweeps = _known("sweep", filters.sweeps, {row.attempt.sweep for row in rows})
        yield "--sweep", lambda row: row.attempt.sweep in sweeps
    if since := filters.since:
        yield "--since", lambda row: started(row) >= since
    if filters.suites:
        yield "--suite", lambda row: any(each.holds(row.attempt.task) for each in filters.suites)
    if filters.models:
        models = _known("model", filters.models, {name for row in rows for name in _names(row)})
        yield "--model", lambda row: not models.isdisjoint(_names(row))


def _names(row: AttemptRow) -> tuple[str, str]:
    return row.attempt.model.name, row.attempt.model.id


def _known(kind: str, wanted: Iterable[str], present: set[str] | set[str | None]) -> set[str]:
    """The stored spellings of `wanted`."""
    names = sorted(name for name in present if name)
    found = set()
    for value in wanted:
        matches = {name for name in names if name.casefold() == value.strip().casefold()}
        if not matches:
            there = f"; there are: {', '.join(names[:10])}" if names else f"; drop --{kind}"
            hint = did_you_mean(value, names) or there + (", …" if names[10:] else "")
            raise UsageError(f"no attempt has the {kind} {value!r}{hint}")
        found |= matches
    return found


def _exclusion(reason: str, names: Sequence[str]) -> Exclusion:
    return Exclusion(reason=reason, count=len(names), attempts=tuple(names))
