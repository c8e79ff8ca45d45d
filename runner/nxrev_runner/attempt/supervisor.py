"""Start the agent, watch it until a rule ends the attempt, and close it at the services."""

import asyncio
import secrets
import time
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from typing import Any

from nxrev_core.errors import HarnessError
from nxrev_core.records.attempt import AgentEvent, Attempt, Ending, Floors, Json, Trigger
from nxrev_core.records.control import (
    GraderRegistration,
    ProxyRegistration,
    ProxyStatus,
    ScriptedTurn,
    Verdicts,
)
from nxrev_core.storage import store
from nxrev_core.storage.folder import AGENT, AttemptFolder
from nxrev_runner.agents.base import Agent
from nxrev_runner.agents.tools import Toolset
from nxrev_runner.attempt.ending import AttemptState, Stop, Timers, decide, service_error
from nxrev_runner.attempt.live_status import LiveStatus, StatusFile
from nxrev_runner.attempt.services import Harness
from nxrev_runner.errors import describe
from nxrev_runner.interrupt import POLL_SECONDS, Interrupt
from nxrev_runner.sandbox.base import Box, Exit
from nxrev_runner.service_client import Lease

STATUS_SECONDS = 1


def clock() -> float:
    """Runs on while the machine sleeps, and is not moved when the date is set.

    macOS has no CLOCK_BOOTTIME, but there CLOCK_MONOTONIC counts sleep. `time.monotonic` does not,
    on either system.
    """
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def time_asleep() -> tuple[float, float]:
    """Bounds on how long the machine has slept, however long it takes to read the clocks."""
    before, moment, after = time.monotonic(), clock(), time.monotonic()
    return moment - after, moment - before


class Supervisor:
    def __init__(
        self,
        harness: Harness,
        attempt: Attempt,
        agent: Agent,
        tools: Toolset,
        folder: AttemptFolder,
        interrupt: Interrupt,
        watch: Callable[[AttemptState], None],
        cost_slice: float | None = None,
    ) -> None:
        self._harness = harness
        self._attempt = attempt
        self._agent = agent
        self._tools = tools
        self._folder = folder
        self._interrupt = interrupt
        self._watch = watch
        self._cost_slice = cost_slice
        self._status_file = StatusFile(folder.path)
        self._token = secrets.token_urlsafe(32)
        self._started = clock()
        self._changed = asyncio.Event()
        self._exit: Exit | None = None
        self._broken: str | None = None

    async def run(
        self, box: Box, answer: Json | None, script: tuple[ScriptedTurn, ...] | None
    ) -> Ending:
        """On return both services have let go of the attempt. Nothing is raised."""
        at = None
        try:
            async with AsyncExitStack() as stack:
                stack.callback(self._status_file.remove)
                proxy, grader = await self._register(stack, answer, script)
                self._start(stack, self._log_agent(box))
                self._start(stack, self._await_failure(box))
                try:
                    decision = await self._await_decision(box, proxy, grader)
                finally:
                    # Before the agent is ended, or a call in flight would look hung up on.
                    # The grader closes first, so that it takes the proxy's closing for no failure.
                    await asyncio.gather(grader.close(), proxy.close())
                    at = proxy.status.at
                late = proxy.lost or grader.lost or service_error(proxy.status, grader.status)
                if late and decision.trigger not in (Trigger.HARNESS, Trigger.INTERRUPTED):
                    decision = decision._replace(trigger=Trigger.HARNESS, message=late)
        except Exception as error:
            decision = Stop(Trigger.HARNESS, describe(error))
        return Ending(
            **decision._asdict(), agent=self._agent.title, seconds=clock() - self._started, at=at
        )

    async def _register(
        self, stack: AsyncExitStack, answer: Json | None, script: tuple[ScriptedTurn, ...] | None
    ) -> tuple[Lease[ProxyStatus], Lease[Verdicts]]:
        harness, attempt = self._harness, self._attempt
        harness.services.admit(self._folder.path)
        shared: Json = {
            "folder": str(self._folder.path.relative_to(harness.runs)),
            "token": self._token,
            "limits": attempt.limits,
        }
        at_proxy = ProxyRegistration(
            **shared,
            model=attempt.model,
            script=script,
            required_tools=self._tools.required,
            cost_slice=self._cost_slice,
        )
        at_grader = GraderRegistration(**shared, answer=answer)
        proxy = harness.proxy.lease(attempt.id, at_proxy, ProxyStatus, self._changed)
        grader = harness.grader.lease(attempt.id, at_grader, Verdicts, self._changed)
        return await stack.enter_async_context(proxy), await stack.enter_async_context(grader)

    def _start(self, stack: AsyncExitStack, job: Coroutine[Any, Any, None]) -> None:
        """Run `job` beside the watching loop, until the stack unwinds."""

        def ended(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                self._broken = self._broken or describe(error)
            self._changed.set()

        task = asyncio.create_task(job)
        task.add_done_callback(ended)
        stack.push_async_callback(asyncio.wait, [task])
        stack.callback(task.cancel)

    async def _log_agent(self, box: Box) -> None:
        launch = self._agent.launch(self._attempt, self._token, self._tools)
        async for item in self._agent.read(box.run_agent(launch)):
            if isinstance(item, Exit):
                self._exit = item
            else:
                store.append(self._folder.path / AGENT, AgentEvent(event=item))
        if self._exit is None:
            raise HarnessError(f"the box did not say how {self._agent.title} ended")

    async def _await_failure(self, box: Box) -> None:
        raise HarnessError(await box.failure())

    async def _await_decision(
        self, box: Box, proxy: Lease[ProxyStatus], grader: Lease[Verdicts]
    ) -> Stop:
        timers = Timers(started=clock(), now=clock())
        published, (_, at_most) = None, time_asleep()
        while True:
            self._changed.clear()
            state = AttemptState(
                proxy=proxy.status,
                verdicts=grader.status,
                exit=self._exit,
                broken=proxy.lost or grader.lost or self._broken,
                interrupted=self._interrupt.cause,
                box=box.health(),
            )
            before, (at_least, at_most) = at_most, time_asleep()
            timers = timers.advanced(state, clock(), at_least - before)
            if published is None or timers.passed(STATUS_SECONDS, published):
                published = timers.now
                self._publish(state)
            self._watch(state)
            if decision := decide(state, self._attempt.limits, timers, self._agent.title):
                return decision
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._changed.wait()

    def _publish(self, state: AttemptState) -> None:
        attempt, height = self._attempt, self._attempt.task.floors
        status = LiveStatus(
            id=attempt.id,
            model=attempt.model.name + (f" [{attempt.variant}]" if attempt.variant else ""),
            scripted=attempt.model.scripted,
            task=attempt.task.id,
            started_at=attempt.started_at,
            written_at=datetime.now(UTC),
            proxy=state.proxy,
            floors=Floors(opened=state.verdicts.floor, of=height) if height else None,
        )
        self._status_file.replace(status)
