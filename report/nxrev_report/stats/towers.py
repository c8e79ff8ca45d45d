"""Towers, ranked by mean floors. The seed is the unit, as the task is for pass rates."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from nxrev_report.attempts.grouping import GroupedAttempt, by_key
from nxrev_report.stats import estimates
from nxrev_report.stats.comparisons import comparisons
from nxrev_report.stats.document import MeanFloors, Select, TowerRanking, TowerRow
from nxrev_report.stats.leaderboard import cost_of, per_attempt, total_tokens
from nxrev_report.stats.plans import Shortfall
from nxrev_report.stats.rankings import is_tied, ranks_on
from nxrev_report.stats.tally import (
    CellAttempts,
    Cells,
    Grid,
    among,
    causes,
    first_of,
    grid_of,
    scores_of,
)


def tower_grids(attempts: Sequence[GroupedAttempt], select: Select) -> list[Grid]:
    """One for each height and generator, with a column for each seed."""
    kinds = by_key(attempts, lambda each: each.task.name)
    return [grid_of(kinds[name], select, lambda a: a.row.attempt.task.id) for name in sorted(kinds)]


def tower_ranking(grid: Grid, shortfall: Shortfall) -> TowerRanking:
    first = first_of(next(iter(grid.values())))
    height = first.row.attempt.task.floors or 0
    scores = {model: scores_of(cells) for model, cells in grid.items()}
    # A seed that one row alone has is paired with nothing, and must not cost the others their rank.
    rows_by_seed = Counter(seed for own in scores.values() for seed in own)
    seeds = {seed for seed, rows in rows_by_seed.items() if rows > 1} or {*rows_by_seed}
    ranks = ranks_on(scores, seeds)

    def row_of(model: str) -> TowerRow:
        whole = grid[model]
        own = among(whole, seeds) if seeds & scores[model].keys() else whole
        cells = [cell for cell in own.values() if cell.counted]
        counted = [row for cell in cells for row in cell.counted]
        faults = [row for cell in whole.values() for row in cell.faults]
        attempt = first_of(whole)
        unrefused = {seed: cell.only(lambda row: not row.refused) for seed, cell in own.items()}
        return TowerRow(
            name=model,
            variant=attempt.row.attempt.variant,
            scripted=attempt.row.attempt.model.scripted,
            served_by=attempt.row.result.other_models,
            rank=ranks.get(model),
            tied=is_tied(model, ranks),
            floors=_mean_floors(own, height),
            by_seed={seed: float(score) for seed, score in scores[model].items()},
            missing_seeds=tuple(sorted((seeds | whole.keys()) - scores[model].keys())),
            missing_attempts=shortfall.attempts[model, True],
            attempts=len(counted),
            passes=sum(row.passed for row in counted),
            faults=len(faults),
            refusals=sum(row.refused for cell in cells for row in cell.scored),
            floors_without_refusals=_mean_floors(unrefused, height),
            share_by_floor=tuple(_share_by_floor(cells, height)),
            floors_by_calls=tuple(_floors_by_calls(cells)),
            cost_per_attempt=per_attempt(cells, cost_of),
            total_tokens=total_tokens([row for cell in whole.values() for row in cell.rows]),
            causes=causes(counted + faults),
            conditions=attempt.model.conditions,
        )

    rows = sorted(map(row_of, grid), key=lambda row: (row.rank is None, row.rank or 0, row.name))
    return TowerRanking(
        name=first.task.name,
        title=first.row.attempt.task.title,
        height=height,
        seeds=tuple(sorted(seeds)),
        rows=tuple(rows),
        comparisons=tuple(comparisons({row.name: grid[row.name] for row in rows}, "seed")),
        conditions=first.task.conditions,
    )


def _mean_floors(cells: Cells, height: int) -> MeanFloors | None:
    scores = scores_of(cells)
    return estimates.mean_floors(scores.values(), height) if scores else None


def _share_by_floor(cells: Sequence[CellAttempts], height: int) -> Iterator[float]:
    for floor in range(1, height + 1) if cells else ():
        yield _mean(cells, lambda row, floor=floor: row.score >= floor)


def _floors_by_calls(cells: Sequence[CellAttempts]) -> Iterator[float]:
    """An attempt that ended early keeps its floors, so the last value is the row's mean."""
    results = [row.result for cell in cells for row in cell.counted]
    most = max((max([each.calls.counted, *each.floor_calls]) for each in results), default=-1)
    for calls in range(most + 1):
        yield _mean(cells, lambda row, calls=calls: bisect_right(row.result.floor_calls, calls))


def _mean(cells: Sequence[CellAttempts], value: Callable[..., int]) -> float:
    return float(estimates.mean([cell.mean(value) for cell in cells]))
