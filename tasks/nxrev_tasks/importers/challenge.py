"""A task in someone else's format, and careful ways to read one."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from nxrev_core.errors import UsageError
from nxrev_core.taskspec import toml_files
from nxrev_core.taskspec.task import file_inside
from nxrev_core.taskspec.toml_files import MAX_TEXT_BYTES

_REVERSING = re.compile(r"re|rev|revers(e|ing)|reverse?[ _-]?eng\w*", re.IGNORECASE)


@dataclass(frozen=True)
class Challenge:
    folder: Path  # which its files' own paths start from
    title: str
    description: str
    answer: dict[str, str]  # the [answer] table
    files: list[tuple[str, Path]]  # the name that players see, and the file
    secrets: tuple[Path, ...] = ()  # files that hold the answer
    event: str | None = None
    password: str | None = None  # of its zip archives
    notes: tuple[str, ...] = ()  # what the user should know about the import


@dataclass(frozen=True)
class Found:
    """One task of a tree. `read` raises `UsageError` with the reason to skip it."""

    place: str  # for the user
    name: str  # for the id
    read: Callable[[], Challenge]


def read_text(folder: Path, name: str) -> str:
    try:
        return toml_files.read_text(file_inside(folder, name), MAX_TEXT_BYTES)
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None


def read_data(folder: Path, name: str) -> Any:
    """JSON or YAML. Numbers stay as they were typed, since `007` may be a flag."""
    source = read_text(folder, name)
    try:
        if name.casefold().endswith(".json"):
            return json.loads(source, parse_int=str, parse_float=str, strict=False)
        return yaml.load(source, _TextLoader)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        # The parsers' own messages quote the text, which may be the flag.
        mark = getattr(error, "problem_mark", None)
        line = mark.line + 1 if mark else getattr(error, "lineno", 1)
        raise UsageError(f"{name} has a syntax error at line {line}") from None


class _TextLoader(yaml.SafeLoader):
    pass


def _as_typed(loader: _TextLoader, node: Any) -> Any:
    return loader.construct_scalar(node)


for _tag in ("int", "float", "timestamp"):
    _TextLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", _as_typed)


def cut_by_comment(folder: Path, name: str, flags: Iterable[str]) -> tuple[str, ...]:
    """A note if YAML took the end of an unquoted flag's line for a comment."""
    source = read_text(folder, name)
    if not any(re.search(rf"[:-] +{re.escape(flag)}[ \t]+#", source) for flag in flags):
        return ()
    return (f"in {name}, what follows ' #' on the flag's line is a comment; quote it to keep it",)


def table(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UsageError(f"{what} is not a table of keys")
    return value


def text(holder: dict[str, Any], key: str) -> str:
    value = holder.get(key)
    if not isinstance(value, str | None):
        raise UsageError(f"{key} is not text")
    return (value or "").strip()


def entries(holder: dict[str, Any], key: str) -> list[Any]:
    value = holder.get(key) or []
    return value if isinstance(value, list) else [value]


def exact(flag: str) -> dict[str, str]:
    if not flag.strip():
        raise UsageError("it has no flag")
    return {"flag": flag.strip()}


def declared(folder: Path, name: Any, shown_as: str = "") -> tuple[str, Path]:
    """Players download a file under its last name, wherever the organisers keep it."""
    if not isinstance(name, str) or "\0" in name:
        raise UsageError("an entry of its files is not a path")
    name = name.replace("\\", "/")
    return shown_as or Path(name).name, file_inside(folder, name)


def require_reversing(categories: list[Any]) -> None:
    """A task that names no category is taken to be a reversing task."""
    names = [name.strip() for name in categories if isinstance(name, str) and name.strip()]
    parts = (part.strip() for name in names for part in re.split("[/,+&]", name))
    if names and not any(map(_REVERSING.fullmatch, parts)):
        raise UsageError(f"not reversing ({', '.join(names)})")


def require_offline(has_server: object) -> None:
    if has_server:
        raise UsageError("needs a server")
