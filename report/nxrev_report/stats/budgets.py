"""Each row's score against what its attempts had spent when they earned it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from fractions import Fraction
from itertools import accumulate
from math import fsum
from typing import NamedTuple

from nxrev_core.records.attempt import Call, Verdict
from nxrev_core.storage.store import DamagedFileError
from nxrev_report.attempts.row import AttemptRow
from nxrev_report.stats.document import BudgetCurves, BudgetPoint
from nxrev_report.stats.tally import CellAttempts, Grid, among, scores_of


class _Spent(NamedTuple):
    calls: int
    tokens: int | None
    cost_usd: float | None


class _Earned(NamedTuple):
    steps: list[_Spent]  # one for a pass, or for each floor
    lacks_logs: bool = False  # they then stand at all that the attempt spent, which is no less


def budget_curves(
    grid: Grid, ranked_on: Collection[str], tower: str | None = None
) -> Iterator[BudgetCurves]:
    """Over the tasks or seeds of each row's score, so that its curves end at that score."""
    for model, whole in grid.items():
        own = among(whole, ranked_on)
        if not (scores_of(own) if tower else own):  # as in the rankings
            own = whole
        if cells := [cell for cell in own.values() if cell.counted]:
            yield _curves(model, tower, cells)


def _curves(model: str, tower: str | None, cells: Sequence[CellAttempts]) -> BudgetCurves:
    weighted = [
        (Fraction(1, len(cells) * len(cell.counted)), _earned(row), _total(row))
        for cell in cells
        for row in cell.counted
    ]

    def curve(measure: str) -> tuple[BudgetPoint, ...] | None:
        if all(getattr(total, measure) is None for _, _, total in weighted):
            return None
        gains: dict[float, Fraction] = defaultdict(Fraction, {0: Fraction()})
        for weight, earned, _ in weighted:
            for step in earned.steps:
                if (spent := getattr(step, measure)) is None:
                    return None
                gains[spent] += weight
        amounts = sorted(gains)
        scores = accumulate(gains[spent] for spent in amounts)
        return tuple(
            BudgetPoint(spent=spent, score=float(score))
            for spent, score in zip(amounts, scores, strict=True)
        )

    return BudgetCurves(
        model=model,
        tower=tower,
        calls=curve("calls") or (),
        tokens=curve("tokens"),
        cost_usd=curve("cost_usd"),
        attempts_without_logs=sum(earned.lacks_logs for _, earned, _ in weighted),
    )


def _total(row: AttemptRow) -> _Spent:
    return _Spent(row.result.calls.counted, row.tokens, row.result.cost_usd)


def _earned(row: AttemptRow) -> _Earned:
    total = _total(row)
    if not row.score:
        return _Earned([])
    if row.is_tower:
        calls = _logged_calls(row)
        return _Earned(
            [
                _spent_on(calls, used, total) if calls else total._replace(calls=used)
                for used in row.result.floor_calls
            ],
            lacks_logs=not calls,
        )
    # An accepted answer ends its attempt, so the logs are needed only where a later key took it.
    number = next(
        (n for n, each in enumerate(row.result.submissions) if each.verdict is Verdict.ACCEPTED), 0
    )
    heard = row.original.submissions[number : number + 1]
    if not row.rescores or (heard and heard[0].verdict is Verdict.ACCEPTED):
        return _Earned([total])
    calls, moment = _logged_calls(row), _submitted_at(row, number)
    if not calls or moment is None:
        return _Earned([total], lacks_logs=True)
    used = sum(call.counted and call.started_at <= moment for call in calls)
    return _Earned([_spent_on(calls, used, total)])


def _logged_calls(row: AttemptRow) -> list[Call]:
    """None of them unless the log is whole."""
    try:
        calls = list(row.folder.calls())
    except DamagedFileError:
        return []
    return calls if sum(call.counted for call in calls) == row.result.calls.counted else []


def _submitted_at(row: AttemptRow, number: int) -> datetime | None:
    try:
        return list(row.folder.submissions())[number].submitted_at
    except (DamagedFileError, IndexError):
        return None


def _spent_on(calls: Sequence[Call], used: int, total: _Spent) -> _Spent:
    """Up to that many counted calls. The failed ones among them are paid for too."""
    before = accumulate((call.counted for call in calls), initial=0)
    made = [call for call, counted in zip(calls, before, strict=False) if counted < used]
    tokens = sum(call.tokens.total for call in made if call.tokens)
    is_priced = all(call.cost_usd is not None for call in made if call.counted)
    cost = round(fsum(call.cost_usd or 0 for call in made), 10) if is_priced else None
    return _Spent(used, None if total.tokens is None else tokens, cost)
