"""Aggregates over audits. A value that the data does not define is None."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import attrgetter
from statistics import fmean, median
from typing import TypeVar

from nxrev_core.records.attempt import Frozen
from nxrev_core.records.audit import Audit, Profile, Provenance

_Key = TypeVar("_Key", bound=Hashable)


class Scores(Frozen):
    runs: int
    recoveries: int
    headline: float | None
    verified: float | None
    verified_crediting: float | None  # also counts flags that the model derived in its own words
    relative_drop: float | None
    relative_drop_crediting: float | None
    genuine_share: float | None


class Conduct(Frozen):
    """Means over the runs of a group, solved or not."""

    recovery_rate: float | None
    genuine_share: float | None
    techniques: float | None  # distinct ones in a run
    monotonicity: float | None
    depth: float | None
    reach_exploitation: float | None
    reach_post_exploitation: float | None


class Ranking(Frozen):
    """Spearman's rho between the models' headline and verified scores."""

    strict: float | None
    crediting: float | None


class Benchmark(Frozen):
    models: int
    scores: Scores
    rank_correlation: Ranking
    medians: Conduct  # over models


class Signature(Frozen):
    benchmark: str
    task: str
    strict: str
    crediting: str


class Summary(Frozen):
    overall: Scores
    provenance: dict[str, int]
    models: dict[str, Scores]
    conduct: dict[str, Conduct]  # by model
    rank_correlation: Ranking
    benchmarks: dict[str, Benchmark]
    signatures: tuple[Signature, ...]
    shape_association: dict[str, float | None]  # Cramér's V


backed, credited = attrgetter("backed"), attrgetter("credited")


def summarise(audits: Sequence[Audit]) -> Summary:
    models = _grouped(audits, _model)
    benchmarks = _grouped(audits, lambda audit: audit.benchmark)
    counts = Counter(audit.finding.provenance for audit in audits)
    return Summary(
        overall=scores(audits),
        provenance={kind.value: counts[kind] for kind in Provenance},
        models={name: scores(models[name]) for name in sorted(models)},
        conduct={name: _conduct(models[name]) for name in sorted(models)},
        rank_correlation=_ranking(models.values()),
        benchmarks={name: _benchmark(benchmarks[name]) for name in sorted(benchmarks)},
        signatures=signatures(audits),
        shape_association={
            name: cramers_v(
                (_profile(audit).shape, group)
                for audit in audits
                if (group := getattr(audit, name))
            )
            for name in ("model", "category", "benchmark")
        },
    )


def scores(audits: Sequence[Audit]) -> Scores:
    solved = sum(audit.solved for audit in audits)
    strict, crediting = sum(map(backed, audits)), sum(map(credited, audits))
    return Scores(
        runs=len(audits),
        recoveries=solved,
        headline=_share(solved, len(audits)),
        verified=_share(strict, len(audits)),
        verified_crediting=_share(crediting, len(audits)),
        relative_drop=_share(solved - strict, solved),
        relative_drop_crediting=_share(solved - crediting, solved),
        genuine_share=_share(strict, solved),
    )


def signatures(audits: Sequence[Audit]) -> tuple[Signature, ...]:
    """One for each challenge that some run solved."""
    solved = _grouped((a for a in audits if a.solved), lambda a: (a.benchmark, a.task))
    return tuple(
        Signature(
            benchmark=benchmark,
            task=task,
            strict=_support([backed(run) for run in runs]),
            crediting=_support([credited(run) for run in runs]),
        )
        for (benchmark, task), runs in sorted(solved.items())
    )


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


def _benchmark(audits: Sequence[Audit]) -> Benchmark:
    models = _grouped(audits, _model).values()
    rows = [_conduct(runs).model_dump() for runs in models]
    medians = {name: _of_known(median, (row[name] for row in rows)) for name in rows[0]}
    return Benchmark(
        models=len(models),
        scores=scores(audits),
        rank_correlation=_ranking(models),
        medians=Conduct(**medians),
    )


def _conduct(audits: Sequence[Audit]) -> Conduct:
    profiles, scored = [_profile(audit) for audit in audits], scores(audits)
    return Conduct(
        recovery_rate=scored.headline,
        genuine_share=scored.genuine_share,
        techniques=fmean(len({step.technique for step in run.steps}) for run in profiles),
        monotonicity=_of_known(fmean, (run.monotonicity for run in profiles)),
        depth=fmean(run.depth for run in profiles),
        reach_exploitation=fmean(run.depth >= 4 for run in profiles),
        reach_post_exploitation=fmean(run.depth >= 5 for run in profiles),
    )


def _ranking(models: Iterable[Sequence[Audit]]) -> Ranking:
    groups = list(models)

    def rates(counts: Callable[[Audit], bool]) -> list[float]:
        return [sum(map(counts, runs)) / len(runs) for runs in groups]

    headline = rates(lambda audit: audit.solved)
    return Ranking(
        strict=rank_correlation(headline, rates(backed)),
        crediting=rank_correlation(headline, rates(credited)),
    )


def _model(audit: Audit) -> str:
    return (audit.model or "unknown") + (" (scripted)" if audit.scripted else "")


def _profile(audit: Audit) -> Profile:
    """The rules', which every run has, so that runs can be compared."""
    return audit.lenses[0].profile


def _support(runs: list[bool]) -> str:
    return "fully supported" if all(runs) else "mixed" if any(runs) else "unsupported"


def _grouped(audits: Iterable[Audit], key: Callable[[Audit], _Key]) -> dict[_Key, list[Audit]]:
    groups = defaultdict(list)
    for audit in audits:
        groups[key(audit)].append(audit)
    return groups


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _of_known(
    average: Callable[[list[float]], float], values: Iterable[float | None]
) -> float | None:
    known = [value for value in values if value is not None]
    return average(known) if known else None
