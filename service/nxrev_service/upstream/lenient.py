"""Read values out of JSON that others wrote. What has the wrong type is taken as absent."""

import json
import math
from typing import Any, NoReturn

from nxrev_core.records.attempt import Json

_LARGEST = 1e15


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)


def _finite(written: str) -> float | None:
    """NaN and Infinity are not JSON: neither the agent nor readers of the log could read them."""
    return number if math.isfinite(number := float(written)) else None


_decode = json.JSONDecoder(parse_constant=_finite, parse_float=_finite, strict=False).decode
_decode_strictly = json.JSONDecoder(parse_constant=_refuse).decode
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def parse(data: bytes) -> Any:
    """The value, or None if `data` is no JSON."""
    try:
        return _decode(data.decode(errors="replace").removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return None


def encode(value: Any) -> bytes:
    """Write what `parse` has read. A lone surrogate becomes its JSON escape."""
    return _encode(value).encode(errors="backslashreplace")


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
