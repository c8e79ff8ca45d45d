"""The numbers behind the page's pictures."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from nxrev_core.records.attempt import Cause, Outcome, TaskConditions
from nxrev_core.records.audit import Audit
from nxrev_core.storage.store import DamagedFileError
from nxrev_core.transcript.masking import masker
from nxrev_report.attempts.grouping import AttemptGroup
from nxrev_report.attempts.loading import AttemptRow, started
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
from nxrev_report.stats.tally import (
    Grid,
    GroupedAttempt,
    causes,
    grid_of,
    key_unverified,
    passed,
    rates,
)

NO_PROVIDER = "not a provider's fault"


def cells(grid: Grid) -> Iterator[MatrixCell]:
    for model, own in grid.items():
        for task, tally in own.items():
            yield MatrixCell(
                model=model,
                task=task,
                pass_rate=float(tally.rate) if tally.counted else None,
                attempts=len(tally.counted),
                passes=len(tally.passes),
                faults=tally.faults,
                causes=causes(tally.ended),
                unverified_key=any(map(key_unverified, tally.counted)),
                attempt_ids=tuple(row.attempt.id for row in tally.rows),
            )


def tasks(grid: Grid, groups: Mapping[str, AttemptGroup]) -> Iterator[TaskSummary]:
    for name in sorted(groups):
        tallies = {model: own[name] for model, own in grid.items() if name in own}
        rows = [row for tally in tallies.values() for row in tally.rows]
        counted = [row for tally in tallies.values() for row in tally.counted]
        passes, scores = list(filter(passed, counted)), rates(tallies)
        latest = max(rows, key=started).attempt.task
        yield TaskSummary(
            name=name,
            id=latest.family_or_id,
            title=latest.title,
            private=latest.private,
            generated=latest.origin is not None,
            unverified_key=any(map(key_unverified, counted)),
            may_run=tuple(sorted({name for row in rows for name in row.attempt.task.may_run})),
            instances=len({row.attempt.task.origin for row in rows}),
            pass_rate=float(estimates.mean(scores.values())) if scores else None,
            models=len(scores),
            attempts=len(counted),
            passes=len(passes),
            faults=sum(tally.faults for tally in tallies.values()),
            signature=_signature(passes, lambda audit: audit.credited),
            signature_strict=_signature(passes, lambda audit: audit.backed),
            funnel=() if latest.private else _funnel(counted),
            conditions=groups[name].conditions,
        )


def freshness(grid: Grid, shadows: Callable[[TaskConditions], bool]) -> Iterator[Freshness]:
    for model, own in grid.items():
        scores = rates(own)
        about = {name: own[name].rows[-1].attempt.task for name in scores}
        pairs = [
            (real, fresh)
            for fresh, stand_in in about.items()
            if stand_in.counterpart
            for real, task in about.items()
            if task.id == stand_in.counterpart and not task.origin and not shadows(task)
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


def trend(placed: Sequence[GroupedAttempt], select: Select) -> Iterator[TrendPoint]:
    sweeps, everything = defaultdict(list), defaultdict(set)
    for each in placed:
        if each.row.attempt.sweep:
            sweeps[each.row.attempt.sweep].append(each)
            if each.row.result.outcome is not Outcome.FAULT:
                everything[each.model].add(each.task)
    if len(sweeps) < 2:
        return
    for sweep, members in sweeps.items():
        for model, own in sorted(grid_of(members, select).items()):
            if scores := rates(own):
                yield TrendPoint(
                    sweep=sweep,
                    started_at=started(members[0].row),
                    model=model,
                    pass_rate=estimates.rate(scores.values()),
                    complete=scores.keys() == everything[model],
                )


def faults_by_provider(rows: Iterable[AttemptRow]) -> list[ProviderFaults]:
    faults = defaultdict(list)
    for row in rows:
        if row.result.outcome is Outcome.FAULT:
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
