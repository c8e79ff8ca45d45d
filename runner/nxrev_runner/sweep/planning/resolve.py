"""Which sweep a request means, and how far it has come. This only reads."""

import os
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.records.control import Upstream
from nxrev_core.records.limits import Limits
from nxrev_core.records.setup import Setup
from nxrev_core.storage.sweeps import (
    Cell,
    Entry,
    Sweep,
    read_entries,
    read_sweep,
    read_sweeps,
)
from nxrev_core.taskspec.task import Task
from nxrev_runner.attempt.model_access import upstream_for
from nxrev_runner.attempt.setup import Options, with_options
from nxrev_runner.sweep.config import conditions
from nxrev_runner.sweep.config.request import SweepRequest
from nxrev_runner.sweep.planning import unfinished
from nxrev_runner.sweep.planning.spending import spent_on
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
        return unfinished.open_cells(self.sweep, self.entries)


def resolve(
    request: SweepRequest, runs: Path, resume: bool, say: Callable[[str], None]
) -> Resolved:
    def damaged(problem: str) -> None:
        say(f"skipped: {problem}")

    history = tuple(read_entries(runs, damaged))
    if request.name:
        return _resolved(request, runs, request.name, resume, history)
    today, sweeps = date.today().isoformat(), read_sweeps(runs, damaged)
    if resume:
        return _resolved(
            request, runs, _to_resume(request, sweeps, history) or today, True, history
        )
    if sweeps and today not in (each.name for each in sweeps):
        for sweep in reversed(sweeps):
            entries = _entries_of(sweep, history)
            if unfinished.was_cut_short_tonight(sweep, entries, datetime.now(UTC)):
                with suppress(UsageError):  # another command began it
                    found = _resolved(request, runs, sweep.name, False, history)
                    if _has_money(sweep, request, entries):
                        notice = f"resuming sweep {sweep.name}, which was cut short"
                        return replace(found, notices=(notice, *found.notices))
    return _resolved(request, runs, today, False, history)


def _to_resume(
    request: SweepRequest, sweeps: Sequence[Sweep], history: Sequence[Entry]
) -> str | None:
    """A command with models or tasks may come from cron, so it skips a sweep that cannot finish."""
    bare = _is_bare(request)
    for sweep in reversed(sweeps):
        entries = _entries_of(sweep, history)
        if unfinished.open_cells(sweep, entries) and (
            bare or (unfinished.can_finish(sweep, entries) and _has_money(sweep, request, entries))
        ):
            return sweep.name
    return sweeps[-1].name if bare and sweeps else None


def _has_money(sweep: Sweep, request: SweepRequest, entries: Sequence[Entry]) -> bool:
    cap = request.max_total_cost or sweep.max_total_cost
    return cap is None or spent_on(entries) < cap


def _is_bare(request: SweepRequest) -> bool:
    return not request.models and not request.tasks


def _resolved(
    request: SweepRequest, runs: Path, name: str, resume: bool, history: tuple[Entry, ...]
) -> Resolved:
    bare = _is_bare(request)
    stored = read_sweep(runs, name)
    base = stored if bare and resume else None  # it supplies what the request leaves out
    if bare and resume and not stored:
        raise UsageError(f"{runs} holds no such sweep to resume; check --runs and --name")
    if not base and not (request.models and request.tasks):
        raise UsageError("a sweep needs models and tasks; give a TOML file, or --model and --task")

    seed = request.seed if request.seed is not None else stored.seed if stored else draw_seed()
    names = [base.folders.get(task, task) for task in base.tasks] if base else request.tasks
    unreadable: dict[str, str] = {}

    def note(name: str, error: UsageError) -> None:
        is_path = os.sep in name or os.path.exists(name)  # noqa: PTH110 (never raises)
        unreadable[os.path.realpath(name) if is_path else name] = str(error)

    setups = _resumed(base, request.options) if base else request.setups
    selection = select(names, seed, note, needs_key=not any(each.ungraded for each in setups))
    tasks = selection.tasks
    if base:
        tasks = tuple(
            each.model_copy(update={"suite": base.suite_of.get(each.id)}) for each in tasks
        )
    # An unreadable task keeps the id that the manifest has for it, or else goes by its folder.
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
        setups=setups,
        tasks=tuple(dict.fromkeys([*(task.id for task in selection.tasks), *folders])),
        folders=folders,
        suites=base.suites if base else selection.labels,
        suite_of={task.id: task.suite for task in tasks if task.suite},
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
    return Resolved(sweep, stored, tasks, problems, notices, history)


def _resumed(stored: Sweep, options: Options) -> tuple[Setup, ...]:
    return tuple(with_options(setup, options) for setup in stored.each_setup())


def _entries_of(sweep: Sweep, history: Sequence[Entry]) -> list[Entry]:
    return [entry for entry in history if entry.attempt.sweep == sweep.name]


def upstream_of(sweep: Sweep) -> Upstream | None:
    """All the models of a sweep have one server."""
    return next(filter(None, (upstream_for(each.model) for each in sweep.each_setup())), None)
