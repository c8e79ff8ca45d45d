"""What a report or an export may give away, and what stands in for seeds and addresses."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from nxrev_core.api_keys import is_openrouter
from nxrev_core.records.attempt import LARGEST_PUBLIC_SEED, Attempt
from nxrev_core.rules.conditions import condition_of
from nxrev_core.storage.sweeps import Sweep
from nxrev_tasks.families.registry import FAMILY_NAMES

_NUMBER = re.compile("[0-9]+")
_GENERATED_ID = re.compile(f"(?:{'|'.join(FAMILY_NAMES)})-([0-9]{{1,20}})(?![0-9])")


@dataclass(frozen=True)
class Disclosure:
    transcripts: bool = True
    flags: bool = False
    seeds: bool = False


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

    def in_attempt(self, attempt: Attempt) -> Attempt:
        """Its names. The prompt and `origin` stay, and whatever shows them must ask here."""
        if not self._names:
            return attempt
        names = {"id": self.in_text(attempt.task.id), "title": self.in_text(attempt.task.title)}
        sweep = attempt.sweep and self.in_text(attempt.sweep)
        task = attempt.task.model_copy(update=names)
        return attempt.model_copy(update={"task": task, "sweep": sweep})

    def in_sweep(self, sweep: Sweep) -> Sweep:
        names = {
            "name": self.in_text(sweep.name),
            "tasks": tuple(map(self.in_text, sweep.tasks)),
            "suite_of": {self.in_text(task): name for task, name in sweep.suite_of.items()},
            "folders": {self.in_text(task): path for task, path in sweep.folders.items()},
        }
        return sweep.model_copy(update=names)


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


def secret_seeds_of_folder(attempt_folder: PurePath) -> list[int]:
    """For an attempt whose record was not read: its task's folder is named for the task."""
    return secret_seeds_in(attempt_folder.parent.name)


def secret_seeds_in(task_id: str) -> list[int]:
    seeds = map(int, _GENERATED_ID.findall(task_id))
    return [seed for seed in seeds if seed > LARGEST_PUBLIC_SEED]
