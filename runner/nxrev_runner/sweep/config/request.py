"""What the user asks of a sweep: a TOML file, and the options that override it."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError

from nxrev_core.errors import UsageError, did_you_mean
from nxrev_core.options import NAME_PATTERN, NAME_WORDS, OPTIONS, flag
from nxrev_core.records.attempt import ModelSettings
from nxrev_core.records.limits import Limits
from nxrev_core.records.setup import Setup
from nxrev_core.storage.places import expanded
from nxrev_core.taskspec.toml_files import explaining, read_toml
from nxrev_core.text import one_line
from nxrev_runner.attempt.setup import (
    Options,
    OptionTable,
    Text,
    checked_options,
    listed,
    option_named,
    setup_from,
    with_options,
)
from nxrev_tasks.families.registry import FAMILY_NAMES
from nxrev_tasks.library import built_in_tasks
from nxrev_tasks.suites import SUITES

_EXPECTED = {
    "models": 'a list of ids such as ["openai/gpt-5"], or [[models]] tables with an id',
    "tasks": 'a list of tasks and suites, such as ["maru6"]',
    "repeats": "a whole number from 1 to 1000",
    "jobs": "a whole number from 1 to 1000",
    "seed": "a whole number from 0, of at most 18 digits",
    "name": NAME_WORDS,
    "variants": "[[variants]] tables, each with a name",
    "max_total_cost": "a number of US dollars above 0",
    "id": "a model id in quotes",
    "label": "1 to 60 characters in quotes",
    **{name: option.expected for name, option in OPTIONS.items()},
}


def _as_table(value: Any) -> Any:
    return {"id": value} if isinstance(value, str) else value


def _as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


class _ModelTable(OptionTable):
    id: str
    label: str | None = Field(default=None, min_length=1, max_length=60)


class _VariantTable(OptionTable):
    name: str = Field(pattern=NAME_PATTERN)


class _SweepFile(OptionTable):
    variants: list[_VariantTable] = Field(default=[], max_length=1000)
    models: Annotated[
        list[Annotated[_ModelTable, BeforeValidator(_as_table)]], BeforeValidator(listed)
    ] = Field(default=[])
    tasks: Annotated[list[Annotated[Text, BeforeValidator(_as_text)]], BeforeValidator(listed)] = (
        Field(default=[])
    )
    repeats: int | None = Field(default=None, ge=1, le=1000)
    jobs: int | None = Field(default=None, ge=1, le=1000)
    seed: int | None = Field(default=None, ge=0, lt=10**18)
    name: str | None = Field(default=None, pattern=NAME_PATTERN)
    max_total_cost: float | None = Field(default=None, gt=0)


@dataclass(frozen=True)
class SweepRequest:
    """A field is None or empty if the user did not give it."""

    models: tuple[ModelSettings, ...]  # without what the variants change
    setups: tuple[Setup, ...]  # each model under each variant
    options: Options  # those for the whole sweep
    notices: tuple[str, ...]
    tasks: tuple[str, ...]
    repeats: int | None
    seed: int | None
    name: str | None
    jobs: int | None
    max_total_cost: float | None

    def limits(self, otherwise: Limits) -> Limits:
        chosen = {
            name: value for name, value in self.options.items() if name in Limits.model_fields
        }
        return otherwise.model_copy(update=chosen)


def request_from(file: Path | None, **arguments: Any) -> SweepRequest:
    """`arguments` have the names of the file's keys, and take the place of those at its top."""
    saved = _read(file) if file else _SweepFile()
    typed = checked_options({name: arguments.pop(name, None) for name in OPTIONS})
    try:
        given = _SweepFile.model_validate(
            {k: v for k, v in arguments.items() if v not in (None, [])}
        )
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        if key == "tasks":
            raise UsageError("--task is empty; give a task or a suite") from None
        value = one_line(str(arguments[key]), 70)
        raise UsageError(f"{flag(key)} is '{value}'; give {_EXPECTED[key]}") from None
    merged = saved.model_copy(update={key: getattr(given, key) for key in given.model_fields_set})
    tables = [table for each in given.models for table in _named(each, saved)] or saved.models
    options = saved.options() | typed
    models, setups = _crossed(tables, saved.variants, options)
    overruled = [
        name for name in typed if any(name in t.options() for t in (*tables, *saved.variants))
    ]
    return SweepRequest(
        models=models,
        setups=setups,
        options=options,
        notices=tuple(
            f"{flag(name)} leaves alone the models and variants that set {name}"
            for name in overruled
        ),
        tasks=tuple(merged.tasks),
        repeats=merged.repeats,
        seed=merged.seed,
        name=merged.name,
        jobs=merged.jobs,
        max_total_cost=merged.max_total_cost,
    )


def _read(file: Path) -> _SweepFile:
    with explaining(file):
        if not file.is_file():
            raise UsageError("no such file; give a sweep's TOML file, or --model and --task")
        try:
            settings = _SweepFile.model_validate(read_toml(file))
        except ValidationError as error:
            raise UsageError(_explain(error)) from None
        # Each may be a path, so the locale must be able to spell it.
        if any(b"\0" in os.fsencode(name) for name in settings.tasks):
            raise UsageError("a name in tasks has a NUL; remove it")
        _check_tables(settings)
    for table in (settings, *settings.models, *settings.variants):
        if prompt := table.options().get("prompt"):
            setattr(table, "prompt", file.absolute().parent / expanded(prompt))  # noqa: B010
    settings.tasks = [_beside(file, name) for name in settings.tasks]
    return settings


def _check_tables(settings: _SweepFile) -> None:
    for table in (*settings.models, *settings.variants):
        for name in table.options():
            if OPTIONS[name].one_for_a_sweep:
                raise UsageError(f"a sweep has one {name}; move it above the first table")
    for name, count in Counter(each.name.casefold() for each in settings.variants).items():
        if count > 1:
            raise UsageError(f"two variants are called {name}; rename one")


def _explain(error: ValidationError) -> str:
    # A misspelt key comes first, since it is also why another one is missing.
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    *tables, key = [part for part in first["loc"] if isinstance(part, str)]
    if first["type"] != "extra_forbidden":
        return f"{'.'.join([*tables, key])} must be {_EXPECTED[option_named(key)]}"
    if option_named(key) in OPTIONS:
        return f"{key} and {option_named(key)} are the same key; remove one"
    if tables and key in _SweepFile.model_fields:
        return f"{key} is inside [[{tables[0]}]]; move it above the first table"
    kinds: dict[str, type[OptionTable]] = {"models": _ModelTable, "variants": _VariantTable}
    known = (kinds[tables[0]] if tables else _SweepFile).model_fields
    key = one_line(key, 40)
    return f"unknown key {key}{did_you_mean(key, known)}; the keys are {', '.join(known)}"


def _beside(file: Path, name: str) -> str:
    """A folder is relative to the file, and as elsewhere a built-in name wins over it."""
    path = str(file.absolute().parent / expanded(name))
    built_in = {*SUITES, *FAMILY_NAMES, *(task.id for task in built_in_tasks())}
    if re.search(r"^[.~]|/", name):
        return path
    is_folder = os.path.exists(path) or os.path.exists(name)  # noqa: PTH110
    return path if is_folder and not {name.casefold(), name.zfill(2)} & built_in else name


def _named(given: _ModelTable, saved: _SweepFile) -> list[_ModelTable]:
    """`--model` picks from the file's models, with their settings."""
    name = given.id.casefold()
    labelled = [each for each in saved.models if (each.label or "").casefold() == name]
    return labelled or [each for each in saved.models if each.id.casefold() == name] or [given]


def _crossed(
    tables: list[_ModelTable], variants: list[_VariantTable], options: Options
) -> tuple[tuple[ModelSettings, ...], tuple[Setup, ...]]:
    """A variant's options win over a model's, and those over the sweep's."""
    models: dict[str, Setup] = {}
    for table in tables:
        setup = setup_from(table.id, options | table.options(), table.label)
        first = models.setdefault(setup.name.casefold(), setup)
        if str(first).casefold() != str(setup).casefold():
            raise UsageError(f"two models are called {one_line(setup.name)}; give each a label")
    setups = [
        with_options(setup, variant.options()).model_copy(update={"variant": variant.name})
        for setup in models.values()
        for variant in variants
    ]
    return tuple(each.model for each in models.values()), tuple(setups or models.values())
