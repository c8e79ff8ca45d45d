"""Run a sweep's attempts on this machine, over one proxy and one grader."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from pathlib import Path

from nxrev_core.records.attempt import ModelSettings
from nxrev_core.records.setup import Setup
from nxrev_core.rules.meter import spent
from nxrev_core.storage.folder import AttemptFolder
from nxrev_core.storage.store import DamagedFileError
from nxrev_runner.agents import choose_agent
from nxrev_runner.attempt.execution import Observer, Plan, StoredResult, run_attempt
from nxrev_runner.attempt.services import Harness
from nxrev_runner.decompilers.preflight import extra_memory
from nxrev_runner.errors import describe
from nxrev_runner.interrupt import POLL_SECONDS, Interrupt

TOOLS_BYTES = 1 << 30  # an allowance for the decompiler and a solver
_CGROUP = Path("/sys/fs/cgroup")


def machine_capacity(setups: Sequence[Setup]) -> int:
    """How many attempts the idle cores and the memory hold, if all are of the largest kind."""
    agents = [choose_agent(setup.agent) for setup in setups]
    needed = max(agent.memory for agent in agents) + TOOLS_BYTES + extra_memory(setups)
    per_core = 1 if extra_memory(setups) else min(agent.attempts_per_core for agent in agents)
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    idle = round(min(cores, (os.cpu_count() or cores) - os.getloadavg()[0]))
    bounds = [per_core * idle, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // needed]
    # A container's own limits. Without one, these files are missing or say "max".
    with suppress(OSError, ValueError):
        bounds.append(int((_CGROUP / "memory.max").read_text()) // needed)
    with suppress(OSError, ValueError):
        quota, period = map(int, (_CGROUP / "cpu.max").read_text().split())
        bounds.append(per_core * quota // period)
    return max(1, min(bounds))


class LocalExecutor:
    """Starts the services when they are first needed, and again if they die."""

    def __init__(
        self,
        opening: Callable[[], AbstractAsyncContextManager[Harness]],
        capacity: int,
        dollars_left: float | None,
        say: Callable[[str], None],
    ) -> None:
        self.capacity = capacity
        self._opening = opening
        self._dollars_left = dollars_left
        self._say = say
        self._stack = AsyncExitStack()
        self._harness: Harness | None = None
        self._changing = asyncio.Lock()
        self._running = 0

    async def check_model(self, model: ModelSettings) -> ModelSettings:
        return await (await self._living()).check_model(model)

    async def versions(self) -> dict[str, str]:
        return (await self._living()).versions

    async def run(self, plan: Plan, interrupt: Interrupt, observer: Observer) -> StoredResult:
        async with interrupt.cancelling():
            harness = await self._living()
        self._running += 1
        try:
            result = await run_attempt(harness, plan, interrupt, observer)
            if self._dollars_left is not None:
                folder = AttemptFolder(result.path)
                with suppress(DamagedFileError):  # the sweep stops when it reads this folder
                    self._dollars_left -= spent(folder.calls(), folder.attempt())
            return result
        finally:
            self._running -= 1

    async def aclose(self) -> None:
        self._harness = None
        try:
            await self._stack.aclose()
        except Exception as error:  # too late to matter to any result
            self._say(f"the services did not stop cleanly: {describe(error)}")

    async def _living(self) -> Harness:
        async with self._changing:
            if old := self._harness:
                if await old.proxy.answers() and await old.grader.answers():
                    return old
                self._say("the proxy or the grader died; starting both again")
                # Their attempts end as faults, and what those spent comes off the new cap.
                while self._running:
                    await asyncio.sleep(POLL_SECONDS)
            await self.aclose()
            harness = await self._stack.enter_async_context(self._opening())
            if self._dollars_left is not None:
                await harness.set_cost_cap(max(0, self._dollars_left))
            self._harness = harness
            return harness
