"""Follow the schedule: start attempts, take in their folders, and stop when going on is futile."""

import asyncio
import errno
import os
import re
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from nxrev_core.errors import ConditionChangedError, KeyRefusedError
from nxrev_core.records.attempt import Attempt, Cause, Outcome
from nxrev_core.records.setup import Setup
from nxrev_core.rules.meter import cut_by_cap
from nxrev_core.storage.folder import AttemptFolder
from nxrev_core.storage.store import DamagedFileError
from nxrev_core.storage.sweeps import Cell, Entry
from nxrev_runner.attempt.ending import AttemptState
from nxrev_runner.attempt.execution import Observer, Plan, StoredResult
from nxrev_runner.errors import describe
from nxrev_runner.interrupt import POLL_SECONDS, Interrupt, InterruptedSetupError
from nxrev_runner.sweep.planning.spending import spent_on
from nxrev_runner.sweep.scheduling.executor import Executor, NowhereToRunError
from nxrev_runner.sweep.scheduling.schedule import Schedule

MIN_FREE_BYTES = 8 << 20
_DISK_FULL = re.compile(f"{os.strerror(errno.ENOSPC)}|{os.strerror(errno.EDQUOT)}")
CAP_SPENT = "its cost cap is spent"


def cell_name(plan: Plan) -> str:
    scripted = " (scripted)" if plan.model.scripted else ""
    return f"{plan.setup.name}{scripted} on task {plan.prepared.task.id}, repeat {plan.repeat}"


class Driver:
    def __init__(
        self,
        executor: Executor,
        plans: Mapping[Cell, Plan],
        jobs: int,
        dollars_left: float | None,
        runs: Path,
        observer: Observer,
        *,
        sliced: bool,
    ) -> None:
        """`sliced` is for an executor whose attempts share no proxy, and so no cap."""
        self.entries: list[Entry] = []
        self.stopped: str | None = None  # why no further attempt starts
        self.changes: list[str] = []  # how a condition differs from the earlier attempts'
        self._executor = executor
        self._plans = plans
        self._schedule = Schedule(plans, jobs)
        self._dollars_left = dollars_left
        self._sliced = sliced
        self._slices: dict[Cell, float] = {}
        self._runs = runs
        self._observer = observer
        self._abort = Interrupt()

    async def run(self, interrupt: Interrupt) -> None:
        self._stop_if_spent()
        async with asyncio.TaskGroup() as attempts:
            while self._schedule.running or not (self.stopped or self._schedule.done):
                if interrupt.signal:
                    self._abort.signal = interrupt.signal
                    self._stop(f"it got {interrupt.signal.name}")
                elif self._schedule.free_slots() and self._disk_is_full():
                    self._stop(f"the disk of {self._runs} is full; make room")
                may_start = not self.stopped and self._has_a_slice()
                if may_start and (cell := self._schedule.start_next(time.monotonic())):
                    attempts.create_task(self._try(cell, self._plan_with_slice(cell)))
                await asyncio.sleep(POLL_SECONDS)

    def _stop_if_spent(self) -> None:
        """The proxy cuts the running attempts; a reply already paid for may still pass."""
        if self._dollars_left is not None and self._dollars_left <= 0:
            self._stop(CAP_SPENT)

    def _disk_is_full(self) -> bool:
        try:
            return shutil.disk_usage(self._runs).free < MIN_FREE_BYTES
        except OSError:
            return False  # the attempt will say what is wrong with the folder

    def _has_a_slice(self) -> bool:
        """Whether running jobs leave enough of the cap. A tiny slice would end in a fault."""
        if self._dollars_left is None or not self._slices:
            return True
        free = self._dollars_left - sum(self._slices.values())
        return free >= self._dollars_left / (10 * self._schedule.jobs)

    def _plan_with_slice(self, cell: Cell) -> Plan:
        if self._sliced and self._dollars_left is not None:
            free = max(0, self._dollars_left - sum(self._slices.values()))
            self._slices[cell] = free / (self._schedule.free_slots() + 1)
        return replace(self._plans[cell], cost_slice=self._slices.get(cell))

    async def _try(self, cell: Cell, plan: Plan) -> None:
        name, say = cell_name(plan), self._observer.say
        watcher = _Watcher(name, say, lambda: self._slow_down(cell))
        scored = outage = False
        try:
            result = await self._executor.run(plan, self._abort, watcher)
        except InterruptedSetupError:
            pass
        except ConditionChangedError as error:
            self.changes.append(str(error))
            self._stop(str(error))
        except NowhereToRunError as error:
            self._stop(str(error))
        except Exception as error:
            problem = describe(error)
            say(f"{name} could not start: {problem}")
            if isinstance(error, KeyRefusedError) or _DISK_FULL.search(problem):
                self._stop_at_once(problem)
        else:
            self._observer.finished(result)
            scored = await self._record_outcome(plan.setup, result)
            outage = result.cause is Cause.PROVIDER
        self._slices.pop(cell, None)
        if scored:
            self._schedule.scored(cell, rate_limited=bool(watcher.rate_limited))
        else:
            wait = self._schedule.faulted(cell, time.monotonic(), outage=outage)
            if not self.stopped and not self._schedule.is_given_up(cell):
                say(f"{name}: " + (f"again in {wait} s" if wait else "given up for this run"))

    async def _record_outcome(self, setup: Setup, result: StoredResult) -> bool:
        """Whether the cell has a score now. Only what is on disk counts."""
        folder, message = AttemptFolder(result.path), result.message or ""
        try:
            entry = Entry(folder, folder.attempt(), folder.latest_result())
            cost = await asyncio.to_thread(spent_on, [entry])
        except DamagedFileError as error:
            self._stop_at_once(message or str(error))
            return False
        self.entries.append(entry)
        if (group := entry.barred) and self._schedule.give_up(group):
            name = setup.name
            self._observer.say(
                f"task {group.task} does not fit in the context of {name}, so it is skipped there"
                if group.task
                else f"{name} cannot be used now, so its other cells are skipped"
            )
        if self._dollars_left is not None:
            self._dollars_left = round(self._dollars_left - cost, 12)
            self._stop_if_spent()
        if cut_by_cap(result):
            if not self._sliced:  # the rest of the cap went to attempts that are still running
                self._stop(CAP_SPENT)
        elif result.cause is Cause.ACCOUNT:
            self._stop_at_once(f"the account was refused ({message})")
        elif result.cause is Cause.HARNESS and _DISK_FULL.search(message):
            self._stop_at_once(f"a disk is full ({message}); make room")
        return result.outcome is not Outcome.FAULT

    def _slow_down(self, cell: Cell) -> None:
        if self._schedule.rate_limited(cell.model, time.monotonic()):
            model, left = self._plans[cell].model.name, self._schedule.parallelism(cell.model)
            self._observer.say(f"{model} is rate-limited; running {left} of its attempts at a time")

    def _stop(self, why: str) -> None:
        self.stopped = self.stopped or why

    def _stop_at_once(self, why: str) -> None:
        self._stop(why)
        self._abort.raise_for("the sweep")


class _Watcher(Observer):
    def __init__(self, name: str, say: Callable[[str], None], slow_down: Callable[[], None]):
        self._name, self._say, self._slow_down = name, say, slow_down
        self.rate_limited = 0

    def say(self, line: str) -> None:
        self._say(line)

    def started(self, attempt: Attempt) -> None:
        self._say(f"attempt {attempt.id}: {self._name}")

    def watch(self, state: AttemptState) -> None:
        if state.proxy.rate_limited > self.rate_limited:
            self.rate_limited = state.proxy.rate_limited
            self._slow_down()
