"""Which two sweeps are compared."""

from collections.abc import Iterable

from nxrev_core.errors import UsageError
from nxrev_core.storage.sweeps import Cell
from nxrev_report.attempts.filters import stored_names
from nxrev_report.attempts.grouping import by_key
from nxrev_report.attempts.loading import LoadedRuns
from nxrev_report.attempts.row import AttemptRow

Sweeps = dict[str, list[AttemptRow]]  # by name, in the order in which they began


def choose(loaded: LoadedRuns, baseline: str | None, sweep: str | None) -> tuple[str, str]:
    """By default the latest sweep, and the latest one before it that ran much the same."""
    sweeps = by_key(
        (row for row in loaded.rows if row.attempt.sweep), lambda row: row.attempt.sweep or ""
    )
    if not sweeps:
        raise UsageError(f"no attempt in {loaded.folder} is from a sweep; run `nxrev sweep` first")

    def stored(name: str) -> str:
        return min(stored_names("sweep", [loaded.hidden.in_text(name)], set(sweeps)))

    later = list(sweeps)[-1] if sweep is None else stored(sweep)
    earlier = _last_one_like(later, sweeps) if baseline is None else stored(baseline)
    if earlier == later and sweep is None:
        raise UsageError(f"the baseline {later} is the latest sweep; give --sweep too")
    return earlier, later


def _last_one_like(later: str, sweeps: Sweeps) -> str:
    """A quick trial by day, or a night of outages, must not take the place of last night."""
    wanted, names = _cells(sweeps[later]), list(sweeps)
    shared = {
        name: len(wanted & _cells(row for row in sweeps[name] if row.has_verdict))
        for name in reversed(names[: names.index(later)])
    }
    if not any(shared.values()):
        raise UsageError(
            f"no sweep before {later} has a score for one of its models on one of its tasks; "
            "compare after the next sweep, or give --baseline"
        )
    alike = (name for name, cells in shared.items() if cells > len(wanted) / 2)
    return next(alike, max(shared, key=shared.__getitem__))


def _cells(rows: Iterable[AttemptRow]) -> set[Cell]:
    attempts = (row.attempt for row in rows)
    return {Cell.of(each, each.task.family_or_id, each.repeat) for each in attempts}
