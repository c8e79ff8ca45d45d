"""The attempts of two sweeps, paired by model, variant and task."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from nxrev_core.records.attempt import Outcome, Verdict
from nxrev_report.alarm.permutation import Stratum
from nxrev_report.attempts.grouping import GroupedAttempt, by_key, grouped, model_of
from nxrev_report.attempts.key_revisions import revisions_differ
from nxrev_report.attempts.row import AttemptRow

KEY_CHANGED = "its key changed; `nxrev rescore` grades both sweeps under today's"
WRONGLY_ACCEPTED = (
    "its key changed, and the old one ended attempts early by accepting a wrong answer"
)
TASK_CHANGED = "the task changed: its files, its text, or how it is generated"
_ENOUGH_SEEDS = 6  # in each sweep, for a test on seeds to decide anything


class Sides(NamedTuple):
    before: list[AttemptRow]
    after: list[AttemptRow]

    @classmethod
    def of(cls, rows: Collection[AttemptRow], names: tuple[str, str]) -> "Sides":
        return cls(*([row for row in rows if row.attempt.sweep == name] for name in names))


@dataclass(frozen=True)
class PairedRow:
    """One model under one variant, on towers or on all other tasks."""

    everything: Sides  # faults too
    tasks: dict[str, Sides]  # the scored attempts of each task that can be compared
    not_compared: dict[str, str]

    @property
    def latest(self) -> AttemptRow:
        return (self.everything.after or self.everything.before)[-1]

    def strata(self) -> list[Stratum]:
        return list(map(_stratum, self.tasks.values()))


def paired(rows: Iterable[AttemptRow], names: tuple[str, str]) -> Iterator[PairedRow]:
    """`names` are the baseline's and the later sweep's. Changed conditions keep no pair apart."""
    attempts = grouped([row for row in rows if row.attempt.sweep in names])
    instances = by_key(attempts, _instance)
    new_keys = {key for key, own in instances.items() if _key_changed([a.row for a in own])}
    for _, own in sorted(by_key(attempts, _row_key).items()):
        tasks, not_compared = {}, {}
        for name, members in sorted(_by_task(own, names).items()):
            sides = Sides.of([each.row for each in members], names)
            if any(_instance(each) in new_keys for each in members):
                not_compared[name] = KEY_CHANGED
            elif not all(sides) and _is_replaced(members[0], own):
                not_compared[name] = TASK_CHANGED
            elif reason := _obstacle(sides, names):
                not_compared[name] = reason
            else:
                tasks[name] = Sides.of([a.row for a in members if a.row.has_verdict], names)
        yield PairedRow(Sides.of([each.row for each in own], names), tasks, not_compared)


def _row_key(each: GroupedAttempt) -> tuple[tuple[str, bool], str, bool]:
    return model_of(each.row), (each.row.attempt.variant or "").casefold(), each.row.is_tower


def _instance(each: GroupedAttempt) -> tuple[str, str]:
    return each.task.name, each.row.attempt.task.id


def _by_task(
    attempts: Sequence[GroupedAttempt], names: tuple[str, str]
) -> dict[str, list[GroupedAttempt]]:
    """A seed that both sweeps ran is paired with itself, and a family's others with each other."""
    sweeps = {
        key: {each.row.attempt.sweep for each in own}
        for key, own in by_key(attempts, _instance).items()
    }

    def name_of(each: GroupedAttempt) -> str:
        task = each.row.attempt.task
        if task.origin and sweeps[_instance(each)] == {*names}:
            return task.id + each.task.name.removeprefix(task.origin.family)
        return each.task.name

    return by_key(attempts, name_of)


def _key_changed(rows: Sequence[AttemptRow]) -> bool:
    """The verdicts show it too, where the log that names the key's revision is lost."""
    graded = [each for row in rows for each in row.result.submissions]
    accepted, rejected = (
        {each.answer for each in graded if each.verdict is verdict}
        for verdict in (Verdict.ACCEPTED, Verdict.REJECTED)
    )
    return revisions_differ(rows) or bool(accepted & rejected)


def _is_replaced(attempt: GroupedAttempt, others: Iterable[GroupedAttempt]) -> bool:
    """Whether the other sweep ran another version of its task."""
    own = attempt.row.attempt
    return any(
        each.row.attempt.sweep != own.sweep
        and each.row.attempt.task.family_or_id == own.task.family_or_id
        and each.task.name != attempt.task.name
        for each in others
    )


def _obstacle(sides: Sides, names: tuple[str, str]) -> str | None:
    # Only attempts that would have failed were taken out, so the others flatter their sweep.
    if any(row.is_fault and row.original.outcome is Outcome.PASS for side in sides for row in side):
        return WRONGLY_ACCEPTED
    for name, side in zip(names, sides, strict=True):
        if not side:
            return f"not run in {name}"
        if not any(row.has_verdict for row in side):
            return f"{'only faults' if all(row.is_fault for row in side) else 'ungraded'} in {name}"
    return None


def _stratum(sides: Sides) -> Stratum:
    """Repeats on one drawn tower share its difficulty, so with enough seeds each counts once."""
    seeds = [by_key(side, lambda row: row.attempt.task.id).values() for side in sides]
    if sides.after[0].is_tower and min(map(len, seeds)) >= _ENOUGH_SEEDS:
        return Stratum(
            *([round(fmean(row.score for row in own)) for own in each] for each in seeds)
        )
    return Stratum(*([row.score for row in side] for side in sides))
