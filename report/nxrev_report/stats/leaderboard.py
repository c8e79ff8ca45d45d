"""The leaderboard's rows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from fractions import Fraction
from math import fsum
from statistics import fmean

from nxrev_core.records.audit import Audit
from nxrev_core.rules.conditions import condition_of
from nxrev_report.attempts.grouping import model_of
from nxrev_report.attempts.row import AttemptRow
from nxrev_report.stats import estimates
from nxrev_report.stats.document import AuditedRate, LeaderboardRow, Rate
from nxrev_report.stats.plans import Shortfall
from nxrev_report.stats.rankings import is_tied, ranks_on
from nxrev_report.stats.tally import CellAttempts, Cells, Grid, among, causes, first_of, scores_of

_KS = (1, 2, 3, 4, 5, 10, 20, 50, 100)

Measure = Callable[[AttemptRow], float | None]


def leaderboard(whole: Grid, tasks: Collection[str], shortfall: Shortfall) -> list[LeaderboardRow]:
    """Scored on these tasks. A row with none of them is scored on its own, and has no rank."""
    grid = {model: among(cells, tasks) or cells for model, cells in whole.items()}
    # Unranked rows go by name: an order by score would be a ranking.
    return sorted(
        _rows(whole, grid, tasks, shortfall),
        key=lambda each: (each.rank is None, each.rank or 0, each.name),
    )


def _rows(
    whole: Grid, grid: Grid, tasks: Collection[str], shortfall: Shortfall
) -> Iterator[LeaderboardRow]:
    scores = {model: scores_of(cells) for model, cells in grid.items()}
    scored_tasks = {task for own in scores.values() for task in own if task in tasks}
    ranks = ranks_on(scores, scored_tasks)
    if_faults_failed = {model: _if_faults_failed(cells) for model, cells in grid.items()}
    ranks_if_faults_failed = ranks_on(if_faults_failed, scored_tasks)
    token_front, cost_front = (_front(grid, ranks, each) for each in (tokens_of, cost_of))
    remembered = _passed_closed_book(whole)
    for model, own in grid.items():
        first = first_of(own)
        cells = [cell for cell in own.values() if cell.counted]
        scored = [row for cell in cells for row in cell.scored]
        counted = [row for cell in cells for row in cell.counted]
        faults = [row for cell in own.values() for row in cell.faults]
        passes = [row for row in counted if row.passed]
        paid_for = [row for cell in whole[model].values() for row in cell.rows]
        provenance = Counter(
            row.audit.finding.provenance.value if row.audit else "unaudited" for row in passes
        )
        unrefused = {task: cell.only(lambda row: not row.refused) for task, cell in own.items()}
        by_heart = remembered[model_of(first.row)] & own.keys()
        expected = scored_tasks | own.keys()
        # A planned task goes by its family or id, which another row's task may have in its name.
        never_tried = shortfall.tasks[model] - {task.split(" ")[0] for task in expected}
        yield LeaderboardRow(
            name=model,
            variant=first.row.attempt.variant,
            scripted=first.row.attempt.model.scripted,
            served_by=first.row.result.other_models,
            rank=ranks.get(model),
            tied=is_tied(model, ranks),
            pass_rate=_rate(own),
            verified=_audited_rate(cells, lambda audit: audit.credited),
            verified_strict=_audited_rate(cells, lambda audit: audit.backed),
            attempts=len(counted),
            passes=len(passes),
            unaudited_passes=provenance["unaudited"],
            unverified_key_attempts=sum(row.key_is_unconfirmed for row in counted),
            missing_tasks=tuple(sorted((expected | never_tried) - scores[model].keys())),
            missing_attempts=shortfall.attempts[model, False],
            refusals=sum(row.refused for row in scored),
            pass_rate_without_refusals=_rate(unrefused),
            closed_book_tasks=tuple(sorted(by_heart)),
            pass_rate_without_closed_book_tasks=_rate(among(own, own.keys() - by_heart)),
            pass_at_k=_pass_at_k(cells),
            tokens_per_attempt=per_attempt(cells, tokens_of),
            cost_per_attempt=per_attempt(cells, cost_of),
            tokens_per_solve=_per_solve(scored, tokens_of, len(passes)),
            cost_per_solve=_per_solve(scored, cost_of, len(passes)),
            attempts_without_cost=sum(cost_of(row) is None for row in scored),
            total_tokens=total_tokens(paid_for),
            attempts_without_tokens=sum(row.tokens is None for row in paid_for),
            reported_cost_usd=reported_cost(paid_for),
            on_token_front=model in token_front,
            on_cost_front=model in cost_front,
            malformed_calls=sum(row.result.tool_failures.malformed for row in counted),
            faults=len(faults),
            pass_rate_if_faults_failed=float(
                estimates.mean(if_faults_failed[model].values() or [Fraction()])
            ),
            rank_if_faults_failed=ranks_if_faults_failed.get(model),
            causes=causes(counted + faults),
            provenance=dict(sorted(provenance.items())),
            conditions=first.model.conditions,
        )


def tokens_of(row: AttemptRow) -> float | None:
    return row.tokens


def cost_of(row: AttemptRow) -> float | None:
    return row.result.cost_usd


def total_tokens(rows: Sequence[AttemptRow]) -> int | None:
    known = [row.tokens for row in rows if row.tokens is not None]
    return sum(known) if any(known) or len(known) == len(rows) else None


def reported_cost(rows: Sequence[AttemptRow]) -> float | None:
    costs = (row.result.reported_cost_usd if cost_of(row) is None else cost_of(row) for row in rows)
    known = [cost for cost in costs if cost is not None]
    return fsum(known) if known else None


def per_attempt(cells: Collection[CellAttempts], measure: Measure) -> float | None:
    """Each task weighs the same, as in the score that it is drawn against."""
    means = []
    for cell in cells:
        if (total := _total(cell.scored, measure)) is None:
            return None
        means.append(total / len(cell.scored))
    return fmean(means) if means else None


def _rate(cells: Cells) -> Rate | None:
    scores = scores_of(cells)
    return estimates.rate(scores.values()) if scores else None


def _passed_closed_book(grid: Grid) -> dict[tuple[str, bool], set[str]]:
    """By model, since what one of its variants knows by heart the others know too."""
    tasks: dict[tuple[str, bool], set[str]] = defaultdict(set)
    for cells in grid.values():
        row = first_of(cells).row
        if condition_of(row.attempt).closed_book:
            tasks[model_of(row)] |= {task for task, cell in cells.items() if cell.passes}
    return tasks


def _if_faults_failed(cells: Cells) -> dict[str, Fraction]:
    return {
        task: Fraction(len(cell.passes), 1 if cell.select == "best" else tries)
        for task, cell in cells.items()
        if (tries := len(cell.scored) + len(cell.faults))
    }


def _audited_rate(
    cells: Sequence[CellAttempts], holds: Callable[[Audit], bool]
) -> AuditedRate | None:
    if not cells:
        return None

    def share(counts: Callable[[AttemptRow], bool]) -> float:
        return float(estimates.mean([cell.mean(counts) for cell in cells]))

    least = share(lambda row: row.passed and row.audit is not None and holds(row.audit))
    most = share(lambda row: row.passed and (row.audit is None or holds(row.audit)))
    return AuditedRate(value=least if least == most else None, at_least=least, at_most=most)


def _pass_at_k(cells: Sequence[CellAttempts]) -> dict[int, float]:
    counts = [(len(cell.scored), sum(row.passed for row in cell.scored)) for cell in cells]
    fewest = min((attempts for attempts, _ in counts), default=0)
    return {
        k: fmean(estimates.pass_at(k, *each) for each in counts) for k in _KS if fewest >= max(k, 2)
    }


def _total(rows: Sequence[AttemptRow], measure: Measure) -> float | None:
    known = [value for row in rows if (value := measure(row)) is not None]
    return fsum(known) if len(known) == len(rows) else None


def _per_solve(rows: Sequence[AttemptRow], measure: Measure, passes: int) -> float | None:
    total = _total(rows, measure)
    return total / passes if passes and total is not None else None


def _front(grid: Grid, ranks: Mapping[str, int], measure: Measure) -> set[str]:
    points = {}
    for model, rank in ranks.items():
        price = per_attempt([cell for cell in grid[model].values() if cell.counted], measure)
        if price is not None:
            points[model] = (float(-rank), price)
    return estimates.pareto_front(points)
