"""The runner's end of the line to `nxrev_runner.sandbox.inside.agent_init`."""

import asyncio
import base64
import dataclasses
import json
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from io import BytesIO
from typing import BinaryIO

from nxrev_core.errors import HarnessError, UsageError
from nxrev_core.records.attempt import Json
from nxrev_core.text import one_line
from nxrev_runner.sandbox.base import DecompilerServer, Exit, InsideServer, Launch
from nxrev_runner.sandbox.inside import layout

START_SECONDS = 120
MAX_LINE = 8 * layout.MAX_EVENT  # escaping can make an event six times as long

Wait = Callable[[], Awaitable[None]]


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
        self._answering: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def verified(
        self, *, with_services: bool, services_up: Wait | None = None
    ) -> AsyncIterator["PipedBox"]:
        try:
            await _in_time(self._verify_shell())
            if services_up:
                await services_up()  # it has a limit of its own, and names the service
            if with_services:
                await _in_time(self._verify_services())
            yield self
            if self._death.done():  # too late for the runner to see, but maybe not for the model
                raise HarnessError(self._death.result())
        finally:
            for task in (self._death, *self._answering):
                task.cancel()

    async def failure(self) -> str:
        return await asyncio.shield(self._death)

    async def run_agent(self, launch: Launch) -> AsyncIterator[Json | Exit]:
        self._ask(agent=dataclasses.asdict(launch))
        while "exit" not in (message := await self._hear()):
            if "mcp" in message:
                task = asyncio.create_task(self._answer(message["ticket"], message["mcp"]))
                self._answering.add(task)
                task.add_done_callback(self._answering.discard)
            else:
                yield message["event"]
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

    async def _answer(self, ticket: int, request: Json) -> None:
        assert self._outside
        self._ask(answer={"ticket": ticket, "response": await self._outside.answer(request)})

    async def _verify_shell(self) -> None:
        said = BytesIO()
        status = await self.run_command("python3 -m nxrev_runner.sandbox.inside.probe", said, said)
        if status or said.getvalue():
            problems = one_line(said.getvalue().decode(errors="replace").strip().split("\n")[-1])
            raise UsageError(
                f"the sandbox does not hold on this machine: {problems}; "
                "use another --backend, and see `nxrev doctor`"
            )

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
        line = b""
        with suppress(ConnectionError):
            line = await self._output.readline()
        if not line.endswith(b"\n"):
            raise HarnessError(await self.failure())
        message: Json = json.loads(line)
        return message


async def _in_time(check: Awaitable[None]) -> None:
    try:
        async with asyncio.timeout(START_SECONDS):
            await check
    except TimeoutError:
        raise HarnessError(f"the box did not start in {START_SECONDS} s") from None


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
