"""Each model's standing, and the models compared in pairs."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from fractions import Fraction
from itertools import combinations
from math import fsum
from statistics import fmean

from nxrev_core.records.audit import Audit
from nxrev_report.attempts.grouping import AttemptGroup
from nxrev_report.attempts.loading import AttemptRow
from nxrev_report.stats import estimates
from nxrev_report.stats.document import AuditedRate, LeaderboardRow, PairComparison, Select
from nxrev_report.stats.notes import some
from nxrev_report.stats.tally import (
    CellAttempts,
    Grid,
    causes,
    key_unverified,
    passed,
    rates,
    tokens,
)

_KS = (1, 2, 3, 4, 5, 10, 20, 50, 100)
_FEWEST_TO_TELL = 6  # differing tasks, below which the sign test cannot reach 0.05

_Measure = Callable[[AttemptRow], float | None]


def standings(
    grid: Grid, groups: Mapping[str, AttemptGroup], select: Select
) -> list[LeaderboardRow]:
    scores = {model: rates(own) for model, own in grid.items()}
    tasks = {task for own in scores.values() for task in own}
    ranks = _ranks(scores, tasks)
    strict = {
        model: {task: _rate_if_faults_failed(tally, select) for task, tally in own.items()}
        for model, own in grid.items()
    }
    strict_ranks = _ranks(strict, tasks)
    token_front, cost_front = (_front(grid, ranks, measure) for measure in (tokens, _cost))
    found = []
    for model, own in grid.items():
        tallies = [tally for tally in own.values() if tally.counted]
        rows = [row for tally in own.values() for row in tally.rows]
        scored = [row for tally in tallies for row in tally.scored]
        counted = [row for tally in tallies for row in tally.counted]
        passes = list(filter(passed, counted))
        reported = [cost for row in rows if (cost := _reported_cost(row)) is not None]
        provenance = Counter(
            row.audit.finding.provenance.value if row.audit else "unaudited" for row in passes
        )
        standing = LeaderboardRow(
            name=model,
            scripted=rows[0].attempt.model.scripted,
            rank=ranks.get(model),
            tied=list(ranks.values()).count(ranks.get(model, 0)) > 1,
            pass_rate=estimates.rate(scores[model].values()) if tallies else None,
            verified=_verified(tallies, lambda audit: audit.credited),
            verified_strict=_verified(tallies, lambda audit: audit.backed),
            attempts=len(counted),
            passes=len(passes),
            unaudited_passes=provenance["unaudited"],
            unverified_key_attempts=sum(map(key_unverified, counted)),
            missing_tasks=tuple(sorted(tasks - scores[model].keys())),
            pass_at_k=_pass_at_k(tallies),
            tokens_per_attempt=_per_attempt(tallies, tokens),
            cost_per_attempt=_per_attempt(tallies, _cost),
            tokens_per_solve=_per_solve(scored, tokens, len(passes)),
            cost_per_solve=_per_solve(scored, _cost, len(passes)),
            attempts_without_cost=sum(_cost(row) is None for row in scored),
            reported_cost_usd=fsum(reported) if reported else None,
            on_token_front=model in token_front,
            on_cost_front=model in cost_front,
            malformed_calls=sum(row.result.tool_failures.malformed for row in counted),
            faults=len(rows) - len(scored),
            pass_rate_if_faults_failed=float(estimates.mean(strict[model].values())),
            rank_if_faults_failed=strict_ranks.get(model),
            causes=causes(row for tally in own.values() for row in tally.ended),
            provenance=dict(sorted(provenance.items())),
            conditions=groups[model].conditions,
        )
        found.append(standing)
    # Unranked rows go by name: an order by score would be a ranking.
    return sorted(found, key=lambda each: (each.rank is None, each.rank or 0, each.name))


def comparisons(grid: Grid, order: Sequence[str]) -> list[PairComparison]:
    scores = {model: rates(grid[model]) for model in order}
    return [_compared(a, b, scores[a], scores[b]) for a, b in combinations(order, 2)]


def _compared(
    first: str, second: str, ours: dict[str, Fraction], theirs: dict[str, Fraction]
) -> PairComparison:
    shared = [task for task in ours if task in theirs]
    wins = sum(ours[task] > theirs[task] for task in shared)
    losses = sum(ours[task] < theirs[task] for task in shared)
    a = b = p_value = better = None
    sentence = f"{first} and {second} have no scored task in common, so they cannot be compared."
    if shared:
        a, b = (float(estimates.mean([own[task] for task in shared])) for own in (ours, theirs))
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
            f"{verdict}: of {some(len(shared), 'shared task')}, the former did better on {won} "
            f"and the latter on {lost} ({p_text})."
        )
        if len(shared) < _FEWEST_TO_TELL:
            sentence += f" It takes at least {_FEWEST_TO_TELL} tasks."
        elif p_value < estimates.ALPHA and not better:
            sentence += " Their pass rates do not point the same way."
    return PairComparison(
        first=first,
        second=second,
        tasks=len(shared),
        first_rate=a,
        second_rate=b,
        first_better=wins,
        second_better=losses,
        p_value=p_value,
        better=better,
        sentence=sentence,
    )


def _ranks(scores: Mapping[str, dict[str, Fraction]], tasks: set[str]) -> dict[str, int]:
    return estimates.ranks(
        {
            model: estimates.mean(own.values())
            for model, own in scores.items()
            if tasks and tasks <= own.keys()
        }
    )


def _rate_if_faults_failed(tally: CellAttempts, select: Select) -> Fraction:
    return Fraction(len(tally.passes), 1 if select == "best" else len(tally.rows))


def _verified(
    tallies: Sequence[CellAttempts], holds: Callable[[Audit], bool]
) -> AuditedRate | None:
    if not tallies:
        return None

    def share(counts: Callable[[AttemptRow], bool]) -> float:
        return float(estimates.mean([tally.share(counts) for tally in tallies]))

    least = share(lambda row: passed(row) and row.audit is not None and holds(row.audit))
    most = share(lambda row: passed(row) and (row.audit is None or holds(row.audit)))
    return AuditedRate(value=least if least == most else None, at_least=least, at_most=most)


def _pass_at_k(tallies: Sequence[CellAttempts]) -> dict[int, float]:
    counts = [(len(tally.scored), sum(map(passed, tally.scored))) for tally in tallies]
    fewest = min((attempts for attempts, _ in counts), default=0)
    return {
        k: fmean(estimates.pass_at(k, *each) for each in counts) for k in _KS if fewest >= max(k, 2)
    }


def _cost(row: AttemptRow) -> float | None:
    return row.result.cost_usd


def _reported_cost(row: AttemptRow) -> float | None:
    return row.result.reported_cost_usd if _cost(row) is None else _cost(row)


def _total(rows: Sequence[AttemptRow], measure: _Measure) -> float | None:
    known = [value for row in rows if (value := measure(row)) is not None]
    return fsum(known) if len(known) == len(rows) else None


def _per_solve(rows: Sequence[AttemptRow], measure: _Measure, passes: int) -> float | None:
    total = _total(rows, measure)
    return total / passes if passes and total is not None else None


def _per_attempt(tallies: Collection[CellAttempts], measure: _Measure) -> float | None:
    """Each task weighs the same, as in the pass rate that it is drawn against."""
    means = []
    for tally in tallies:
        if (total := _total(tally.scored, measure)) is None:
            return None
        means.append(total / len(tally.scored))
    return fmean(means) if means else None


def _front(grid: Grid, ranks: Mapping[str, int], measure: _Measure) -> set[str]:
    points = {}
    for model, rank in ranks.items():
        price = _per_attempt([tally for tally in grid[model].values() if tally.counted], measure)
        if price is not None:
            points[model] = (float(-rank), price)
    return estimates.pareto_front(points)
