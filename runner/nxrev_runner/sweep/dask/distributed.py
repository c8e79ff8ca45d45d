"""Run a sweep's attempts on a Dask cluster. The caller needs no sandbox and no API key."""

import asyncio
import hashlib
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from nxrev_core.errors import HarnessError, UsageError
from nxrev_core.records.attempt import ModelSettings
from nxrev_core.storage.folder import ATTEMPT, AttemptFolder
from nxrev_core.storage.store import DamagedFileError
from nxrev_core.text import one_line
from nxrev_runner.attempt.execution import Observer, Plan, StoredResult, new_folder
from nxrev_runner.attempt.live_status import StatusFile
from nxrev_runner.errors import describe
from nxrev_runner.interrupt import Interrupt, InterruptedSetupError, run_on_own_loop
from nxrev_runner.sweep.dask import on_worker
from nxrev_runner.sweep.dask.cluster import Cluster, WorkerLostError, connect
from nxrev_runner.sweep.dask.mirror import Mirror, attempt_in
from nxrev_runner.sweep.scheduling.executor import Executor, NowhereToRunError
from nxrev_tasks.library import Prepared

# Longer than the lease, so that a worker that is given up for its silence has stopped spending.
ANSWER_SECONDS = 2 * on_worker.LEASE_SECONDS
SET_UP_SECONDS = 1800  # a new worker downloads the agent, or builds its images
JOIN_SECONDS = 15  # for a worker to appear, when there is none
TAKE_SECONDS = 15  # for a worker to start a job; it may be paused for memory, or serve another
LOOK_SECONDS = 0.25


class _NotStartedError(Exception):
    pass


class DaskExecutor:
    """One attempt at a time on each worker: a cluster's size is its count of processes."""

    def __init__(
        self, cluster: Cluster, runs: Path, backend_name: str, say: Callable[[str], None]
    ) -> None:
        self._cluster, self._runs, self._say = cluster, runs, say
        self._caller = on_worker.SweepClient(secrets.token_hex(8), backend_name)
        self._versions: dict[str, str] = {}
        self._admitted: set[str] = set()
        self._refused: set[str] = set()
        self._busy: set[str] = set()
        self._passed_over: dict[str, float] = {}  # when each last failed to start a job
        self.capacity = 0

    async def start(self) -> None:
        workers = await self._usable_workers()
        admitting = (self._admit(worker) for worker in workers)
        for error in await asyncio.gather(*admitting, return_exceptions=True):
            if isinstance(error, WorkerLostError):
                self._say(str(error))
            elif error:
                raise error
        self.capacity = max(1, len(self._admitted))

    async def close(self) -> None:
        leaving = (self._ask(each, on_worker.leave, self._caller) for each in self._admitted)
        with suppress(TimeoutError):  # the lease would run out anyway
            await asyncio.wait_for(asyncio.gather(*leaving, return_exceptions=True), 3)

    async def versions(self) -> dict[str, str]:
        return self._versions

    async def check_model(self, model: ModelSettings) -> ModelSettings:
        if model.scripted:
            return model
        while True:
            try:
                async with self._worker(Interrupt()) as worker:
                    checked: ModelSettings = await self._cluster.ask(
                        worker, SET_UP_SECONDS, on_worker.check_model, self._caller, model
                    )
                    return checked
            except HarnessError as error:
                if worker in await self._usable_workers():
                    raise UsageError(f"{error}; run `nxrev doctor` there") from None

    async def run(self, plan: Plan, interrupt: Interrupt, observer: Observer) -> StoredResult:
        while True:
            with suppress(_NotStartedError):
                return await self._run(plan, interrupt, observer)

    async def _run(self, plan: Plan, interrupt: Interrupt, observer: Observer) -> StoredResult:
        key = f"nxrev-{secrets.token_hex(8)}"
        async with self._worker(interrupt) as worker:
            handout = await asyncio.to_thread(_read_handout, plan.prepared)
            async with interrupt.cancelling():
                await self._cluster.ask(
                    worker, SET_UP_SECONDS, on_worker.accept, self._caller, key, plan, handout
                )
            task = self._cluster.client.submit(
                on_worker.run_job, self._caller.id, key, key=key, workers=[worker]
            )
            try:
                result = await self._follow(worker, task, plan, interrupt, observer)
                await self._discard(worker, result.path)
            finally:
                task.release()  # which also stops an attempt that is still running
        observer.finished(result)
        return result

    async def _follow(
        self, worker: str, task: Any, plan: Plan, interrupt: Interrupt, observer: Observer
    ) -> StoredResult:
        mirror: Mirror | None = None
        deadline: float | None = time.monotonic() + TAKE_SECONDS
        with ExitStack() as held:
            try:
                while True:
                    progress = await self._progress(worker, task, mirror, interrupt)
                    if progress.copy and not mirror:
                        attempt = attempt_in(progress.copy, plan)
                        mirror = Mirror(held.enter_context(new_folder(self._runs, attempt)))
                        status_file = StatusFile(mirror.folder.path)
                        held.callback(status_file.remove)
                        observer.started(attempt)
                    if progress.copy and mirror:
                        await asyncio.to_thread(mirror.extend, progress.copy)
                        if progress.status:
                            status_file.replace(progress.status)
                        if progress.state:
                            observer.watch(progress.state)
                    if progress.done:
                        break
                    if not mirror and deadline and time.monotonic() > deadline:
                        await self._move_unless_started(worker, task.key)
                        deadline = None
                failure = progress.error or HarnessError("the attempt's end was not recorded")
                cut = type(failure)(one_line(f"{failure} (on worker {worker})", 1000))
            except (HarnessError, UsageError) as error:
                cut = error
            except OSError as error:
                cut = UsageError(f"cannot write to {self._runs}: {error.strerror}; free some room")
            if mirror is None:
                raise InterruptedSetupError if interrupt.signal else cut
            result = await asyncio.to_thread(mirror.close, str(cut), plan.cost_slice)
            return StoredResult(**dict(result), path=mirror.folder.path)

    async def _move_unless_started(self, worker: str, key: str) -> None:
        if await self._ask(worker, on_worker.withdraw, self._caller, key):
            self._passed_over[worker] = time.monotonic()
            self._say(
                f"worker {worker} started no job in {TAKE_SECONDS} s (it is paused for memory, or "
                "busy with another client); the job goes to the next idle worker"
            )
            raise _NotStartedError

    async def _progress(
        self, worker: str, task: Any, mirror: Mirror | None, interrupt: Interrupt
    ) -> on_worker.JobProgress:
        sizes, stop = mirror.sizes if mirror else {}, interrupt.signal is not None
        progress: on_worker.JobProgress | None = await self._ask(
            worker, on_worker.progress, self._caller, task.key, sizes, stop
        )
        if progress is None:
            raise WorkerLostError(f"worker {worker} was restarted, or lost touch with the sweep")
        if task.status in ("error", "cancelled") and not progress.done:
            raise HarnessError(
                f"the scheduler dropped the job for worker {worker}; see that it has nxrev too"
            )
        return progress

    async def _discard(self, worker: str, path: Path) -> None:
        with suppress(HarnessError):
            await self._ask(worker, on_worker.discard, path.relative_to(self._runs))

    async def _ask(self, worker: str, function: Callable[..., Any], *arguments: object) -> Any:
        return await self._cluster.ask(worker, ANSWER_SECONDS, function, *arguments)

    @asynccontextmanager
    async def _worker(self, interrupt: Interrupt) -> AsyncIterator[str]:
        """An idle one. A worker that joined late and does not fit is named and left out."""
        worker = None
        try:
            async with interrupt.cancelling():
                while worker is None:
                    idle = [each for each in await self._usable_workers() if each not in self._busy]
                    if not idle:
                        await asyncio.sleep(LOOK_SECONDS)
                        continue
                    self._busy.add(worker := min(idle, key=lambda e: self._passed_over.get(e, 0)))
                    try:
                        await self._admit(worker)
                    except (UsageError, HarnessError) as error:
                        self._say(f"left out: {error}")
                        self._refused.add(worker)
                        self._busy.remove(worker)
                        worker = None
            yield worker
        except WorkerLostError:
            self._admitted.discard(worker or "")  # another process may take over its address
            raise
        finally:
            self._busy.discard(worker or "")

    async def _usable_workers(self) -> list[str]:
        deadline = time.monotonic() + JOIN_SECONDS
        try:
            while not (found := sorted(set(await self._cluster.workers()) - self._refused)):
                if time.monotonic() > deadline:
                    raise NowhereToRunError(
                        "the scheduler has no usable worker; start `dask worker`"
                    )
                await asyncio.sleep(LOOK_SECONDS)
        except WorkerLostError as error:
            raise NowhereToRunError(f"{error}; start it, and run the same command again") from None
        return found

    async def _admit(self, worker: str) -> None:
        if worker in self._admitted:
            return
        ours = version("nxrev")
        try:
            # A function of the standard library, which any worker can run.
            theirs = await self._ask(worker, version, "nxrev")
        except ImportError:
            theirs = None
        if theirs != ours:
            has = f"nxrev {one_line(str(theirs), 40)}" if theirs else "no nxrev"
            raise UsageError(f"worker {worker} has {has}; install nxrev {ours} there")
        found = await self._cluster.ask(worker, SET_UP_SECONDS, on_worker.versions, self._caller)
        self._versions = self._versions or found
        for part in sorted(found | self._versions):
            if found.get(part) != self._versions.get(part):
                difference = f"{part} {found.get(part)}, and another {self._versions.get(part)}"
                raise UsageError(
                    one_line(f"worker {worker} has {difference}; make them alike", 500)
                )
        self._admitted.add(worker)


def _read_handout(prepared: Prepared) -> dict[str, bytes]:
    try:
        handout = {name: path.read_bytes() for name, path in prepared.files.items()}
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}; restore it") from None
    for name, data in handout.items():
        if hashlib.sha256(data).hexdigest() != prepared.hashes[name]:
            raise UsageError(f"{prepared.files[name]} changed during the sweep; restore it")
    return handout


@asynccontextmanager
async def open_dask_executor(
    address: str, runs: Path, backend_name: str, say: Callable[[str], None]
) -> AsyncIterator[Executor]:
    async with connect(address) as cluster:
        executor = DaskExecutor(cluster, runs, backend_name, say)
        try:
            try:
                await executor.start()
            except HarnessError as error:
                raise UsageError(f"{describe(error)}; run `nxrev doctor` there") from None
            yield executor
        finally:
            await executor.close()


def fetch_orphans(address: str, runs: Path, say: Callable[[str], None]) -> None:
    """Finish the copies that a dead caller began, where a worker still has the original."""

    async def fetch() -> None:
        async with connect(address) as cluster:
            for folder in orphans:
                with suppress(DamagedFileError, HarnessError, OSError), folder.lock() as free:
                    if free and not folder.finished and await _complete(cluster, runs, folder):
                        result = folder.result()
                        say(f"fetched attempt {result.id} from its worker: {result.outcome}")

    folders = (AttemptFolder(path.parent) for path in runs.glob(f"*/*/*/{ATTEMPT}"))
    if orphans := [folder for folder in folders if not folder.finished]:
        run_on_own_loop(fetch)


async def _complete(cluster: Cluster, runs: Path, folder: AttemptFolder) -> bool:
    place, mirror = folder.path.relative_to(runs), Mirror(folder)
    for worker in await cluster.workers():
        with suppress(HarnessError, ImportError):
            ask = partial(cluster.ask, worker, ANSWER_SECONDS)
            if copy := await ask(on_worker.recover, place, mirror.sizes):
                mirror.extend(copy)
                folder.close()
                await ask(on_worker.discard, place)
                break
    return folder.finished
