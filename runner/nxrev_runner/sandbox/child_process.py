"""Child processes that exit when their input closes, and so never outlive the runner."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from nxrev_core.text import one_line
from nxrev_runner.sandbox.piped_box import MAX_LINE

STOP_SECONDS = 5
_POLL_SECONDS = 0.5

_log = logging.getLogger(__name__)


class Child:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self.process, self.input, self.output = process, process.stdin, process.stdout
        self._said: deque[bytes] = deque(maxlen=4)
        self._listening = asyncio.create_task(self._listen())

    def last_message(self) -> str:
        """The last line of its standard error."""
        said = b"".join(self._said).decode(errors="replace")
        return one_line(said.strip().rpartition("\n")[2])

    async def death(self) -> str:
        """Wait until it has ended, and say why."""
        status = await self._exit()
        await asyncio.wait([self._listening], timeout=_POLL_SECONDS)  # for its last message
        return self.last_message() or f"killed, or ended with status {status}"

    async def stop(self) -> None:
        self.input.close()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(STOP_SECONDS):
                    await self._drain()
        finally:
            if self.process.returncode is None:
                with suppress(ProcessLookupError):
                    self.process.kill()
            self._listening.cancel()
        await self._exit()

    async def _exit(self) -> int:
        """`wait` alone also waits for the pipes, which a child of the child may keep open."""
        while self.process.returncode is None:
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self.process.wait()
        return self.process.returncode

    async def _drain(self) -> None:
        with suppress(RuntimeError):  # someone is still reading
            while await self.output.read(1 << 16):
                pass
        await self.process.wait()

    async def _listen(self) -> None:
        assert self.process.stderr
        while data := await self.process.stderr.read(1 << 14):
            self._said.append(data)
            if _log.isEnabledFor(logging.INFO):
                for line in data.decode(errors="replace").splitlines():
                    _log.info("process %d: %s", self.process.pid, one_line(line, 1000))


@asynccontextmanager
async def child(
    command: Sequence[str], environment: Mapping[str, str], folder: Path | None = None
) -> AsyncIterator[Child]:
    started = Child(
        await asyncio.create_subprocess_exec(
            *command,
            env=environment,
            cwd=folder,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the runner, which ends things in order
            limit=MAX_LINE,
        )
    )
    _log.debug("process %d is %s", started.process.pid, one_line(" ".join(command[:4]), 120))
    try:
        yield started
    finally:
        await started.stop()
