"""Which sweep a request means, and how far it has come. This only reads."""

import os
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.records.limits import Limits
from nxrev_core.records.setup import Setup
from nxrev_core.storage.sweeps import (
    Cell,
    Entry,
    Sweep,
    read_entries,
    read_sweep,
    read_sweeps,
    scores,
)
from nxrev_core.taskspec.task import Task
from nxrev_runner.attempt.setup import Options, with_options
from nxrev_runner.sweep.config import conditions
from nxrev_runner.sweep.config.request import SweepRequest
from nxrev_tasks.library import CATALOGUE, draw_seed
from nxrev_tasks.suites import select

MAX_CELLS = 100_000


@dataclass(frozen=True)
class Resolved:
    sweep: Sweep
    stored: Sweep | None  # its manifest, if it has begun
    tasks: tuple[Task, ...]  # those that can be read
    problems: tuple[str, ...]  # why the others cannot
    notices: tuple[str, ...]
    history: tuple[Entry, ...]  # the whole run folder

    @property
    def entries(self) -> list[Entry]:
        return _entries_of(self.sweep, self.history)

    @property
    def unscored(self) -> list[Cell]:
        return _unscored(self.sweep, self.history)


def resolve(
    request: SweepRequest, runs: Path, resume: bool, say: Callable[[str], None]
) -> Resolved:
    def damaged(problem: str) -> None:
        say(f"skipped: {problem}")

    history = tuple(read_entries(runs, damaged))
    bare = not request.models and not request.tasks
    name = request.name or date.today().isoformat()
    if resume and not request.name:
        sweeps = read_sweeps(runs, damaged)
        candidates = [each for each in sweeps if _unscored(each, history)]
        candidates = candidates or (sweeps if bare else [])
        name = candidates[-1].name if candidates else name
    stored = read_sweep(runs, name)
    base = stored if bare and resume else None  # it supplies what the request leaves out
    if bare and resume and not stored:
        raise UsageError(f"{runs} holds no such sweep to resume; check --runs and --name")
    if not base and not (request.models and request.tasks):
        raise UsageError("a sweep needs models and tasks; give a TOML file, or --model and --task")

    seed = request.seed if request.seed is not None else stored.seed if stored else draw_seed()
    names = [base.folders.get(task, task) for task in base.tasks] if base else request.tasks
    readable, unreadable = _sorted_out(names, seed)
    selection = select(readable, seed)
    # A folder that has broken since keeps its id. Otherwise its name has to stand for one.
    ids = {folder: task for task, folder in stored.folders.items()} if stored else {}
    folders = {ids.get(name, name): name for name in unreadable}
    folders |= {
        task.id: str(task.folder.resolve())
        for task in selection.tasks
        if task.folder and task.folder.parent != CATALOGUE
    }
    cap, notices = request.max_total_cost, request.notices + selection.notices
    if cap is None and stored and (cap := stored.max_total_cost):
        notices += (
            f"sweep {name} keeps its cost cap of ${cap:,.10g}; --max-total-cost changes it",
        )
    sweep = Sweep(
        name=name,
        started_at=stored.started_at if stored else datetime.now(UTC),
        seed=seed,
        seed_salt=stored.seed_salt if stored else secrets.token_hex(16),
        repeats=request.repeats or (base.repeats if base else 1),
        models=base.models if base else request.models,
        setups=_resumed(base, request.options) if base else request.setups,
        tasks=tuple(dict.fromkeys([*(task.id for task in selection.tasks), *folders])),
        folders=folders,
        suites=base.suites if base else selection.labels,
        limits=request.limits(base.limits if base else Limits()),
        max_total_cost=cap,
    )
    if len(sweep.setups) * len(sweep.tasks) * sweep.repeats > MAX_CELLS:
        raise UsageError(f"a sweep has at most {MAX_CELLS:,} cells; split it")
    if not selection.tasks:
        raise UsageError([*unreadable.values(), *selection.notices][0])
    if stored:
        conditions.refuse(name, conditions.in_manifest(stored, sweep))
    problems = tuple(unreadable.values())
    return Resolved(sweep, stored, selection.tasks, problems, notices, history)


def _sorted_out(names: Sequence[str], seed: int) -> tuple[list[str], dict[str, str]]:
    """The names that can be read, and for each other one, why not."""
    readable, unreadable = [], {}
    for name in names:
        try:
            select([name], seed)
            readable.append(name)
        except UsageError as error:
            is_path = os.sep in name or os.path.exists(name)  # noqa: PTH110 (never raises)
            unreadable[os.path.realpath(name) if is_path else name] = str(error)
    return readable, unreadable


def _resumed(stored: Sweep, options: Options) -> tuple[Setup, ...]:
    return tuple(with_options(setup, options) for setup in stored.each_setup())


def _entries_of(sweep: Sweep, history: Sequence[Entry]) -> list[Entry]:
    return [entry for entry in history if entry.attempt.sweep == sweep.name]


def _unscored(sweep: Sweep, history: Sequence[Entry]) -> list[Cell]:
    scored = scores(_entries_of(sweep, history))
    return [cell for cell in sweep.cells() if cell not in scored]
