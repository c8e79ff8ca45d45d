"""Read values out of JSON that others wrote. What has the wrong type is taken as absent.

pydantic's JSON is several times faster than the standard library's, which takes what it refuses:
lone surrogates, broken UTF-8, control characters and deep nesting.
"""

import json
from typing import Any, NoReturn

from pydantic_core import from_json, to_json

from nxrev_core.records.attempt import Json

_LARGEST = 1e15


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)


# NaN and Infinity are not JSON: OpenCode could not read them, nor could readers of the log.
_decode = json.JSONDecoder(parse_constant=lambda _: None, strict=False).decode
_decode_strictly = json.JSONDecoder(parse_constant=_refuse).decode


def parse(data: bytes) -> Any:
    """The value, or None if `data` is no JSON."""
    try:
        return from_json(data, allow_inf_nan=False, cache_strings="keys")
    except ValueError:
        pass
    try:
        return _decode(data.decode(errors="replace").removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return None


def encode(value: Any) -> bytes:
    """Write what `parse` has read."""
    try:
        return to_json(value, inf_nan_mode="null")
    except ValueError:
        return json.dumps(value, separators=(",", ":")).encode()


def is_json_object(written: str) -> bool:
    try:
        return isinstance(_decode_strictly(written), dict)
    except (ValueError, RecursionError):
        return False


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def mappings(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def amount(value: Any) -> float | None:
    """A finite number that is not negative, also if it was written as a string."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number < _LARGEST and not isinstance(value, bool) else None


def count(value: Any) -> int:
    return int(amount(value) or 0)
