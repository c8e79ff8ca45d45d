"""The attempts of one model on one task, and which of them count."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from nxrev_core.records.attempt import Cause, KeyStatus, Outcome
from nxrev_report.attempts.loading import AttemptRow
from nxrev_report.stats.document import Select


class GroupedAttempt(NamedTuple):
    model: str
    task: str
    row: AttemptRow


@dataclass(frozen=True)
class CellAttempts:
    rows: list[AttemptRow]  # oldest first
    scored: list[AttemptRow]
    counted: list[AttemptRow]

    @classmethod
    def of(cls, rows: list[AttemptRow], select: Select) -> "CellAttempts":
        scored = [row for row in rows if row.result.outcome is not Outcome.FAULT]
        if select == "best" and scored:
            return cls(rows, scored, [max(reversed(scored), key=passed)])
        return cls(rows, scored, scored)

    @property
    def faults(self) -> int:
        return len(self.rows) - len(self.scored)

    @property
    def passes(self) -> list[AttemptRow]:
        return list(filter(passed, self.counted))

    @property
    def rate(self) -> Fraction:
        return self.share(passed)

    def share(self, holds: Callable[[AttemptRow], bool]) -> Fraction:
        return Fraction(sum(map(holds, self.counted)), len(self.counted))

    @property
    def ended(self) -> list[AttemptRow]:
        """The counted attempts and the faults."""
        return self.counted + [row for row in self.rows if row.result.outcome is Outcome.FAULT]


Grid = dict[str, dict[str, CellAttempts]]  # by model, then by task


def grid_of(placed: Iterable[GroupedAttempt], select: Select) -> Grid:
    rows: dict[str, dict[str, list[AttemptRow]]] = defaultdict(lambda: defaultdict(list))
    for each in placed:
        rows[each.model][each.task].append(each.row)
    return {
        model: {task: CellAttempts.of(own[task], select) for task in sorted(own)}
        for model, own in rows.items()
    }


def rates(tallies: dict[str, CellAttempts]) -> dict[str, Fraction]:
    """Of those that have a score."""
    return {name: tally.rate for name, tally in tallies.items() if tally.counted}


def passed(row: AttemptRow) -> bool:
    return row.result.outcome is Outcome.PASS


def key_unverified(row: AttemptRow) -> bool:
    return row.attempt.task.key_status is not KeyStatus.VERIFIED


def tokens(row: AttemptRow) -> int | None:
    """A scripted model's zeros are no figure to compare either."""
    total = row.result.tokens.total
    return total if total or not row.result.calls.counted else None


def causes(rows: Iterable[AttemptRow]) -> dict[Cause, int]:
    counts = Counter(row.result.cause for row in rows)
    return {cause: counts[cause] for cause in Cause if counts[cause]}
