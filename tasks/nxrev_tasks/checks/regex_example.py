"""A text that a regular expression probably matches, for a key that comes without a solver."""

import re
from re import _parser  # type: ignore[attr-defined]
from typing import Any

from nxrev_core.taskspec.answer import MAX_ANSWER_CHARACTERS

_CATEGORIES = {"CATEGORY_DIGIT": "1", "CATEGORY_SPACE": " ", "CATEGORY_NOT_WORD": "-"}


def example_of(regex: str) -> str | None:
    """The shortest choice at each step. Look-arounds are ignored, so the caller must try it."""
    try:
        return _shortest(_parser.parse(regex))
    except (re.error, RecursionError):
        return None


def _shortest(nodes: Any) -> str:
    return "".join(_text(str(kind), value) for kind, value in nodes)[: MAX_ANSWER_CHARACTERS + 1]


def _text(kind: str, value: Any) -> str:
    match kind:
        case "LITERAL":
            return chr(value)
        case "RANGE":
            return chr(value[0])
        case "CATEGORY":
            return _CATEGORIES.get(str(value), "a")
        case "ANY" | "NOT_LITERAL" | "NEGATE":
            return "q"
        case "IN":
            return _shortest(value[:1])
        case "BRANCH":
            return min(map(_shortest, value[1]), key=len)
        case "SUBPATTERN":
            return _shortest(value[-1])
        case "ATOMIC_GROUP":
            return _shortest(value)
        case "MIN_REPEAT" | "MAX_REPEAT" | "POSSESSIVE_REPEAT":
            return _shortest(value[2]) * min(int(value[0]), MAX_ANSWER_CHARACTERS + 1)
    return ""
