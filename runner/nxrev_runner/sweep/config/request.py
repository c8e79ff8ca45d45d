"""What the user asks of a sweep: a TOML file, and the options that override it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from nxrev_core.errors import UsageError, did_you_mean
from nxrev_core.records.attempt import ModelSettings
from nxrev_core.records.limits import Limits
from nxrev_core.storage.places import expanded
from nxrev_core.taskspec.task import explaining, read_toml
from nxrev_core.text import one_line
from nxrev_runner.attempt.options import limits_from, model_from
from nxrev_tasks.families.registry import FAMILIES
from nxrev_tasks.library import built_in_tasks
from nxrev_tasks.suites import SUITES

_LIMITS = ("max_calls", "retry_calls", "max_failed_calls", "timeout", "max_cost")
_EXPECTED = {
    "models": 'a list of ids such as ["openai/gpt-5"], or [[models]] tables with an id',
    "tasks": 'a list of tasks and suites, such as ["maru6"]',
    "repeats": "a whole number from 1 to 1000",
    "jobs": "a whole number from 1 to 1000",
    "seed": "a whole number from 0, of at most 18 digits",
    "name": "up to 60 letters, digits, dots, dashes and underscores, the first a letter or digit",
    "base_url": "a URL in quotes",
    "max_total_cost": "a number of US dollars above 0",
    "max_cost": "a number of US dollars above 0",
    "timeout": "a number of seconds above 0",
    "max_calls": "a whole number of at least 1",
    "retry_calls": "a whole number of at least 0",
    "max_failed_calls": "a whole number of at least 1",
    "id": "a model id in quotes",
    "label": "1 to 60 characters in quotes",
    "providers": 'a list of names, such as ["openai"]',
    "reasoning_effort": 'a word such as "low" or "high"',
}


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _as_table(value: Any) -> Any:
    return {"id": value} if isinstance(value, str) else value


def _as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


class _Table(BaseModel):
    model_config = ConfigDict(
        extra="forbid", strict=True, allow_inf_nan=False, str_strip_whitespace=True
    )


_Text = Annotated[str, Field(min_length=1)]


class _Model(_Table):
    id: str
    label: str | None = Field(default=None, min_length=1, max_length=60)
    providers: Annotated[list[_Text], BeforeValidator(_listed)] = []
    reasoning_effort: str | None = Field(default=None, pattern=r"^[A-Za-z]{1,20}$")


class _Settings(_Table):
    models: Annotated[
        list[Annotated[_Model, BeforeValidator(_as_table)]], BeforeValidator(_listed)
    ] = []
    tasks: Annotated[
        list[Annotated[_Text, BeforeValidator(_as_text)]], BeforeValidator(_listed)
    ] = []
    repeats: int | None = Field(default=None, ge=1, le=1000)
    jobs: int | None = Field(default=None, ge=1, le=1000)
    seed: int | None = Field(default=None, ge=0, lt=10**18)
    name: str | None = Field(default=None, pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,59}$")
    base_url: str | None = None
    max_total_cost: float | None = Field(default=None, gt=0)
    max_calls: int | None = Field(default=None, ge=1)
    retry_calls: int | None = Field(default=None, ge=0)
    max_failed_calls: int | None = Field(default=None, ge=1)
    timeout: float | None = Field(default=None, gt=0)
    max_cost: float | None = Field(default=None, gt=0)


@dataclass(frozen=True)
class SweepRequest:
    """None, and nothing, mean that the user did not say."""

    models: tuple[ModelSettings, ...]
    tasks: tuple[str, ...]
    repeats: int | None
    seed: int | None
    name: str | None
    jobs: int | None
    base_url: str | None
    max_total_cost: float | None
    chosen_limits: dict[str, float]

    def limits(self, otherwise: Limits) -> Limits:
        return limits_from(**otherwise.model_dump() | self.chosen_limits)


def request_from(file: Path | None, **options: Any) -> SweepRequest:
    """`options` have the names of the file's keys."""
    saved = _read(file) if file else _Settings()
    try:
        given = _Settings.model_validate({k: v for k, v in options.items() if v not in (None, [])})
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        if key == "tasks":
            raise UsageError("--task is empty; give a task or a suite") from None
        option, value = "--" + key.replace("_", "-"), one_line(str(options[key]), 70)
        raise UsageError(f"{option} is '{value}'; give {_EXPECTED[key]}") from None
    merged = saved.model_copy(update={key: getattr(given, key) for key in given.model_fields_set})
    tables = [table for each in given.models for table in _named(each, saved)] or saved.models
    return SweepRequest(
        models=_models(tables, merged.base_url),
        tasks=tuple(merged.tasks),
        repeats=merged.repeats,
        seed=merged.seed,
        name=merged.name,
        jobs=merged.jobs,
        base_url=merged.base_url,
        max_total_cost=merged.max_total_cost,
        chosen_limits=merged.model_dump(include=set(_LIMITS), exclude_none=True),
    )


def _read(file: Path) -> _Settings:
    with explaining(file):
        if not file.is_file():
            raise UsageError("no such file; give a sweep's TOML file, or --model and --task")
        try:
            settings = _Settings.model_validate(read_toml(file))
        except ValidationError as error:
            raise UsageError(_explain(error)) from None
        # Each may be a path, so the locale must be able to spell it.
        if any(b"\0" in os.fsencode(name) for name in settings.tasks):
            raise UsageError("a name in tasks has a NUL; remove it")
    return settings.model_copy(update={"tasks": [_beside(file, name) for name in settings.tasks]})


def _explain(error: ValidationError) -> str:
    # A misspelt key comes first, since it is also why another one is missing.
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    *tables, key = [part for part in first["loc"] if isinstance(part, str)]
    if first["type"] != "extra_forbidden":
        return f"{'.'.join([*tables, key])} must be {_EXPECTED[key]}"
    if tables and key in _Settings.model_fields:
        return f"{key} is inside [[models]]; move it above the first table"
    known = (_Model if tables else _Settings).model_fields
    key = one_line(key, 40)
    return f"unknown key {key}{did_you_mean(key, known)}; the keys are {', '.join(known)}"


def _beside(file: Path, name: str) -> str:
    """A folder is relative to the file, and as elsewhere a built-in name wins over it."""
    path = str(file.absolute().parent / expanded(name))
    built_in = {*SUITES, *FAMILIES, *(task.id for task in built_in_tasks())}
    if re.search(r"^[.~]|/", name):
        return path
    is_folder = os.path.exists(path) or os.path.exists(name)  # noqa: PTH110
    return path if is_folder and not {name.casefold(), name.zfill(2)} & built_in else name


def _named(given: _Model, saved: _Settings) -> list[_Model]:
    """`--model` picks from the file's models, with their settings."""
    name = given.id.casefold()
    labelled = [each for each in saved.models if (each.label or "").casefold() == name]
    return labelled or [each for each in saved.models if each.id.casefold() == name] or [given]


def _models(tables: list[_Model], base_url: str | None) -> tuple[ModelSettings, ...]:
    models: dict[str, ModelSettings] = {}
    for table in tables:
        effort = table.reasoning_effort and table.reasoning_effort.lower()
        own = {"label": table.label, "providers": (*table.providers,), "reasoning_effort": effort}
        model = model_from(table.id, base_url).model_copy(update=own)
        first = models.setdefault(model.name.casefold(), model)
        if str(first).casefold() != str(model).casefold():
            raise UsageError(f"two models are called {one_line(model.name)}; give each a label")
    return tuple(models.values())
