"""Check the options that the user gave, and make a `Setup` of them."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    create_model,
)

from nxrev_core.errors import UsageError, did_you_mean
from nxrev_core.options import OPTIONS, Option, flag
from nxrev_core.records.attempt import ModelSettings
from nxrev_core.records.limits import Limits
from nxrev_core.records.setup import Setup
from nxrev_core.text import one_line
from nxrev_runner.attempt.model_access import checked_base_url, model_from
from nxrev_runner.attempt.prompt import read_template

Options = dict[str, Any]  # by the names in `OPTIONS`; one that was not given is absent
Text = Annotated[str, Field(min_length=1)]

_LOWER_CASE = ("agent", "decompiler", "reasoning_effort")


def listed(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


def _field(name: str, option: Option) -> Any:
    kind, rules = option.kind, option.rules
    if kind == list[str]:
        kind = Annotated[list[Text], BeforeValidator(listed)]
        rules = {"validation_alias": AliasChoices(name, f"{name}s")}
    elif kind is Path:
        rules = {"strict": False}  # TOML has only text for it
    elif name in _LOWER_CASE:
        lower = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
        kind, rules = Annotated[kind, Field(**rules), lower], {}
    return kind | None, Field(default=None, **rules)


class _StrictTable(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        allow_inf_nan=False,
        str_strip_whitespace=True,
        defer_build=True,
    )

    def options(self) -> Options:
        return {name: getattr(self, name) for name in OPTIONS if name in self.model_fields_set}


# The base of every table of a sweep file. A type checker cannot follow `create_model`.
if TYPE_CHECKING:
    OptionTable = _StrictTable
else:
    _FIELDS = {name: _field(name, option) for name, option in OPTIONS.items()}
    OptionTable = create_model("OptionTable", __base__=_StrictTable, **_FIELDS)


def checked_options(given: Mapping[str, Any]) -> Options:
    """From the command line or from Python, where None means that an option was not given."""
    given = {name: value for name, value in given.items() if value is not None}
    try:
        return OptionTable.model_validate(given, strict=False).options()
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        if error.errors()[0]["type"] == "extra_forbidden":
            raise UsageError(
                f"unknown option {key}{did_you_mean(key, OPTIONS)}; remove it"
            ) from None
        name, value = option_named(key), one_line(str(given[key]), 70) or "empty"
        raise UsageError(f"{flag(name)} is {value}; give {OPTIONS[name].expected}") from None


def option_named(key: str) -> str:
    """An option that takes a list may also be written in the plural."""
    return "provider" if key == "providers" else key


def setup_from(model: str, options: Options, label: str | None = None) -> Setup:
    settings = model_from(model, None).model_copy(update={"label": label})
    return with_options(Setup(model=settings), options)


def with_options(setup: Setup, options: Options) -> Setup:
    """Each option replaces the field of its name: the limits', else the model's, else our own."""
    values = dict(options)
    if "provider" in values:
        values["providers"] = tuple(values.pop("provider"))
    if "prompt" in values:
        values["prompt"] = read_template(values["prompt"])
    if "base_url" in values:
        values["base_url"] = checked_base_url(values["base_url"])
    if setup.model.scripted:
        values |= {"base_url": None, "server_name": None}
    limits = {name: values.pop(name) for name in Limits.model_fields if name in values}
    if values.get("ungraded", setup.ungraded):
        limits |= {"max_submissions": 1, "retry_calls": 0}
    settings = {name: values.pop(name) for name in ModelSettings.model_fields if name in values}
    model = setup.model.model_copy(update=settings)
    if model.server_name and not model.base_url:
        raise UsageError("--server-name names the server at --base-url; give that too")
    return setup.model_copy(
        update={**values, "model": model, "limits": setup.limits.model_copy(update=limits)}
    )
