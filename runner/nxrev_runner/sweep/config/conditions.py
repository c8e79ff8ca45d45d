"""Whether a sweep may be resumed: the differences between what it was, and what is asked now."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import ModelSettings
from nxrev_core.records.condition import Condition
from nxrev_core.records.setup import Setup
from nxrev_core.rules.conditions import condition_of, differences, statement, statement_of
from nxrev_core.storage.sweeps import Cell, Entry, Sweep
from nxrev_runner.attempt.execution import Plan, condition_for

_SHOWN = 5


def refuse(name: str, changes: Iterable[str]) -> None:
    if found := list(dict.fromkeys(changes)):
        more = [f"and {len(found) - _SHOWN} more"] if len(found) > _SHOWN else []
        raise UsageError(
            f"sweep {name} began under other conditions ({'; '.join(found[:_SHOWN] + more)}); "
            "restore them to resume it, or start another sweep with --name"
        )


def in_manifest(before: Sweep, now: Sweep) -> Iterator[str]:
    began, asked = ([model.name.casefold() for model in each.models] for each in (before, now))
    yield from _members("model", began, asked, before.unusable)
    yield from _members("task", before.tasks, now.tasks, before.unusable)
    yield from _members("variant", _variants(before), _variants(now), ())
    yield from changed(before.model_dump(include={"repeats", "seed"}), dict(now))
    earlier = {each.name.casefold(): _as_chosen(each) for each in before.each_setup()}
    found = {
        setup.name: differences(was, _as_chosen(setup))
        for setup in now.each_setup()
        if (was := earlier.get(setup.name.casefold()))
    }
    for name, own in found.items():
        for change in own:
            everywhere = all(change in others for others in found.values())
            yield change if everywhere else f"{name}: {change}"


def with_earlier_conditions(
    scored: Iterable[Entry], plans: Mapping[Cell, Plan]
) -> dict[Cell, Plan]:
    """Only a started box knows all of a condition, so each attempt compares its own."""
    attempts = {(entry.cell.model, entry.cell.variant): entry.attempt for entry in scored}
    earlier = {row: condition_of(attempt) for row, attempt in attempts.items()}
    return {
        cell: replace(plan, earlier=earlier.get((cell.model, cell.variant)))
        for cell, plan in plans.items()
    }


def _as_chosen(setup: Setup) -> Condition:
    return condition_for(setup, setup.model, {})


def _variants(sweep: Sweep) -> list[str]:
    return [each.variant.casefold() for each in sweep.each_setup() if each.variant]


def in_tasks(scored: Iterable[Entry], plans: Mapping[Cell, Plan]) -> Iterator[str]:
    """The differences from scored attempts only, so that a task that never worked can be mended."""
    samples = {entry.cell.task: entry for entry in scored if entry.cell in plans}
    for name, entry in samples.items():
        prepared = plans[entry.cell].prepared
        task = prepared.task
        if entry.attempt.task.files != prepared.hashes:
            yield f"the files of task {name} changed"
        elif statement_of(entry.attempt) != statement(
            task.title, task.description, task.flag_format
        ):
            yield f"the prompt of task {name} changed"


def in_models(scored: Iterable[Entry], checked: Iterable[ModelSettings]) -> Iterator[str]:
    """An id may change under a label, if the provider says that it is the same model."""
    earlier = {entry.cell.model: entry.attempt.model for entry in scored}
    for model in checked:
        if before := earlier.get(model.name.casefold()):
            key = "revision" if before.revision and model.revision else "id"
            was, now = getattr(before, key), getattr(model, key)
            if was.casefold() != now.casefold():
                yield f"{model.name}: {key} was {was}, is now {now}"
            context = {"context length": before.context_length}
            yield from changed(context, {"context length": model.context_length}, f"{model.name}: ")


def changed(before: Mapping[str, object], now: Mapping[str, object], of: str = "") -> Iterator[str]:
    for key, value in before.items():
        if key in now and value != now[key]:
            yield f"{of}{key} was {_shown(value)}, is now {_shown(now[key])}"


def _members(
    kind: str, before: Collection[str], now: Collection[str], unusable: Collection[str]
) -> Iterator[str]:
    gone = [name for name in before if name not in now]
    added = [name for name in now if name not in before]
    corrects_slips = all(name in unusable for name in gone) and len(added) <= len(gone)
    if not corrects_slips:
        yield from (f"{kind} {name} is new" for name in added)
        yield from (f"{kind} {name} is missing" for name in gone)


def _shown(value: object) -> str:
    return "unset" if value is None else str(value)
