"""The attempts of one model on one task, and which of them count."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction

from nxrev_core.records.attempt import Cause
from nxrev_report.attempts.grouping import GroupedAttempt, by_key
from nxrev_report.attempts.row import AttemptRow
from nxrev_report.stats.document import Select


@dataclass(frozen=True)
class CellAttempts:
    attempts: list[GroupedAttempt]  # oldest first
    select: Select
    scored: list[AttemptRow]
    counted: list[AttemptRow]
    faults: list[AttemptRow]

    @classmethod
    def of(cls, attempts: list[GroupedAttempt], select: Select) -> "CellAttempts":
        counted = scored = [each.row for each in attempts if each.is_scored]
        if select == "best" and scored:
            counted = [max(reversed(scored), key=lambda row: row.score)]
        return cls(attempts, select, scored, counted, [a.row for a in attempts if a.row.is_fault])

    def only(self, keeps: Callable[[AttemptRow], bool]) -> "CellAttempts":
        return self.of([each for each in self.attempts if keeps(each.row)], self.select)

    @property
    def rows(self) -> list[AttemptRow]:
        return [each.row for each in self.attempts]

    @property
    def passes(self) -> list[AttemptRow]:
        return [row for row in self.counted if row.passed]

    def mean(self, value: Callable[[AttemptRow], int] = lambda row: row.score) -> Fraction:
        return Fraction(sum(map(value, self.counted)), len(self.counted))


Cells = dict[str, CellAttempts]  # one model's, by task
Grid = dict[str, Cells]  # by model


def grid_of(
    attempts: Iterable[GroupedAttempt],
    select: Select,
    column: Callable[[GroupedAttempt], str] = lambda each: each.task.name,
) -> Grid:
    return {
        model: {
            name: CellAttempts.of(cell, select)
            for name, cell in sorted(by_key(own, column).items())
        }
        for model, own in by_key(attempts, lambda each: each.model.name).items()
    }


def scores_of(cells: Mapping[str, CellAttempts]) -> dict[str, Fraction]:
    """Of those that have a score."""
    return {name: cell.mean() for name, cell in cells.items() if cell.counted}


def among(cells: Cells, names: Collection[str]) -> Cells:
    return {name: cell for name, cell in cells.items() if name in names}


def first_of(cells: Cells) -> GroupedAttempt:
    """For what all of a row's attempts have in common."""
    return next(iter(cells.values())).attempts[0]


def causes(rows: Iterable[AttemptRow]) -> dict[Cause, int]:
    counts = Counter(row.result.cause for row in rows)
    return {cause: counts[cause] for cause in Cause if counts[cause]}
