"""What runs in a Dask worker, on its event loop: one caller's services, and one attempt at a time.

A job is handed over with `accept`, and the Dask task, `run_job`, takes it. A task that Dask runs
a second time finds nothing to take, so only the caller ever decides to spend again.
"""

import asyncio
import shutil
import signal
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from nxrev_core.errors import ConditionChangedError, HarnessError, KeyRefusedError, UsageError
from nxrev_core.records.attempt import Attempt, Cause, ModelSettings
from nxrev_core.records.control import Upstream
from nxrev_core.storage.folder import AttemptFolder
from nxrev_runner.attempt.ending import AttemptState
from nxrev_runner.attempt.execution import Observer, Plan, run_attempt
from nxrev_runner.attempt.live_status import LiveStatus, read_status
from nxrev_runner.attempt.model_access import upstream_for
from nxrev_runner.attempt.services import Harness, open_harness
from nxrev_runner.errors import describe
from nxrev_runner.interrupt import POLL_SECONDS, Interrupt
from nxrev_runner.sandbox import choose_backend
from nxrev_runner.sweep.dask.mirror import Copy, read_copy

# With no word from the caller for this long, its attempt is stopped and its services are closed.
LEASE_SECONDS = 30
REPORT_SECONDS = 1

JobError = UsageError | HarnessError


@dataclass(frozen=True)
class SweepClient:
    """The caller: the `nxrev sweep` that sends jobs."""

    id: str
    backend: str


@dataclass(frozen=True)
class JobProgress:
    done: bool
    copy: Copy | None = None
    state: AttemptState | None = None
    status: LiveStatus | None = None
    error: JobError | None = None


@dataclass
class AcceptedJob(Observer):
    key: str
    plan: Plan
    handout: dict[str, bytes]
    runs: Path
    interrupt: Interrupt = field(default_factory=Interrupt)
    done: asyncio.Event = field(default_factory=asyncio.Event)
    taken: bool = False
    folder: AttemptFolder | None = None
    state: AttemptState | None = None
    error: JobError | None = None

    def started(self, attempt: Attempt) -> None:
        self.folder = AttemptFolder.of(self.runs, attempt)

    def watch(self, state: AttemptState) -> None:
        self.state = state

    def stop(self, reason: signal.Signals) -> None:
        self.interrupt.signal = self.interrupt.signal or reason
        if not self.taken:
            self.taken = True
            self.done.set()


class WorkerSession:
    """What this worker holds for one caller: its services and its current job."""

    def __init__(self, caller: SweepClient, worker: Any) -> None:
        self.caller, self.worker = caller, worker
        self.runs = _runs_of(worker)
        self.last_contact = time.monotonic()
        self.run: AcceptedJob | None = None
        self._in_use = asyncio.Lock()
        self._services = AsyncExitStack()
        self._harness: Harness | None = None
        self._upstream: Upstream | None = None
        self._closer = asyncio.create_task(self._close_when_abandoned())

    @asynccontextmanager
    async def harness(self, model: ModelSettings | None) -> AsyncIterator[Harness]:
        async with self._in_use:
            upstream = (model and upstream_for(model)) or self._upstream
            if upstream != self._upstream:
                await self.close_services()
            if self._harness is None:
                backend = await asyncio.to_thread(choose_backend, self.caller.backend, _say_nothing)
                versions = await asyncio.to_thread(backend.prepare)
                self.runs.mkdir(exist_ok=True)
                opening = open_harness(backend, versions, self.runs, upstream)
                self._harness = await self._services.enter_async_context(opening)
                self._upstream = upstream
            try:
                yield self._harness
            except HarnessError:
                await self.close_services()
                raise

    async def close_services(self) -> None:
        """The next job starts new ones."""
        self._harness = None
        with suppress(Exception):
            await self._services.aclose()

    async def _close_when_abandoned(self) -> None:
        with suppress(asyncio.CancelledError):  # the worker's loop is ending, and waits for us
            while not self._caller_is_gone():
                await asyncio.sleep(POLL_SECONDS)
        del _sessions[self.caller.id]
        if self.run:
            self.run.stop(signal.SIGHUP)
            await self.run.done.wait()
        async with self._in_use:
            await self.close_services()

    def _caller_is_gone(self) -> bool:
        # The scheduler cancels a client's tasks as soon as its connection closes.
        run = self.run
        task = run and not run.done.is_set() and self.worker.state.tasks.get(run.key)
        cancelled = task and task.state == "cancelled"
        closing = self.worker.status.name in ("closing", "closed")
        return bool(cancelled) or closing or time.monotonic() - self.last_contact > LEASE_SECONDS


_sessions: dict[str, WorkerSession] = {}


def _session(caller: SweepClient, worker: Any) -> WorkerSession:
    if caller.id not in _sessions:
        _sessions[caller.id] = WorkerSession(caller, worker)
    _sessions[caller.id].last_contact = time.monotonic()
    return _sessions[caller.id]


def _runs_of(worker: Any) -> Path:
    return Path(worker.local_directory).resolve() / "nxrev"


def _say_nothing(_: str) -> None:
    return None


def _as_job_error(error: Exception) -> JobError:
    """Its line alone, to be returned: Dask logs the arguments of a function that raises."""
    kinds = (
        kind
        for kind in (ConditionChangedError, KeyRefusedError, UsageError)
        if isinstance(error, kind)
    )
    return next(kinds, HarnessError)(describe(error))


# The caller runs these with `Client.run`, which fills in `dask_worker`.


async def versions(caller: SweepClient, dask_worker: Any) -> dict[str, str] | JobError:
    try:
        backend = await asyncio.to_thread(choose_backend, caller.backend, _say_nothing)
        return {"nxrev": version("nxrev"), **await asyncio.to_thread(backend.prepare)}
    except Exception as error:
        return _as_job_error(error)


async def check_model(
    caller: SweepClient, model: ModelSettings, dask_worker: Any
) -> ModelSettings | JobError:
    try:
        async with _session(caller, dask_worker).harness(model) as harness:
            return await harness.check_model(model)
    except Exception as error:
        return _as_job_error(error)


async def accept(
    caller: SweepClient, key: str, plan: Plan, handout: dict[str, bytes], dask_worker: Any
) -> None:
    session = _session(caller, dask_worker)
    if session.run:  # one that the caller has given up for lost
        session.run.stop(signal.SIGHUP)
    session.run = AcceptedJob(key, plan, handout, session.runs)


async def progress(
    caller: SweepClient, key: str, sizes: dict[str, int], stop: bool
) -> JobProgress | None:
    """Renews the lease. None if this worker no longer has the job."""
    session = _sessions.get(caller.id)
    if session is None or (run := session.run) is None or run.key != key:
        return None
    session.last_contact = time.monotonic()
    if stop:
        run.stop(signal.SIGINT)
    with suppress(TimeoutError):
        await asyncio.wait_for(run.done.wait(), REPORT_SECONDS)
    done = run.done.is_set()
    copy = await asyncio.to_thread(read_copy, run.folder, sizes) if run.folder else None
    status = read_status(run.folder.path) if run.folder else None
    return JobProgress(done, copy, run.state, status, run.error)


async def withdraw(caller: SweepClient, key: str) -> bool:
    """Take a job back, unless it has started. Nothing can start it afterwards."""
    run = session.run if (session := _sessions.get(caller.id)) else None
    if run is None or run.key != key or run.taken:
        return False
    run.stop(signal.SIGHUP)
    return True


async def recover(place: Path, sizes: dict[str, int], dask_worker: Any) -> Copy | None:
    """The rest of an attempt whose caller died, once it has ended."""
    folder = AttemptFolder(_runs_of(dask_worker) / place)
    while folder.path.is_dir():
        with folder.lock() as free:
            if free:
                return await asyncio.to_thread(read_copy, folder, sizes)
        await asyncio.sleep(POLL_SECONDS)
    return None


async def discard(place: Path, dask_worker: Any) -> None:
    """The caller has stored this attempt."""
    await asyncio.to_thread(shutil.rmtree, _runs_of(dask_worker) / place, ignore_errors=True)


async def leave(caller: SweepClient) -> None:
    if session := _sessions.get(caller.id):
        session.last_contact = float("-inf")


async def run_job(caller_id: str, key: str) -> None:
    """The Dask task. It holds one of the worker's threads for as long as the attempt runs."""
    session = _sessions.get(caller_id)
    if session is None or (run := session.run) is None or run.key != key or run.taken:
        return
    run.taken = True
    try:
        with tempfile.TemporaryDirectory(dir=session.worker.local_directory) as scratch:
            prepared = replace(run.plan.prepared, files=_unpack(run.handout, Path(scratch)))
            plan = replace(run.plan, prepared=prepared)
            async with session.harness(plan.model) as harness:
                result = await run_attempt(harness, plan, run.interrupt, run)
                if result.cause is Cause.HARNESS:  # a service may have died
                    await session.close_services()
    except Exception as error:
        run.error = _as_job_error(error)
    finally:
        run.done.set()


def _unpack(handout: dict[str, bytes], scratch: Path) -> dict[str, Path]:
    files = {name: scratch / str(number) for number, name in enumerate(handout)}
    for name, path in files.items():
        path.write_bytes(handout[name])
    return files
