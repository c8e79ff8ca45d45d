"""The leaderboard as plain lines, for a terminal or a log."""

from collections.abc import Iterator
from itertools import pairwise

from nxrev.render.columns import aligned
from nxrev_core.text import dollars, one_line
from nxrev_report.stats.document import AuditedRate, LeaderboardRow, ReportDocument
from nxrev_report.stats.notes import some

_HEADINGS = (
    *("#", "model", "pass", "95% interval", "verified", "strict", "tasks", "attempts"),
    *("tokens/solve", "cost/solve", "malformed", "faults", "if failed"),
)


def lines(report: ReportDocument) -> Iterator[str]:
    board = report.leaderboard
    size = f"{some(len(report.attempts), 'attempt')} on {some(len(report.tasks), 'task')}"
    yield one_line(", ".join([size, *report.suites]))
    yield from aligned([_HEADINGS, *(_cells(each, report.scored_tasks) for each in board)], left=2)
    said = list(report.notes)
    if any(each.unverified_key_attempts for each in board):
        said.insert(0, "* includes scores against unverified keys.")
    if repeated := [each for each in board if each.pass_at_k]:
        k = min(max(each.pass_at_k) for each in repeated)  # one for all, so that they compare
        said += [f"pass@{k} of {each.name}: {percent(each.pass_at_k[k])}" for each in repeated]
    neighbours = set(pairwise(each.name for each in board))
    said += [
        each.sentence for each in report.comparisons if (each.first, each.second) in neighbours
    ]
    said += [f"Left out: {each.count:,} ({each.reason})" for each in report.exclusions]
    if said:
        yield ""
    yield from (one_line(sentence, 2000) for sentence in said)


def percent(share: float) -> str:
    """Only none rounds to 0%, and only all to 100%."""
    return f"{min(max(share, 0.001), 0.999) if 0 < share < 1 else share:.1%}"


def _cells(row: LeaderboardRow, tasks: int) -> list[str]:
    rate, mark = row.pass_rate, "*" if row.unverified_key_attempts else ""
    unknown = "unknown" if row.passes else "-"
    cost = row.cost_per_solve
    return [
        "-" if row.rank is None else f"{row.rank}{'=' if row.tied else ''}",
        one_line(row.name, 1000),
        percent(rate.value) + mark if rate else "-",
        f"{percent(rate.low)}-{percent(rate.high)}" if rate else "-",
        _verified(row.verified),
        _verified(row.verified_strict),
        f"{rate.tasks if rate else 0}/{tasks}",
        f"{row.attempts:,}",
        unknown if row.tokens_per_solve is None else f"{row.tokens_per_solve:,.0f}",
        unknown if cost is None else dollars(cost),
        f"{row.malformed_calls:,}",
        f"{row.faults:,}",
        percent(row.pass_rate_if_faults_failed) if row.faults else "-",
    ]


def _verified(rate: AuditedRate | None) -> str:
    if rate is None:
        return "-"
    if rate.value is None:
        return f"{percent(rate.at_least)}-{percent(rate.at_most)} (unaudited)"
    return percent(rate.value)
