"""What a report or an export may give away, and what stands in for seeds and addresses."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from nxrev_core.api_keys import is_openrouter
from nxrev_core.records.attempt import LARGEST_PUBLIC_SEED, Attempt
from nxrev_core.rules.conditions import condition_of
from nxrev_core.storage.folder import AttemptFolder
from nxrev_core.storage.store import DamagedFileError
from nxrev_core.storage.sweeps import Sweep, read_sweeps
from nxrev_tasks.families.registry import FAMILY_NAMES

Record = TypeVar("Record", bound=BaseModel)
Warn = Callable[[str], None]

_NUMBER = re.compile("[0-9]+")
_GENERATED_ID = re.compile(f"(?:{'|'.join(FAMILY_NAMES)})-([0-9]{{1,20}})(?![0-9])")
_SEED_IN_A_NAME = re.compile(r"(?<!T[0-9]{6})-[0-9]{5,}")  # but not the end of an attempt's id


@dataclass(frozen=True)
class Disclosure:
    transcripts: bool = True
    flags: bool = False
    seeds: bool = False

    def for_warnings(self, warn: Warn) -> Warn:
        """A warning may name a folder whose record cannot be read, so seeds go by their shape."""
        return warn if self.seeds else lambda line: warn(_SEED_IN_A_NAME.sub("-*", line))


class HiddenSeeds:
    """Stands a name in for each seed, so that attempts on one instance can still be paired."""

    def __init__(self, seeds: Iterable[int]) -> None:
        """`seeds` are in the order of their first use, which says nothing about their values."""
        self._names = {str(seed): f"hidden{n}" for n, seed in enumerate(dict.fromkeys(seeds), 1)}

    def __contains__(self, seed: int) -> bool:
        return str(seed) in self._names

    def in_text(self, text: str) -> str:
        if not self._names:
            return text
        return _NUMBER.sub(lambda found: self._names.get(found[0], found[0]), text)

    def in_path(self, path: str) -> str:
        """With `*` for a seed, so that a shell still finds the folder."""
        return _NUMBER.sub(lambda found: "*" if found[0] in self._names else found[0], path)

    def in_record(self, record: Record) -> Record:
        if not self._names:
            return record
        return record.model_validate(self._in_strings(record.model_dump()))

    def _in_strings(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.in_text(key): self._in_strings(each) for key, each in value.items()}
        if isinstance(value, tuple):
            return tuple(map(self._in_strings, value))
        return self.in_text(value) if isinstance(value, str) else value

    def in_attempt(self, attempt: Attempt) -> Attempt:
        """Its names. The prompt and `origin` stay, and whatever shows them must ask here."""
        if not self._names:
            return attempt
        names = self._in_strings(attempt.task.model_dump(include={"id", "title", "suite"}))
        task = attempt.task.model_copy(update=names)
        return attempt.model_copy(update={"task": task, "sweep": self._in_strings(attempt.sweep)})

    def in_sweep(self, sweep: Sweep) -> Sweep:
        """Its names. The tasks' folders stay, since their keys say what must be masked."""
        names = sweep.model_dump(include={"name", "tasks", "suites", "suite_of"})
        folders = {self.in_text(task): path for task, path in sweep.folders.items()}
        return sweep.model_copy(update=self._in_strings(names) | {"folders": folders})


def without_addresses(attempts: Sequence[Attempt]) -> list[Attempt]:
    """A server that the user gave no name gets a number, since its address is a lab's own."""
    names: dict[str, str] = {}

    def renamed(attempt: Attempt) -> Attempt:
        if attempt.model.server_name or is_openrouter(attempt.model.base_url):
            return attempt
        name = names.setdefault(condition_of(attempt).server, f"unnamed {len(names) + 1}")
        condition = attempt.condition and attempt.condition.model_copy(update={"server": name})
        model = attempt.model.model_copy(update={"server_name": name})
        return attempt.model_copy(update={"model": model, "condition": condition})

    return list(map(renamed, attempts))


def secret_seeds(
    attempts: Iterable[Attempt], sweeps: Sequence[Sweep], names: Iterable[str] = ()
) -> list[int]:
    """Those of the attempts and the sweeps, and of any task's id that stands in `names`."""
    seeds = [each.task.origin.seed for each in attempts if each.task.origin]
    seeds += [sweep.seed for sweep in sweeps]
    for name in (*names, *(task for sweep in sweeps for task in sweep.tasks)):
        seeds += map(int, _GENERATED_ID.findall(name))
    return [seed for seed in seeds if seed > LARGEST_PUBLIC_SEED]


def secret_seeds_at(paths: Sequence[Path]) -> list[int]:
    """For the folders of attempts and sweeps, in any run folders, and other harnesses' logs."""
    attempts = []
    for path in paths:
        with suppress(DamagedFileError):
            attempts.append(AttemptFolder(path).attempt())
    run_folders = sorted({folder for path in paths for folder in path.absolute().parents[1:3]})
    sweeps = [sweep for folder in run_folders for sweep in read_sweeps(folder, lambda _: None)]
    return secret_seeds(sorted(attempts, key=lambda each: each.id), sweeps, map(str, paths))
