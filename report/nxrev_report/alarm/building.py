"""From the loaded attempts to the comparison of two sweeps."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from statistics import fmean

from nxrev_core.rules.conditions import condition_of, differences
from nxrev_core.storage.store import DamagedFileError
from nxrev_report.alarm import permutation
from nxrev_report.alarm.choosing import choose
from nxrev_report.alarm.document import (
    AttemptLink,
    ComparedRow,
    FlippedTask,
    RowSide,
    SweepComparison,
    TaskSide,
)
from nxrev_report.alarm.pairing import PairedRow, Sides, paired
from nxrev_report.attempts.loading import LoadedRuns
from nxrev_report.attempts.row import AttemptRow

_BESIDE_THE_CONDITION: dict[str, Callable[[AttemptRow], object]] = {
    "the model's id": lambda row: row.attempt.model.id.casefold(),
    "the model that answered": lambda row: "+".join(row.result.other_models) or "the one asked for",
    "the outcome rules' version": lambda row: row.attempt.rules_version,
    "the back end": lambda row: row.attempt.backend,
    "nxrev's version": lambda row: row.attempt.versions.get("nxrev", "unknown"),
}


def compare(loaded: LoadedRuns, baseline: str | None, sweep: str | None) -> SweepComparison:
    names = choose(loaded, baseline, sweep)
    pairs = list(paired(loaded.rows, names))
    level, p_values, worse = permutation.decide([pair.strata() for pair in pairs])
    rows = [_row(loaded, *each, level) for each in zip(pairs, p_values, worse, strict=True)]
    return SweepComparison(
        baseline=names[0],
        sweep=names[1],
        worse=tuple(row.name for row in rows if row.worse),
        test=(
            "A row is worse if an exact one-sided permutation test, stratified by task, gives "
            f"p <= {level:.3g}, which is its share of {permutation.FALSE_ALARMS:.0%} for all rows "
            "together. Faults are in no score."
        ),
        level=level,
        rows=tuple(rows),
    )


def _row(
    loaded: LoadedRuns, pair: PairedRow, p_value: float, worse: bool, level: float
) -> ComparedRow:
    attempt, is_tower = pair.latest.attempt, pair.latest.is_tower
    name = attempt.model.name + (f" / {attempt.variant}" if attempt.variant else "")
    name += " (scripted)" * attempt.model.scripted + " on towers" * is_tower
    before, after = (
        _row_side(rows, [task[side] for task in pair.tasks.values()])
        for side, rows in enumerate(pair.everything)
    )
    flipped = sorted(
        _flipped(loaded, pair), key=lambda task: task.sweep.score - task.baseline.score
    )
    return ComparedRow(
        name=name,
        model=attempt.model.name,
        variant=attempt.variant,
        measure="floors" if is_tower else "pass_rate",
        worse=worse,
        p_value=p_value if pair.tasks else None,
        too_few=permutation.least_p_value(pair.strata()) > level,
        baseline=before,
        sweep=after,
        tasks=tuple(pair.tasks),
        on_other_seeds=tuple(
            task
            for task, sides in pair.tasks.items()
            if sides.before[0].attempt.task.id != sides.after[0].attempt.task.id
        ),
        not_compared=pair.not_compared,
        flipped=tuple(flipped),
        conditions=tuple(dict.fromkeys(_changed_conditions(pair.everything))),
    )


def _row_side(everything: Sequence[AttemptRow], tasks: Sequence[Sequence[AttemptRow]]) -> RowSide:
    return RowSide(
        score=_mean([[row.score for row in own] for own in tasks]),
        attempts=sum(map(len, tasks)),
        faults=sum(row.is_fault for row in everything),
        ungraded=sum(row.is_ungraded for row in everything),
        cost_per_attempt=_mean([[row.result.cost_usd for row in own] for own in tasks]),
        tokens_per_attempt=_mean([[row.tokens for row in own] for own in tasks]),
        providers=tuple(sorted({name for row in everything for name in _providers(row)})),
    )


def _mean(by_task: Sequence[Sequence[float | None]]) -> float | None:
    """Each task weighs the same. None if a value is not known."""
    if not by_task or any(None in own for own in by_task):
        return None
    return fmean(fmean(value or 0 for value in own) for own in by_task)


def _providers(row: AttemptRow) -> Iterator[str]:
    with suppress(DamagedFileError):
        yield from (call.provider for call in row.folder.calls() if call.counted and call.provider)


def _flipped(loaded: LoadedRuns, pair: PairedRow) -> Iterator[FlippedTask]:
    for task, sides in pair.tasks.items():
        before, after = (_task_side(loaded, rows) for rows in sides)
        if before.score != after.score:
            yield FlippedTask(task=task, baseline=before, sweep=after)


def _task_side(loaded: LoadedRuns, rows: Sequence[AttemptRow]) -> TaskSide:
    links = (
        AttemptLink(
            id=row.attempt.id,
            path=loaded.hidden.in_path(str(row.folder.path)),
            outcome=row.result.outcome,
            cause=row.result.cause,
            floors=row.result.floors,
        )
        for row in sorted(rows, key=lambda row: -row.score)
    )
    return TaskSide(score=fmean(row.score for row in rows), attempts=tuple(links))


def _changed_conditions(sides: Sides) -> Iterator[str]:
    if not all(sides):
        return
    # A fault may have ended before the decompiler said its version, or any model answered.
    scored = [[row for row in side if not row.is_fault] or side for side in sides]
    before, after = (
        {(each := condition_of(row.attempt)).model_dump_json(): each for row in side}
        for side in scored
    )
    for was, now in product(before, after):
        if was not in after or now not in before:
            yield from differences(before[was], after[now])
    for what, value_of in _BESIDE_THE_CONDITION.items():
        was, now = (", ".join(sorted({str(value_of(row)) for row in side})) for side in scored)
        if was != now:
            yield f"{what} was {was}, is now {now}"
