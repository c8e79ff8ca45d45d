"""Whether a sweep may be resumed: the differences between what it was, and what is asked now."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import ModelSettings
from nxrev_core.storage.sweeps import Cell, Entry, Sweep
from nxrev_runner.attempt.execution import Plan
from nxrev_runner.attempt.prompt import render_prompt

_SHOWN = 5
_MODEL_SETTINGS = ("base_url", "providers", "reasoning_effort", "scripted")


def refuse(name: str, differences: Iterable[str]) -> None:
    if found := list(dict.fromkeys(differences)):
        more = [f"and {len(found) - _SHOWN} more"] if len(found) > _SHOWN else []
        raise UsageError(
            f"sweep {name} began under other conditions ({'; '.join(found[:_SHOWN] + more)}); "
            "restore them to resume it, or start another sweep with --name"
        )


def in_manifest(before: Sweep, now: Sweep) -> Iterator[str]:
    models = {model.name.casefold(): model for model in before.models}
    names = [model.name.casefold() for model in now.models]
    yield from _members("model", models, names, before.unusable)
    yield from _members("task", before.tasks, now.tasks, before.unusable)
    yield from changed(before.model_dump(include={"repeats", "seed"}), dict(now))
    yield from changed(dict(before.limits), dict(now.limits))
    for model in now.models:
        if earlier := models.get(model.name.casefold()):
            settings = {key: getattr(earlier, key) for key in _MODEL_SETTINGS}
            yield from changed(settings, dict(model), f"{model.name}: ")


def in_tasks(scored: Iterable[Entry], plans: Mapping[Cell, Plan]) -> Iterator[str]:
    """Against scored attempts only, so that a task that never worked can be mended."""
    samples = {entry.cell.task: entry for entry in scored if entry.cell in plans}
    for task, entry in samples.items():
        plan = plans[entry.cell]
        prepared = plan.prepared
        if entry.attempt.task.files != prepared.hashes:
            yield f"the files of task {task} changed"
        elif entry.attempt.prompt != render_prompt(
            prepared.task, prepared.files, plan.setup.limits
        ):
            yield f"the prompt of task {task} changed"


def in_models(scored: Iterable[Entry], checked: Iterable[ModelSettings]) -> Iterator[str]:
    """An id may change under a label, if the provider says that it is the same model."""
    earlier = {entry.cell.model: entry.attempt.model for entry in scored}
    for model in checked:
        if before := earlier.get(model.name.casefold()):
            key = "revision" if before.revision and model.revision else "id"
            was, now = getattr(before, key), getattr(model, key)
            if was.casefold() != now.casefold():
                yield f"{model.name}: {key} was {was}, is now {now}"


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
    if value is None or value == ():
        return "unset"
    return ", ".join(value) if isinstance(value, tuple) else str(value).removesuffix(".0")
