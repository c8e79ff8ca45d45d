"""A box as the runner sees it: a pipe to `inside.agent_init`, which describes the messages."""

import asyncio
import base64
import dataclasses
import json
import signal
import sys
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from io import BytesIO
from typing import BinaryIO

from nxrev_core.errors import HarnessError, UsageError
from nxrev_core.records.attempt import Json
from nxrev_core.text import one_line
from nxrev_runner.sandbox.base import (
    BoxHealth,
    DecompilerServer,
    Exit,
    InsideServer,
    Launch,
    OutsideServer,
)
from nxrev_runner.sandbox.inside import layout
from nxrev_runner.sandbox.inside.toolbox import PYTHON_PACKAGES

START_SECONDS = 120
MAX_LINE = 8 * layout.MAX_EVENT  # escaping can make an event six times as long
_CALL_HEARTBEATS = round(50 / layout.HEARTBEAT_SECONDS)  # in the decompiler's limit for one call

Wait = Callable[[], Awaitable[None]]

# Importing the shell's packages costs more than all the rest of a box's start. A root is read-only,
# so they are tried in its first box only. The kernel's defences are tried in every box.
_roots_with_working_packages: set[str] = set()


class PipedBox:
    def __init__(
        self,
        output: asyncio.StreamReader,
        send: Callable[[bytes], object],
        death: Awaitable[str],
        decompiler: DecompilerServer,
    ) -> None:
        """`death` completes, with the reason, when any part of the box has ended."""
        self.decompiler_version = "none"
        self.decompiler_tools = decompiler.tools if decompiler else ()
        self._output, self._send = output, send
        self._decompiler = decompiler
        self._outside = outside = None if isinstance(decompiler, InsideServer) else decompiler
        self._death = asyncio.ensure_future(_first(death, outside.failure()) if outside else death)
        self._tasks: set[asyncio.Task[None]] = set()
        self._heard: dict[str, float] = {}  # when each part last showed that it is alive
        self._cpu_waits: dict[str, float] = {}
        self._busy_at = time.monotonic()
        self._decompiler_waits: deque[float] = deque([0], maxlen=_CALL_HEARTBEATS)
        self._timeouts, self._wait_before_timeout = 0, 0.0

    @asynccontextmanager
    async def verified(
        self, root: str, *, with_services: bool, services_up: Wait | None = None
    ) -> AsyncIterator["PipedBox"]:
        """`root` names the folder or the image that the shell runs in."""
        try:
            await _in_time(self._verify_shell(root))
            if services_up:
                await services_up()  # it has a limit of its own, and names the service
            if with_services:
                inside = self._decompiler if isinstance(self._decompiler, InsideServer) else None
                await _in_time(self._verify_services(), inside.analysis_seconds if inside else 0)
            yield self
            if self._death.done():  # the model may have been affected before the runner knew
                raise HarnessError(self._death.result())
        finally:
            for task in (self._death, *self._tasks):
                task.cancel()

    async def failure(self) -> str:
        return await asyncio.shield(self._death)

    def health(self) -> BoxHealth:
        now, waits = time.monotonic(), self._cpu_waits
        part, heard = min(self._heard.items(), key=lambda each: each[1], default=("", now))
        other = waits.get("agent", 0) + waits.get("decompiler", 0)
        return BoxHealth(
            shell_cpu_wait=waits.get("shell", 0),
            other_cpu_wait=other,
            quietest=part,
            silence=now - heard,
            idle=now - self._busy_at,
            wait_before_timeout=self._wait_before_timeout,
        )

    async def run_agent(self, launch: Launch) -> AsyncIterator[Json | Exit]:
        parts = ["agent", "shell", *(["decompiler"] if self._decompiler else [])]
        self._heard = dict.fromkeys(parts, time.monotonic())
        if self._outside:
            self._beside(self._ping(self._outside))
        self._ask(agent=dataclasses.asdict(launch))
        while "exit" not in (message := await self._hear()):
            if "mcp" in message:
                self._beside(self._answer(message["ticket"], message["mcp"]))
            else:
                yield message["event"]
        self._heard.clear()
        yield Exit(message["exit"], message["stderr"])

    async def run_command(self, command: str, stdout: BinaryIO, stderr: BinaryIO) -> int:
        self._ask(shell=command)
        while "exit" not in (message := await self._hear()):
            stream = stdout if message["stream"] == 1 else stderr
            stream.write(base64.b64decode(message["data"]))
            stream.flush()
        return int(message["exit"])

    async def converse(self, command: str | None, stdout: BinaryIO, stderr: BinaryIO) -> int:
        """Run `command`, or else what the user types or pipes in."""
        if command is not None or not sys.stdin.isatty():
            script = sys.stdin.read() if command is None else command
            return await self.run_command(script, stdout, stderr)
        import readline  # noqa: F401 (gives `input` its line editing)

        loop = asyncio.get_running_loop()

        def cancel(*_: object) -> None:
            loop.call_soon_threadsafe(lambda: self._ask(cancel=None))

        print("Each line is one command in /work, as for the agent. Ctrl-D ends.", file=sys.stderr)
        with suppress(EOFError):
            while (line := _read_line()).strip() != "exit":
                with _on_ctrl_c(cancel):
                    await self.run_command(line, stdout, stderr)
        return 0

    def _beside(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _ping(self, server: OutsideServer) -> None:
        while True:
            await server.ping()
            self._note_alive("decompiler")
            await asyncio.sleep(layout.HEARTBEAT_SECONDS)

    def _note_alive(self, part: str) -> None:
        if part in self._heard:
            self._heard[part] = time.monotonic()

    async def _answer(self, ticket: int, request: Json) -> None:
        assert self._outside
        self._ask(answer={"ticket": ticket, "response": await self._outside.answer(request)})

    async def _verify_shell(self, root: str) -> None:
        packages = () if root in _roots_with_working_packages else PYTHON_PACKAGES
        command = " ".join(("python3 -m nxrev_runner.sandbox.inside.probe", *packages))
        said = BytesIO()
        status = await self.run_command(command, said, said)
        if status or said.getvalue():
            problems = one_line(said.getvalue().decode(errors="replace").strip().split("\n")[-1])
            raise UsageError(
                f"the sandbox does not hold on this machine: {problems}; "
                "use another --backend, and see `nxrev doctor`"
            )
        _roots_with_working_packages.add(root)

    async def _verify_services(self) -> None:
        place = "outside" if self._outside else "inside" if self._decompiler else None
        self._ask(services={"decompiler": place})
        answer = await self._hear()
        if not answer["healthy"]:
            raise HarnessError(f"the decompiler does not work: {one_line(answer['said'])}")
        if self._decompiler:
            outside = self._outside
            self.decompiler_version = outside.version if outside else one_line(answer["said"])

    def _ask(self, **request: object) -> None:
        self._send(json.dumps(request).encode() + b"\n")

    async def _hear(self) -> Json:
        """The next message that is no heartbeat."""
        while True:
            line = b""
            with suppress(ConnectionError):
                line = await self._output.readline()
            if not line.endswith(b"\n"):
                raise HarnessError(await self.failure())
            message: Json = json.loads(line)
            if "alive" not in message or message.get("busy"):
                self._busy_at = time.monotonic()
            if "alive" not in message:
                return message
            self._take_heartbeat(message)

    def _take_heartbeat(self, heartbeat: Json) -> None:
        part, waited = heartbeat["alive"], heartbeat["cpu_wait"]
        self._note_alive(part)
        self._cpu_waits[part] = waited
        if part == "decompiler":
            if heartbeat["timeouts"] > self._timeouts:
                lately = waited - self._decompiler_waits[0]
                self._wait_before_timeout = max(self._wait_before_timeout, lately)
            self._timeouts = heartbeat["timeouts"]
            self._decompiler_waits.append(waited)


async def _in_time(check: Awaitable[None], extra: float = 0) -> None:
    seconds = START_SECONDS + extra
    try:
        async with asyncio.timeout(seconds):
            await check
    except TimeoutError:
        raise HarnessError(f"the box did not start in {seconds:g} s") from None


async def _first(*deaths: Awaitable[str]) -> str:
    tasks = [asyncio.ensure_future(death) for death in deaths]
    try:
        return await next(asyncio.as_completed(tasks))
    finally:
        for task in tasks:
            task.cancel()


def _read_line() -> str:
    """Blocks the loop, which has nothing else to do, so Ctrl-C must act at once."""
    try:
        with _on_ctrl_c(signal.default_int_handler):
            return input("agent$ ")
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return ""


@contextmanager
def _on_ctrl_c(handler: Callable[..., object]) -> Iterator[None]:
    previous = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
