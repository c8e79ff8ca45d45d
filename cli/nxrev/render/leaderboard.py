"""The report's rankings as plain lines, for a terminal or a log."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from nxrev.render.columns import aligned
from nxrev_core.text import dollars, one_line
from nxrev_report.stats.document import (
    AuditedRate,
    LeaderboardRow,
    MeanFloors,
    PairComparison,
    Rate,
    ReportDocument,
    TowerRanking,
)
from nxrev_report.stats.notes import some


class _Column(NamedTuple):
    heading: str
    text: Callable[[Any], str]
    needed: Callable[[Any], object] = lambda _: True  # it is left out if no row needs it


def lines(report: ReportDocument) -> Iterator[str]:
    board, tasks = report.leaderboard, len(report.tasks) + len(report.towers)
    size = f"{some(len(report.attempts), 'attempt')} on {some(tasks, 'task')}"
    yield one_line(", ".join([size, *report.suites]))
    if board:
        yield from _table(_LEADERBOARD, board)
    for each in report.suite_rankings:
        yield from ("", one_line(f"{each.suite}: {some(each.scored_tasks, 'task')}"))
        covered = _Column("tasks", lambda row: str(row.pass_rate.tasks))
        yield from _table((*_RANK_AND_NAME, _Column("pass", _rate), _INTERVAL, covered), each.rows)
    for tower in report.towers:
        yield from ("", _tower_title(tower))
        yield from _table(_TOWER, tower.rows)
    if said := list(_sentences(report)):
        yield ""
        yield from (one_line(sentence, 2000) for sentence in said)


def percent(share: float) -> str:
    """Only none rounds to 0%, and only all to 100%."""
    return f"{min(max(share, 0.001), 0.999) if 0 < share < 1 else share:.1%}"


def _table(columns: Sequence[_Column], rows: Sequence[Any]) -> Iterator[str]:
    shown = [column for column in columns if any(map(column.needed, rows))]
    cells = ([column.text(row) for column in shown] for row in rows)
    return aligned([[column.heading for column in shown], *cells], left=2)


def _sentences(report: ReportDocument) -> Iterator[str]:
    board = report.leaderboard
    if any(each.unverified_key_attempts for each in board):
        yield "* includes scores against unconfirmed keys."
    yield from report.notes
    if repeated := [each for each in board if each.pass_at_k]:
        k = min(max(each.pass_at_k) for each in repeated)  # one for all, so that they compare
        yield from (f"pass@{k} of {each.name}: {percent(each.pass_at_k[k])}" for each in repeated)
    yield from _verdicts([each.name for each in board], report.comparisons)
    for tower in report.towers:
        yield from _verdicts([each.name for each in tower.rows], tower.comparisons)
    yield from (f"Left out: {each.count:,} ({each.reason})" for each in report.exclusions)


def _verdicts(order: Sequence[str], pairs: Sequence[PairComparison]) -> Iterator[str]:
    neighbours = set(pairwise(order))
    return (
        each.sentence for each in pairs if each.variants or (each.first, each.second) in neighbours
    )


def _tower_title(tower: TowerRanking) -> str:
    return one_line(
        f"{tower.name}: {some(tower.height, 'floor')}, {some(len(tower.seeds), 'seed')}"
    )


def _rate(row: Any) -> str:
    return _value(row.pass_rate)


def _value(rate: Rate | None) -> str:
    return percent(rate.value) if rate else "-"


def _floors(floors: MeanFloors | None) -> str:
    return f"{floors.value:.2f}" if floors else "-"


def _audited(rate: AuditedRate | None) -> str:
    if rate is None:
        return "-"
    if rate.value is None:
        return f"{percent(rate.at_least)}-{percent(rate.at_most)} (unaudited)"
    return percent(rate.value)


def _per_solve(row: LeaderboardRow, amount: float | None, show: Callable[[float], str]) -> str:
    return show(amount) if amount is not None else "unknown" if row.passes else "-"


def _total_tokens(row: LeaderboardRow) -> str:
    if row.total_tokens is None:
        return "unknown"
    return f"{'at least ' if row.attempts_without_tokens else ''}{row.total_tokens:,}"


def _coverage(have: int, missing: Sequence[str]) -> str:
    return f"{have}/{have + len(missing)}"


def _attempts(row: Any) -> str:
    return f"{row.attempts:,}" + (
        f" ({row.missing_attempts:,} missing)" if row.missing_attempts else ""
    )


_RANK_AND_NAME = (
    _Column("#", lambda row: "-" if row.rank is None else f"{row.rank}{'=' if row.tied else ''}"),
    _Column("model", lambda row: one_line(row.name, 1000)),
)
_INTERVAL = _Column(
    "95% interval",
    lambda row: f"{percent(rate.low)}-{percent(rate.high)}" if (rate := row.pass_rate) else "-",
)
_REFUSALS = _Column("refusals", lambda row: f"{row.refusals:,}")
_FAULTS = _Column("faults", lambda row: f"{row.faults:,}")
_LEADERBOARD = (
    *_RANK_AND_NAME,
    _Column("pass", lambda row: _rate(row) + ("*" if row.unverified_key_attempts else "")),
    _INTERVAL,
    _REFUSALS,
    _Column(
        "without them", lambda row: _value(row.pass_rate_without_refusals), lambda row: row.refusals
    ),
    _Column(
        "without closed-book tasks",
        lambda row: _value(row.pass_rate_without_closed_book_tasks),
        lambda row: row.closed_book_tasks,
    ),
    _Column("credited", lambda row: _audited(row.verified)),
    _Column("backed", lambda row: _audited(row.verified_strict)),
    _Column(
        "tasks",
        lambda row: _coverage(row.pass_rate.tasks if row.pass_rate else 0, row.missing_tasks),
    ),
    _Column("attempts", _attempts),
    _Column("tokens", _total_tokens),
    _Column("tokens/solve", lambda row: _per_solve(row, row.tokens_per_solve, "{:,.0f}".format)),
    _Column("cost/solve", lambda row: _per_solve(row, row.cost_per_solve, dollars)),
    _Column("malformed", lambda row: f"{row.malformed_calls:,}"),
    _FAULTS,
    _Column(
        "if failed", lambda row: percent(row.pass_rate_if_faults_failed) if row.faults else "-"
    ),
)
_TOWER = (
    *_RANK_AND_NAME,
    _Column("floors", lambda row: _floors(row.floors)),
    _Column(
        "95% interval",
        lambda row: f"{row.floors.low:.1f}-{row.floors.high:.1f}" if row.floors else "-",
    ),
    _REFUSALS,
    _Column(
        "without them", lambda row: _floors(row.floors_without_refusals), lambda row: row.refusals
    ),
    _Column(
        "seeds", lambda row: _coverage(row.floors.seeds if row.floors else 0, row.missing_seeds)
    ),
    _Column("attempts", _attempts),
    _Column("at the top", lambda row: f"{row.passes:,}"),
    _Column(
        "tokens", lambda row: "unknown" if row.total_tokens is None else f"{row.total_tokens:,}"
    ),
    _Column(
        "cost/attempt",
        lambda row: "unknown" if row.cost_per_attempt is None else dollars(row.cost_per_attempt),
    ),
    _FAULTS,
)
