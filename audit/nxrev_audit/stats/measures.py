"""Statistics over plain numbers. A value that the data does not define is None."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def effective_number(counts: Counter[str]) -> float:
    """How many equally common kinds would be as diverse: e to the power of Shannon's entropy."""
    total = counts.total()
    return math.exp(-sum(count / total * math.log(count / total) for count in counts.values()))


def rank_correlation(first: Sequence[float], second: Sequence[float]) -> float | None:
    if len(set(first)) < 2 or len(set(second)) < 2:
        return None
    from scipy.stats import spearmanr  # slow to import

    return float(spearmanr(first, second).statistic)


def cramers_v(pairs: Iterable[tuple[str, str]]) -> float | None:
    """With no correction for continuity or bias."""
    counts = Counter(pairs)
    rows, columns = sorted({row for row, _ in counts}), sorted({column for _, column in counts})
    if len(rows) < 2 or len(columns) < 2:
        return None
    from scipy.stats.contingency import association  # slow to import

    return float(association([[counts[row, column] for column in columns] for row in rows]))


def auc(positive: Sequence[float], negative: Sequence[float]) -> float | None:
    """The chance that a positive has the higher value. A tie counts half."""
    if not positive or not negative:
        return None
    from scipy.stats import mannwhitneyu  # slow to import

    pairs = len(positive) * len(negative)
    return float(mannwhitneyu(positive, negative, method="asymptotic").statistic / pairs)


def variance_explained(values: Sequence[tuple[str, float]]) -> tuple[float | None, float | None]:
    """Eta squared of the values by their groups, and what random groups would give."""
    groups = defaultdict(list)
    for group, value in values:
        groups[group].append(value)
    if len(groups) < 2:
        return None, None
    overall = fmean(value for _, value in values)
    between = sum(len(own) * (fmean(own) - overall) ** 2 for own in groups.values())
    total = sum((value - overall) ** 2 for _, value in values)
    return share(between, total), (len(groups) - 1) / (len(values) - 1)
