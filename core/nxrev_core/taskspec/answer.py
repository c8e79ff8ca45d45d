"""Answer keys. No message here quotes a key, since messages end up in logs and terminals."""

import ast
import hashlib
import json
import re
import unicodedata
from functools import lru_cache
from typing import Annotated, Self

from pydantic import AfterValidator, ConfigDict, Field, field_validator, model_validator

from nxrev_core.records.attempt import Frozen
from nxrev_core.taskspec.kakuro import Kakuro, tidy_grid

MAX_ANSWER_CHARACTERS = 4096
MAX_FLOORS = 64
SHA256 = r"^[0-9a-fA-F]{64}$"

_KINDS = ("flag", "sha256", "regex", "kakuro", "checker")
# What copying from a page or a document leaves in a flag. A joiner between two emoji is meant.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\xa0\xad\u180e\u2000-\u200b\u200e\u200f"
    "\u2028-\u202f\u205f-\u206f\ufeff]"
    "|(?<![^\x00-\x7f])[\u200c\u200d\ufe0f]"
)
_UNCLOSED = re.compile(r"[\w-]{1,20}\{[^}]*")
_PART = re.compile(r"([0-9a-f]{8}){4,8}")


def _require_python(source: str) -> str:
    try:
        ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = getattr(error, "lineno", None) or 1
        raise ValueError(f"has a Python syntax error; correct its line {line}") from None
    return source


PythonSource = Annotated[str, AfterValidator(_require_python)]


class Strict(Frozen):
    """What people type: an unknown key is an error, and an error never repeats the input."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)


class AnswerKey(Strict):
    """All that grading needs. Exactly one kind of key is set."""

    flag: str | None = Field(default=None, repr=False)
    sha256: str | None = Field(default=None, pattern=SHA256)  # `salted_hash` of the flag
    salt: str | None = None
    regex: str | None = Field(default=None, repr=False)
    kakuro: str | None = Field(default=None, repr=False)
    checker: PythonSource | None = Field(default=None, repr=False)
    # A tower's answers, from the lowest floor. Its flag is the last of them.
    parts: tuple[str, ...] | None = Field(
        default=None, repr=False, min_length=1, max_length=MAX_FLOORS
    )

    @property
    def revision(self) -> str:
        return _fingerprint(json.dumps(self.model_dump(exclude_none=True), sort_keys=True))

    @field_validator(*_KINDS, "salt")
    @classmethod
    def _not_empty(cls, value: str | None) -> str | None:
        if value is not None and not value.strip():
            raise ValueError("is empty; fill it in")
        return value

    @field_validator("flag")
    @classmethod
    def _submittable(cls, flag: str | None) -> str | None:
        if flag and len(flag.strip()) > MAX_ANSWER_CHARACTERS:
            raise ValueError(f"is too long; the limit is {MAX_ANSWER_CHARACTERS} characters")
        flag = flag and flag.strip()
        if flag and (found := _INVISIBLE.search(flag)):
            name = unicodedata.name(found[0], "control character").lower()
            raise ValueError(f"has an invisible {name} (U+{ord(found[0]):04X}); type it again")
        if flag and _UNCLOSED.fullmatch(flag):
            raise ValueError("never closes its brace; give all of it, in quotes if it has a #")
        return flag

    @field_validator("parts")
    @classmethod
    def _are_words(cls, parts: tuple[str, ...] | None) -> tuple[str, ...] | None:
        parts = parts and tuple(part.strip().lower() for part in parts)
        for number, part in enumerate(parts or (), 1):
            if not _PART.fullmatch(part) or (parts or ()).count(part) > 1:
                raise ValueError(f"needs 32 to 64 hex digits of its own in entry {number}; fix it")
        return parts

    @field_validator("sha256")
    @classmethod
    def _lower_case(cls, digest: str | None) -> str | None:
        return digest and digest.lower()

    @field_validator("regex")
    @classmethod
    def _compiles(cls, regex: str | None) -> str | None:
        # Answers are stripped, so the line break that ends a ''' string could never match.
        regex = regex and regex.strip("\n")
        try:
            re.compile(regex or "")
        except (re.error, OverflowError, RecursionError) as error:
            at = (getattr(error, "pos", None) or 0) + 1
            raise ValueError(f"is no regular expression; correct it at character {at}") from None
        return regex

    @field_validator("kakuro")
    @classmethod
    def _is_a_grid(cls, grid: str | None) -> str | None:
        if grid is None:
            return None
        Kakuro.parse(grid)
        return tidy_grid(grid)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _KINDS) != 1:
            raise ValueError(f"needs exactly one of {', '.join(_KINDS)}")
        if (self.sha256 is None) != (self.salt is None):
            raise ValueError("needs sha256 and salt together")
        if self.parts and self.flag != self.parts[-1]:
            raise ValueError("needs the last of its parts as its flag")
        return self

    def floor_of(self, answer: str) -> int | None:
        """The floor that this part opens, whatever its case, its spaces or a 0x before it."""
        part = "".join(answer.lower().split()).removeprefix("0x")
        return self.parts.index(part) + 1 if self.parts and part in self.parts else None


def salted_hash(salt: str, flag: str) -> str:
    return hashlib.sha256((salt + flag).encode(errors="surrogatepass")).hexdigest()


@lru_cache(maxsize=1024)
def _fingerprint(key: str) -> str:
    # Revisions are published with the logs. A slow hash makes guesses at a weak key costly.
    return hashlib.pbkdf2_hmac("sha256", key.encode(), b"nxrev key revision", 50_000, 6).hex()
