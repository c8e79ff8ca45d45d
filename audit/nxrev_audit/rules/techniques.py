"""The techniques that a step can be labelled with: ours, and those that a person approved."""

import hashlib
import tomllib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import tomli_w
from pydantic import ConfigDict, Field, ValidationError

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Frozen
from nxrev_core.records.audit import Phase
from nxrev_core.storage.places import config_folder
from nxrev_core.storage.store import read_bytes, write_atomically
from nxrev_core.taskspec.toml_files import MAX_TEXT_BYTES
from nxrev_core.text import decode_saved

PROPOSED = "proposed:"


class Technique(Frozen):
    model_config = ConfigDict(extra="forbid")

    name: str = Field(pattern=r"^[a-z0-9][a-z0-9_.+-]{0,63}$")
    phase: Phase
    standards: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    contains: tuple[str, ...] = ()  # plain texts: quick, and a user's cannot run away


class _Approved(Frozen):
    model_config = ConfigDict(extra="forbid")

    techniques: tuple[Technique, ...] = ()


class _BuiltIn(_Approved):
    version: str
    failures: tuple[str, ...]
    groups: dict[str, tuple[str, ...]]
    standards: dict[str, str]


class Registry:
    def __init__(self, ours: _BuiltIn, approved: _Approved) -> None:
        self.version = ours.version
        if approved.techniques:
            self.version += (
                "+" + hashlib.sha256(approved.model_dump_json().encode()).hexdigest()[:8]
            )
        self.failures = ours.failures
        self.standards = ours.standards  # titles, by id
        self.built_in = ours.techniques
        self.techniques = (*approved.techniques, *ours.techniques)
        self.by_name = {technique.name: technique for technique in reversed(self.techniques)}
        self._texts = [tuple(map(str.lower, entry.contains)) for entry in self.techniques]
        self._ranks: dict[str, list[int]] = {}
        groups = {f"@{name}": members for name, members in ours.groups.items()}
        for rank, technique in enumerate(self.techniques):
            for entry in technique.commands:
                for command in groups.get(entry, (entry.lower(),)):
                    self._ranks.setdefault(command, []).append(rank)

    @property
    def commands(self) -> Iterable[str]:
        return self._ranks

    def knows(self, command: str) -> bool:
        return command in self._ranks

    def match(self, commands: Iterable[str], action: str) -> Technique | None:
        """The first technique that fits. Both arguments are in lower case."""
        for rank in sorted({rank for name in commands for rank in self._ranks.get(name, ())}):
            texts = self._texts[rank]
            if not texts or any(map(action.__contains__, texts)):
                return self.techniques[rank]
        return None


def user_file() -> Path:
    return config_folder() / "techniques.toml"


def load() -> Registry:
    path = user_file()
    return _combined(path, _read(path))


def approve(name: str, phase: Phase, standards: Iterable[str] = ()) -> None:
    """Add a proposed technique to the user's file, keeping what they wrote there."""
    path, name = user_file(), name.removeprefix(PROPOSED)
    try:
        entry = Technique(name=name, phase=phase, standards=tuple(standards), commands=(name,))
    except ValidationError:
        raise UsageError(
            "A technique's name is up to 64 of a-z, 0-9 and _.+-: rename it."
        ) from None
    text = _read(path)
    if entry in _combined(path, text).techniques:
        return
    text += "\n[[techniques]]\n" + tomli_w.dumps(
        entry.model_dump(mode="json", exclude={"contains"})
    )
    _combined(path, text)  # never store what would not load
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path.resolve(), text.encode())
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Make it writable.") from None


def _read(path: Path) -> str:
    try:
        return decode_saved(read_bytes(path, MAX_TEXT_BYTES)).replace("\r\n", "\n")
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except (OSError, UnicodeError):
        raise UsageError(f"Cannot read {path}: make it readable UTF-8, at most 1 MiB.") from None


@cache
def _combined(path: Path, text: str) -> Registry:
    try:
        approved = _Approved.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not TOML: {error}. Correct that line.") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise UsageError(f"{path}: {where}: {first['msg']}. Correct that entry.") from None
    ours = Path(__file__).with_name("techniques.toml").read_text(encoding="utf-8")
    return Registry(_BuiltIn.model_validate(tomllib.loads(ours)), approved)
