"""One invocation of a sweep: its lock, its checks, and the attempts that are still to run."""

from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from nxrev_core.errors import KeyRefusedError, UsageError
from nxrev_core.records.control import Upstream
from nxrev_core.storage.folder import lock_folder
from nxrev_core.storage.privacy import mark_earlier_attempts
from nxrev_core.storage.sweeps import SWEEPS, Cell, Entry, Sweep, scores, write_sweep
from nxrev_core.text import dollars
from nxrev_runner.agents import choose_agent
from nxrev_runner.attempt.execution import Observer, Plan, StoredResult
from nxrev_runner.attempt.orphans import close_orphans
from nxrev_runner.attempt.prompt import render_prompt
from nxrev_runner.attempt.reference import reference_script
from nxrev_runner.attempt.services import open_harness
from nxrev_runner.attempt.single import runs_directory
from nxrev_runner.decompilers import preflight
from nxrev_runner.interrupt import (
    Interrupt,
    InterruptedSetupError,
    deferring_signals,
    run_on_own_loop,
)
from nxrev_runner.sandbox import choose_backend
from nxrev_runner.sweep.config import conditions
from nxrev_runner.sweep.config.request import SweepRequest
from nxrev_runner.sweep.dask.cluster import require_encryption
from nxrev_runner.sweep.dask.distributed import fetch_orphans, open_dask_executor
from nxrev_runner.sweep.planning.resolve import Resolved, resolve, upstream_of
from nxrev_runner.sweep.planning.spending import spent_on, spent_on_damaged
from nxrev_runner.sweep.scheduling.driver import CAP_SPENT, Driver
from nxrev_runner.sweep.scheduling.executor import Executor
from nxrev_runner.sweep.scheduling.local import LocalExecutor, machine_capacity
from nxrev_tasks.library import prepare


@dataclass(frozen=True)
class SweepLocation:
    runs: Path
    backend: str
    scheduler: str | None = None


@dataclass
class SweepState:
    """A sweep as an invocation leaves it."""

    sweep: Sweep
    entries: list[Entry]
    problems: list[str] = field(default_factory=list)  # why some cells cannot run
    stopped: str | None = None
    interrupted: bool = False


def run_sweep(
    request: SweepRequest, location: SweepLocation, resume: bool, observer: Observer
) -> SweepState:
    with runs_directory(location.runs) as runs, _only_sweep(runs):
        if location.scheduler:
            fetch_orphans(location.scheduler, runs, observer.say)
        for orphan in close_orphans(runs):
            observer.say(f"closed attempt {orphan.id}, whose runner died: {orphan.outcome}")
        resolved = resolve(request, runs, resume, observer.say)
        mark_earlier_attempts(runs, resolved.tasks)
        invocation = _Invocation(request, replace(location, runs=runs), resolved)
        try:
            invocation.run(observer)
        except KeyboardInterrupt:
            invocation.state.interrupted = True
        return invocation.state


@contextmanager
def _only_sweep(runs: Path) -> Iterator[None]:
    with runs_directory(runs / SWEEPS) as folder, lock_folder(folder, follow_link=True) as free:
        if not free:
            raise UsageError(f"another sweep is running in {runs}; wait, or choose another --runs")
        yield


class _Invocation:
    def __init__(self, request: SweepRequest, location: SweepLocation, resolved: Resolved) -> None:
        self._request, self._location, self._resolved = request, location, resolved
        self.state = SweepState(resolved.sweep, resolved.entries, list(resolved.problems))
        self._scored = scores(self.state.entries)
        self._dollars_left: float | None = None

    def run(self, observer: Observer) -> None:
        sweep, unscored = self.state.sweep, self._resolved.unscored
        if cap := sweep.max_total_cost:
            self._dollars_left = round(cap - self._spent(observer.say), 12)
        here = unscored and not self._location.scheduler
        upstream = upstream_of(sweep) if here else None  # before any download
        for notice in self._resolved.notices:
            observer.say(notice)
        plans = self._plans(observer.say)
        conditions.refuse(sweep.name, conditions.in_tasks(self._scored.values(), plans))
        plans = {cell: plans[cell] for cell in unscored if cell in plans}
        plans = conditions.with_earlier_conditions(self._scored.values(), plans)
        stored = self._resolved.stored
        # A spent sweep needs no services, unless it has a new cap, which is stored once they run.
        is_spent = self._dollars_left is not None and self._dollars_left <= 0
        if plans and is_spent and stored and stored.max_total_cost == cap:
            self.state.stopped, plans = CAP_SPENT, {}
        if not plans:
            self._announce(plans, 0, observer)
            return
        opening = self._executor(upstream, observer.say)
        with deferring_signals() as interrupt:
            run_on_own_loop(lambda: self._execute(opening, plans, interrupt, observer))

    def _spent(self, say: Callable[[str], None]) -> float:
        total = spent_on(self.state.entries)
        sweep, runs = self.state.sweep, self._location.runs
        for folder, cost in spent_on_damaged(sweep, runs, self._resolved.history):
            say(
                f"{folder.path} is damaged; the cap counts {dollars(cost)}, all that it still shows"
            )
            total += cost
        return total

    def _plans(self, say: Callable[[str], None]) -> dict[Cell, Plan]:
        sweep, plans = self.state.sweep, {}
        say_once = cache(say)
        for task in self._resolved.tasks:
            try:
                prepared = prepare(task, say)
            except UsageError as error:
                self.state.problems.append(str(error))
                continue
            for setup in sweep.each_setup():
                render_prompt(task, prepared.files, setup)  # a template that fails stops all
                try:
                    preflight.check_task(setup, prepared, say_once)
                    script = reference_script(prepared, setup) if setup.model.scripted else None
                except UsageError as error:
                    self.state.problems.append(str(error))
                    continue
                for repeat in range(1, sweep.repeats + 1):
                    plans[Cell.of(setup, task.id, repeat)] = Plan(
                        setup,
                        prepared,
                        script,
                        sweep.name,
                        repeat,
                        sweep_started_at=sweep.started_at,
                    )
        return plans

    def _executor(
        self, upstream: Upstream | None, say: Callable[[str], None]
    ) -> AbstractAsyncContextManager[Executor]:
        location, sweep = self._location, self.state.sweep
        if location.scheduler:
            if private := [task.id for task in self._resolved.tasks if task.private]:
                require_encryption(location.scheduler, private[0])
            return open_dask_executor(location.scheduler, location.runs, location.backend, say)
        agents = {choose_agent(setup.agent).name for setup in sweep.each_setup()}
        backend = choose_backend(location.backend, say, agents)
        used = {entry.attempt.backend for entry in self._scored.values()}
        if used and backend.name not in used:
            conditions.refuse(sweep.name, [f"the back end was {min(used)}, is now {backend.name}"])
        preflight.install(sweep.each_setup(), say)
        capacity = machine_capacity(sweep.each_setup())
        opening = partial(open_harness, backend, backend.prepare(), location.runs, upstream)
        return aclosing(LocalExecutor(opening, capacity, self._dollars_left, say))

    async def _execute(
        self,
        opening: AbstractAsyncContextManager[Executor],
        plans: dict[Cell, Plan],
        interrupt: Interrupt,
        observer: Observer,
    ) -> None:
        async with AsyncExitStack() as stack:
            try:
                async with interrupt.cancelling():
                    executor = await stack.enter_async_context(opening)
                    versions = await executor.versions()
                    plans = await self._with_working_models(executor, plans)
            except InterruptedSetupError:
                return
            if self._scored and (stored := self._resolved.stored):
                differences = conditions.changed(stored.versions, versions, "the version of ")
                conditions.refuse(stored.name, differences)
            jobs = self._request.jobs or executor.capacity
            self._announce(plans, jobs, observer)
            if plans:
                self._write_manifest(plans, versions)
                runs, left = self._location.runs, self._dollars_left
                sliced = bool(self._location.scheduler)
                driver = Driver(executor, plans, jobs, left, runs, observer, sliced=sliced)
                await driver.run(interrupt)
                self.state.entries += driver.entries
                self.state.stopped = driver.stopped
                conditions.refuse(self.state.sweep.name, driver.changes)

    async def _with_working_models(
        self, executor: Executor, plans: dict[Cell, Plan]
    ) -> dict[Cell, Plan]:
        checked = {}
        for model in dict.fromkeys(plan.model for plan in plans.values()):
            try:
                checked[model] = await executor.check_model(model)
            except KeyRefusedError as error:
                self.state.stopped = str(error)
                return {}
            except UsageError as error:
                self.state.problems.append(str(error))
        differences = conditions.in_models(self._scored.values(), checked.values())
        conditions.refuse(self.state.sweep.name, differences)
        return {cell: plan for cell, plan in plans.items() if plan.model in checked}

    def _announce(self, plans: dict[Cell, Plan], jobs: int, observer: Observer) -> None:
        state, sweep = self.state, self.state.sweep
        problems = list(dict.fromkeys(state.problems))
        if not (plans or state.entries or state.stopped):
            raise UsageError("; also, ".join(problems))
        for problem in problems:
            observer.say(f"left out: {problem}")
        for entry in state.entries:
            observer.kept(StoredResult(**dict(entry.result), path=entry.folder.path))
        todo = f", {len(plans)} to run, {jobs} at a time" if plans else ""
        total, scored = len(sweep.cells()), len(self._scored)
        observer.say(f"sweep {sweep.name}, seed {sweep.seed}: {scored} of {total} scored{todo}")
        if sweep.seed_hash and any(plan.prepared.task.floors for plan in plans.values()):
            observer.say(f"the salted hash of its seed, safe to publish now: {sweep.seed_hash}")

    def _write_manifest(self, plans: dict[Cell, Plan], versions: dict[str, str]) -> None:
        sweep, runs = self.state.sweep, self._location.runs
        working = {name for cell in (*plans, *self._scored) for name in (cell.model, cell.task)}
        names = (*(model.name.casefold() for model in sweep.models), *sweep.tasks)
        unusable = tuple(name for name in names if name not in working)
        sweep = sweep.model_copy(update={"versions": versions, "unusable": unusable})
        try:
            if sweep != self._resolved.stored:
                write_sweep(runs, sweep)
        except OSError as error:
            problem = f"cannot write to {runs}: {error.strerror}"
            raise UsageError(f"{problem}; make room, or choose another --runs") from None
