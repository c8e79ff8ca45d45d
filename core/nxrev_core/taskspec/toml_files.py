"""Read the TOML files that people write, and say in one line what is wrong with one."""

import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from nxrev_core.errors import UsageError
from nxrev_core.text import decode_saved, one_line

MAX_TEXT_BYTES = 1 << 20  # such a file, or a checker

Location = tuple[Any, ...]  # the tables, and last the key

# What word processors, web pages and shells leave in a file, and an editor does not show.
_HARD_TO_SEE = {
    "\u00a0\u202f\u3000": "a no-break or wide space; type a plain one",
    "\u200b\ufeff": "an invisible character; delete it",
    "\u2018\u2019\u201c\u201d\u201e": 'a curly quote; type a straight " in its place',
    "\x00": "a NUL, as in UTF-16 with no byte order mark; save the file as UTF-8",
}
_PROBLEMS = {
    "missing": "is missing; add it",
    "value_error": "{error}",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
    "string_type": "must be text; put it in quotes",
    "string_too_short": "is empty; fill it in",
    "string_too_long": "is too long; the limit is {max_length} characters",
    "string_pattern_mismatch": "must be 64 hexadecimal digits",
    "too_short": "is empty; list at least one",
    "too_long": "is too long; the limit is {max_length} entries",
    "less_than_equal": "is too large; the limit is {le}",
    "tuple_type": 'must be a list, such as ["hello"]',
    "model_type": "must be a table of keys; see docs/tasks.md",
}


def read_text(path: Path, limit: int) -> str:
    if not path.is_file():
        raise UsageError("no such file; a task is a folder with a task.toml")
    with path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise UsageError(f"{path.name} is over {limit >> 10} KiB; shorten it")
    try:
        return decode_saved(data).replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise UsageError(f"{path.name} is not UTF-8 text; save it as UTF-8") from None


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, MAX_TEXT_BYTES)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        if place := re.search(r"at line (\d+), column (\d+)", str(error)):
            line, column = map(int, place.groups())
            found = text.split("\n")[line - 1][column - 1 : column]
            for characters, problem in _HARD_TO_SEE.items():
                if found and found in characters:
                    raise UsageError(f"line {line}, column {column} has {problem}") from None
        raise


@contextmanager
def explaining(
    source: Path | str, unknown_key: Callable[[Location], str] | None = None
) -> Iterator[None]:
    """Turn what goes wrong in reading a TOML file into one line that quotes no key."""
    try:
        yield
        return
    except ValidationError as error:
        problem = _explain(error, unknown_key)
    except tomllib.TOMLDecodeError as error:
        problem = f"{error}; correct the TOML there"
    except UnicodeEncodeError:
        problem = "this locale cannot spell a file's name; set LC_ALL=C.UTF-8"
    except (RecursionError, ValueError):
        problem = "a value is too long or nested too deeply; correct the TOML"
    except UsageError as error:
        problem = str(error)
    except OSError as error:
        problem = f"cannot read {error.filename}: {error.strerror}; check the path"
    raise UsageError(one_line(f"{source}: {problem}", 1000))


def _explain(error: ValidationError, unknown_key: Callable[[Location], str] | None) -> str:
    # A misspelt key comes first, since it is also why another one is missing.
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    if unknown_key and first["type"] == "extra_forbidden":
        return unknown_key(first["loc"])
    template = _PROBLEMS.get(first["type"], "is not valid; see docs/tasks.md")
    return f"{dotted(first['loc'])} {template.format(**first.get('ctx', {}))}".strip()


def dotted(location: Location) -> str:
    parts = (f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in location)
    return "".join(parts).removeprefix(".")
