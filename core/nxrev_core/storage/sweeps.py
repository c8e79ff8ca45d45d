"""A sweep as it is stored: a manifest of its conditions. Its state is its attempts' folders."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from nxrev_core.records.attempt import Attempt, Cause, ModelSettings, Outcome, Result, Stored
from nxrev_core.records.limits import Limits
from nxrev_core.records.setup import Setup
from nxrev_core.storage import store
from nxrev_core.storage.folder import AttemptFolder, find_attempts
from nxrev_core.taskspec.answer import salted_hash

SWEEPS = "_sweeps"
MANIFEST = "sweep.json"


class CellGroup(NamedTuple):
    """Cells that one fault can show to be futile."""

    model: str
    variant: str | None
    task: str | None = None  # None: every task


class Cell(NamedTuple):
    model: str  # its label or else its id, in lower case, since a server may respell an id
    task: str
    repeat: int
    variant: str | None = None  # in lower case too

    @classmethod
    def of(cls, who: Setup | Attempt, task: str, repeat: int) -> "Cell":
        return cls(who.model.name.casefold(), task, repeat, who.variant and who.variant.casefold())

    @property
    def groups(self) -> tuple[CellGroup, CellGroup]:
        """The cells of its model and variant: all of them, and those on its task."""
        return CellGroup(self.model, self.variant), CellGroup(self.model, self.variant, self.task)

    def belongs_to(self, setup: Setup) -> bool:
        return self == Cell.of(setup, self.task, self.repeat)


class Sweep(Stored):
    name: str
    started_at: datetime
    seed: int
    seed_salt: str | None = None  # kept secret with the seed, until both are published
    repeats: int
    models: tuple[ModelSettings, ...]
    tasks: tuple[str, ...]
    folders: dict[str, str] = Field(default={})  # where the tasks are that are not built in
    suites: dict[str, str] = Field(default={})  # name -> label, such as "maru6 (5 of 6)"
    suite_of: dict[str, str] = Field(default={})  # for the tasks from a folder of tasks
    limits: Limits
    setups: tuple[Setup, ...] = ()  # each model under each variant; read it with `each_setup`
    max_total_cost: float | None = None  # the last that was given; a resume may change it
    versions: dict[str, str] = Field(default={})
    unusable: tuple[str, ...] = ()  # models and tasks that could not run, and may be corrected

    def each_setup(self) -> tuple[Setup, ...]:
        """A manifest from before there were variants has only models and limits."""
        return self.setups or tuple(Setup(model=each, limits=self.limits) for each in self.models)

    @property
    def seed_hash(self) -> str | None:
        """Safe to publish beforehand. It binds the sweep to its seed, and so to its drawn tasks."""
        return self.seed_salt and salted_hash(self.seed_salt, f":{self.seed}")

    def cells(self) -> list[Cell]:
        """Interleaved, so that a sweep that is cut short has served all models alike."""
        setups = self.each_setup()
        return [
            Cell.of(setup, task, repeat)
            for repeat in range(1, self.repeats + 1)
            for task in self.tasks
            for setup in setups
        ]


@dataclass(frozen=True)
class Entry:
    """A finished attempt, with its latest verdict."""

    folder: AttemptFolder
    attempt: Attempt
    result: Result

    @property
    def cell(self) -> Cell:
        return Cell.of(self.attempt, self.attempt.task.id, self.attempt.repeat)

    @property
    def barred(self) -> CellGroup | None:
        """The cells that would meet its fault too."""
        if not self.result.model_barred:
            return None
        every_task, its_task = self.cell.groups
        # The first request did not fit in the context. That of another task may be smaller.
        too_large = self.result.cause is Cause.HARNESS and not self.result.calls.counted
        return its_task if too_large else every_task


def write_sweep(runs: Path, sweep: Sweep) -> None:
    folder = runs / SWEEPS / sweep.name
    folder.mkdir(parents=True, exist_ok=True)
    store.write_atomically(folder / MANIFEST, store.encode(sweep, indent=2, checksum=True))


def read_sweep(runs: Path, name: str) -> Sweep | None:
    path = runs / SWEEPS / name / MANIFEST
    return store.read_json(path, Sweep.model_validate) if path.exists() else None


def read_sweeps(runs: Path, damaged: Callable[[str], None]) -> list[Sweep]:
    """Oldest first."""
    sweeps = []
    for path in runs.glob(f"{SWEEPS}/*/{MANIFEST}"):
        try:
            sweeps.append(store.read_json(path, Sweep.model_validate))
        except store.DamagedFileError as error:
            damaged(str(error))
    return sorted(sweeps, key=lambda sweep: sweep.started_at)


def read_entries(runs: Path, damaged: Callable[[str], None]) -> Iterator[Entry]:
    """Every finished attempt, in a sweep or not."""
    for folder in find_attempts(runs):
        try:
            if folder.finished:
                yield Entry(folder, folder.attempt(), folder.latest_result())
        except store.DamagedFileError as error:
            damaged(str(error))


def scores(entries: Iterable[Entry]) -> dict[Cell, Entry]:
    """The earliest scored attempt of each cell, among the entries of one sweep."""
    scored: dict[Cell, Entry] = {}
    for entry in sorted(entries, key=lambda each: (each.attempt.started_at, each.attempt.id)):
        if entry.result.outcome is not Outcome.FAULT:
            scored.setdefault(entry.cell, entry)
    return scored
