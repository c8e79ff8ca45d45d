"""The alarm's test: an exact one-sided permutation test, stratified by task.

If nothing changed, a task's attempts could as well have fallen in either sweep. The p-value is the
share of all such splits in which the later sweep's total is as low as it was, or lower.
"""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from math import comb, prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

FALSE_ALARMS = 0.05  # at most, for all tests of one comparison together


class Stratum(NamedTuple):
    """One task's scores: 1 or 0, or floors."""

    before: Sequence[int]
    after: Sequence[int]


class Decisions(NamedTuple):
    level: float  # what each test's p-value is held against
    p_values: list[float]
    worse: list[bool]


def decide(tests: Sequence[Sequence[Stratum]]) -> Decisions:
    """With Bonferroni's correction, over the tests that some split of their scores could fail.

    Which those are does not depend on the split, so leaving the others out keeps the bound.
    """
    found = [_p_and_least(strata) for strata in tests]
    level = FALSE_ALARMS / max(1, sum(least <= FALSE_ALARMS for _, least in found))
    return Decisions(level, [p for p, _ in found], [p <= level for p, _ in found])


def least_p_value(strata: Sequence[Stratum]) -> float:
    """That of the steepest fall which so many attempts could show."""
    return 1 / prod(comb(len(before) + len(after), len(after)) for before, after in strata)


def _p_and_least(strata: Sequence[Stratum]) -> tuple[float, float]:
    chances, above_lowest = np.ones(1), 0
    for before, after in strata:
        scores = tuple(sorted([*before, *after]))
        chances = np.convolve(chances, _chances_of_totals(scores, len(after)))
        above_lowest += sum(after) - sum(scores[: len(after)])
    # Rounded, so that a p-value of exactly 1 in 20 is not lost to the arithmetic.
    return round(float(chances[: above_lowest + 1].sum()), 12), round(float(chances[0]), 12)


@lru_cache(maxsize=4096)
def _chances_of_totals(scores: tuple[int, ...], drawn: int) -> NDArray[np.float64]:
    """For `drawn` of these sorted scores, from the lowest total that they can have."""
    ways, left = Counter({(0, 0): 1}), len(scores)  # by the number drawn so far, and their total
    for score, copies in Counter(scores).items():
        left -= copies
        earlier, ways = ways, Counter()
        for (taken, total), count in earlier.items():
            for more in range(max(0, drawn - taken - left), min(copies, drawn - taken) + 1):
                ways[taken + more, total + more * score] += count * comb(copies, more)
    totals, splits = range(sum(scores[:drawn]), sum(scores[-drawn:]) + 1), comb(len(scores), drawn)
    return np.array([ways[drawn, total] / splits for total in totals])
