"""The statistics. The task is the unit: repeats sharpen a task's rate, and add no task."""

from collections.abc import Collection, Mapping
from fractions import Fraction
from math import sqrt
from statistics import stdev

from scipy import stats

from nxrev_report.stats.document import MeanFloors, Rate

ALPHA = 0.05
_LEAST_SPREAD = 0.5  # of floors over seeds


def mean(values: Collection[Fraction]) -> Fraction:
    """Exact, so that equal scores tie whatever the order of their tasks."""
    return sum(values, Fraction()) / len(values)


def rate(by_task: Collection[Fraction]) -> Rate:
    """With the Clopper-Pearson interval for one trial a task.

    A task's rate varies no more than one trial with the same mean does, so this errs on the wide
    side. An interval from the observed spread would have no width at 0%, at 100% or for one task.
    """
    tasks, solved = len(by_task), float(sum(by_task))
    unsolved = tasks - solved
    return Rate(
        value=float(mean(by_task)),
        low=float(stats.beta.ppf(ALPHA / 2, solved, unsolved + 1)) if solved else 0,
        high=float(stats.beta.ppf(1 - ALPHA / 2, solved + 1, unsolved)) if unsolved else 1,
        tasks=tasks,
    )


def mean_floors(by_seed: Collection[Fraction], height: int) -> MeanFloors:
    """With Student's interval. Floors are whole, so a few seeds may agree by chance: the spread
    is never taken for nothing, and one seed leaves the whole tower open."""
    value, seeds = float(mean(by_seed)), len(by_seed)
    margin = float(height)
    if seeds > 1:
        spread = max(stdev(map(float, by_seed)), _LEAST_SPREAD)
        margin = float(stats.t.ppf(1 - ALPHA / 2, seeds - 1)) * spread / sqrt(seeds)
    low, high = max(0, value - margin), min(height, value + margin)
    return MeanFloors(value=value, low=low, high=high, seeds=seeds)


def pass_at(k: int, attempts: int, passes: int) -> float:
    """The chance of a pass among k of a task's attempts: the estimator of Chen et al. (2021)."""
    return float(stats.hypergeom.sf(0, attempts, passes, k))


def sign_test(wins: int, losses: int) -> float:
    """Two-sided and exact. With one attempt a task it is McNemar's exact test."""
    return min(1.0, 2 * float(stats.binom.cdf(min(wins, losses), wins + losses, 0.5)))


def ranks(scores: Mapping[str, Fraction]) -> dict[str, int]:
    """Equal scores share a rank, and the next is skipped: 1, 1, 3."""
    return {
        name: 1 + sum(other > score for other in scores.values()) for name, score in scores.items()
    }


def pareto_front(points: Mapping[str, tuple[float, float]]) -> set[str]:
    """Of (score, price) pairs, those that no other matches in both and beats in one."""
    return {
        name
        for name, own in points.items()
        if not any(
            each != own and each[0] >= own[0] and each[1] <= own[1] for each in points.values()
        )
    }
