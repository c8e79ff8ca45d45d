"""The numbers behind the page's matrix and charts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from nxrev_core.records.attempt import Cause
from nxrev_core.records.audit import Audit
from nxrev_core.rules.conditions import condition_of
from nxrev_core.storage.store import DamagedFileError
from nxrev_core.transcript.masking import masker
from nxrev_report.attempts.grouping import GroupedAttempt
from nxrev_report.attempts.row import AttemptRow
from nxrev_report.attempts.suites import shadows_a_built_in
from nxrev_report.stats import estimates
from nxrev_report.stats.document import (
    CheckpointShare,
    Counterpart,
    Freshness,
    MatrixCell,
    ProviderFaults,
    Select,
    TaskSummary,
    TrendPoint,
)
from nxrev_report.stats.tally import Grid, causes, first_of, grid_of, scores_of

NO_PROVIDER = "not a provider's fault"


def cells(grid: Grid) -> Iterator[MatrixCell]:
    for model, own in grid.items():
        for task, cell in own.items():
            yield MatrixCell(
                model=model,
                task=task,
                pass_rate=float(cell.mean()) if cell.counted else None,
                attempts=len(cell.counted),
                passes=len(cell.passes),
                faults=len(cell.faults),
                awaiting_rescore=sum(each.needs_rescore for each in cell.attempts),
                causes=causes(cell.counted + cell.faults),
                unverified_key=any(row.key_is_unconfirmed for row in cell.counted),
                attempt_ids=tuple(row.attempt.id for row in cell.rows),
            )


def tasks(grid: Grid) -> Iterator[TaskSummary]:
    for name in sorted({name for own in grid.values() for name in own}):
        by_model = {model: own[name] for model, own in grid.items() if name in own}
        rows = [row for cell in by_model.values() for row in cell.rows]
        counted = [row for cell in by_model.values() for row in cell.counted]
        passes, scores = [row for row in counted if row.passed], scores_of(by_model)
        latest = max(rows, key=lambda row: row.started_at).attempt.task
        yield TaskSummary(
            name=name,
            id=latest.family_or_id,
            title=latest.title,
            private=latest.private,
            generated=latest.origin is not None,
            unverified_key=any(row.key_is_unconfirmed for row in counted),
            may_run=latest.may_run,
            passed_closed_book_by=tuple(
                model
                for model, cell in by_model.items()
                if cell.passes and condition_of(cell.passes[0].attempt).closed_book
            ),
            instances=len({row.attempt.task.origin for row in rows}),
            pass_rate=float(estimates.mean(scores.values())) if scores else None,
            models=len(scores),
            attempts=len(counted),
            passes=len(passes),
            faults=sum(len(cell.faults) for cell in by_model.values()),
            signature=_signature(passes, lambda audit: audit.credited),
            signature_strict=_signature(passes, lambda audit: audit.backed),
            funnel=() if latest.private else _funnel(counted),
            conditions=first_of(by_model).task.conditions,
        )


def freshness(grid: Grid) -> Iterator[Freshness]:
    for model, own in grid.items():
        scores = scores_of(own)
        about = {name: own[name].rows[-1].attempt.task for name in scores}
        pairs = [
            (real, fresh)
            for fresh, stand_in in about.items()
            if stand_in.counterpart
            for real, task in about.items()
            if task.id == stand_in.counterpart and not task.origin and not shadows_a_built_in(task)
        ]
        if pairs:
            # A task that has variants is in several pairs, and still counts once.
            reals, freshes = ({pair[side] for pair in pairs} for side in (0, 1))
            yield Freshness(
                model=model,
                real=estimates.rate([scores[name] for name in reals]),
                fresh=estimates.rate([scores[name] for name in freshes]),
                pairs=tuple(
                    Counterpart(
                        model=model,
                        real_task=real,
                        fresh_task=fresh,
                        real_rate=float(scores[real]),
                        fresh_rate=float(scores[fresh]),
                    )
                    for real, fresh in sorted(pairs)
                ),
            )


def trend(attempts: Sequence[GroupedAttempt], select: Select) -> Iterator[TrendPoint]:
    sweeps, everything = defaultdict(list), defaultdict(set)
    for each in attempts:
        if each.row.attempt.sweep:
            sweeps[each.row.attempt.sweep].append(each)
            if each.is_scored:
                everything[each.model.name].add(each.task.name)
    if len(sweeps) < 2:
        return
    for sweep, members in sweeps.items():
        for model, own in sorted(grid_of(members, select).items()):
            if scores := scores_of(own):
                yield TrendPoint(
                    sweep=sweep,
                    started_at=members[0].row.started_at,
                    model=model,
                    pass_rate=estimates.rate(scores.values()),
                    complete=scores.keys() == everything[model],
                )


def faults_by_provider(rows: Iterable[AttemptRow]) -> list[ProviderFaults]:
    faults = defaultdict(list)
    for row in rows:
        if row.is_fault:
            faults[_provider(row)].append(row)
    return [
        ProviderFaults(provider=name, faults=len(own), causes=causes(own))
        for name, own in sorted(faults.items(), key=lambda each: (-len(each[1]), each[0]))
    ]


def _provider(row: AttemptRow) -> str:
    """A provider whose call ended well is not blamed for what came after it."""
    if row.result.cause is not Cause.PROVIDER:
        return NO_PROVIDER
    blamed = None
    with suppress(DamagedFileError):
        for call in row.folder.calls():
            blamed = None if call.counted else call.provider or blamed
    return blamed or "unknown"


def _signature(passes: Sequence[AttemptRow], holds: Callable[[Audit], bool]) -> str | None:
    support = {holds(row.audit) if row.audit else None for row in passes}
    if {True, False} <= support:
        return "mixed"
    if None in support:
        return "unaudited"
    return None if not support else "fully supported" if True in support else "unsupported"


def _funnel(rows: Sequence[AttemptRow]) -> tuple[CheckpointShare, ...]:
    reached = defaultdict(list)
    for row in rows:
        for each in row.audit.checkpoints if row.audit else ():
            if not each.undecided:
                reached[each.name].append(each.step is not None)
    # An author may name a checkpoint after the answer, and this is in the version to publish.
    mask = masker(sorted({flag for row in rows for flag in row.task_flags}), ())
    return tuple(
        CheckpointShare(name=mask(name), reached=sum(own), of=len(own))
        for name, own in reached.items()
    )
