"""Rows compared in pairs, by a sign test on what both have a score on."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import combinations

from nxrev_report.attempts.grouping import by_key, model_of
from nxrev_report.stats import estimates
from nxrev_report.stats.document import PairComparison
from nxrev_report.stats.notes import some
from nxrev_report.stats.tally import CellAttempts, Cells, Grid, first_of, scores_of

_FEWEST_TO_TELL = 6  # differing tasks, below which the sign test cannot reach 0.05

Paired = dict[str, tuple[Fraction, Fraction]]


def comparisons(grid: Grid, unit: str = "task") -> Iterator[PairComparison]:
    """Each pair once, in the grid's order. `unit` names what its columns are."""
    scores = {model: scores_of(cells) for model, cells in grid.items()}
    for first, second in combinations(grid, 2):
        one, other = first_of(grid[first]).row, first_of(grid[second]).row
        variants = model_of(one) == model_of(other) and one.attempt.variant != other.attempt.variant
        ours, theirs = scores[first], scores[second]
        paired = {name: (ours[name], theirs[name]) for name in ours if name in theirs}
        if variants:
            paired = dict(_on_the_same_seeds(grid[first], grid[second]))
        yield _compared(first, second, paired, unit, variants)


def _on_the_same_seeds(
    ours: Cells, theirs: Cells
) -> Iterator[tuple[str, tuple[Fraction, Fraction]]]:
    """A variant's effect is often smaller than the difference between two seeds."""
    for name in ours:
        if name in theirs:
            cells = ours[name], theirs[name]
            first, second = ({row.attempt.task.id for row in cell.scored} for cell in cells)
            if shared := first & second:
                yield name, (_mean_on(cells[0], shared), _mean_on(cells[1], shared))


def _mean_on(cell: CellAttempts, instances: set[str]) -> Fraction:
    by_instance = by_key(cell.attempts, lambda each: each.row.attempt.task.id)
    return estimates.mean([cell.of(by_instance[each], cell.select).mean() for each in instances])


def _compared(first: str, second: str, paired: Paired, unit: str, variants: bool) -> PairComparison:
    wins = sum(ours > theirs for ours, theirs in paired.values())
    losses = sum(ours < theirs for ours, theirs in paired.values())
    a = b = p_value = better = None
    sentence = f"{first} and {second} have no scored {unit} in common, so they cannot be compared."
    if paired:
        a, b = (float(estimates.mean(side)) for side in zip(*paired.values(), strict=True))
        p_value = estimates.sign_test(wins, losses)
        # Many narrow wins against a few wide losses are no verdict.
        if p_value < estimates.ALPHA and (wins - losses) * (a - b) > 0:
            better = first if wins > losses else second
        sides = [(first, wins), (second, losses)]
        (ahead, won), (behind, lost) = sides[::-1] if losses > wins else sides
        verdict = f"The data cannot tell {ahead} and {behind} apart"
        if better:
            verdict = f"{ahead} is better than {behind}"
        p_text = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
        sentence = (
            f"{verdict}: of {some(len(paired), f'shared {unit}')}, the former did better on {won} "
            f"and the latter on {lost} ({p_text})."
        )
        if len(paired) < _FEWEST_TO_TELL:
            sentence += f" It takes at least {_FEWEST_TO_TELL} {unit}s."
        elif p_value < estimates.ALPHA and not better:
            sentence += " Their means do not point the same way."
    return PairComparison(
        first=first,
        second=second,
        variants=variants,
        tasks=len(paired),
        first_rate=a,
        second_rate=b,
        first_better=wins,
        second_better=losses,
        p_value=p_value,
        better=better,
        sentence=sentence,
        on_same_seeds={name: (float(x), float(y)) for name, (x, y) in paired.items() if variants},
    )
