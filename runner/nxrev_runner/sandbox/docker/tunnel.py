"""Many connections, both ways, over the standard streams of one `docker exec`.

It carries the runner to a service's control socket, and the proxy to a server on the host's
loopback. Published ports could do neither on every engine, and would give the grader a network.
The same text runs at both ends, so it uses the standard library only.
"""

import asyncio
import json
import os
import signal
import struct
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import count

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Dial = Callable[[], Awaitable[Streams]]

CONTROL = "control"
READY = b"ready\n"
_OPEN, _DATA, _CLOSE = range(3)
_HEADER = struct.Struct("!BQI")  # kind, connection, length


class Tunnel:
    def __init__(self, line: Streams, targets: Mapping[str, Dial], *, inner: bool) -> None:
        """The other end can reach `targets`, by name, and nothing else."""
        self._input, self._output = line
        self._targets = targets
        self._numbers = count(inner, 2)
        self._inboxes: dict[int, asyncio.Queue[bytes]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._over = False

    def carry(
        self, target: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        """For `start_server`: join an accepted connection to one of the other end's targets."""
        if self._over:
            writer.close()
            return

        async def accepted() -> Streams:
            return reader, writer

        number = next(self._numbers)
        self._send(_OPEN, number, target.encode())
        self._start(number, accepted)

    async def serve(self) -> None:
        """Until the line closes. Every connection then ends too."""
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while True:
                    kind, number, length = _HEADER.unpack(
                        await self._input.readexactly(_HEADER.size)
                    )
                    data = await self._input.readexactly(length)
                    if kind == _OPEN:
                        self._start(number, self._targets[data.decode()])
                    elif inbox := self._inboxes.get(number):
                        inbox.put_nowait(data)  # empty for _CLOSE
        finally:
            self._over = True
            for inbox in self._inboxes.values():
                inbox.put_nowait(b"")

    def _send(self, kind: int, number: int, data: bytes = b"") -> None:
        if not (self._over or self._output.is_closing()):
            self._output.write(_HEADER.pack(kind, number, len(data)) + data)

    def _start(self, number: int, dial: Dial) -> None:
        self._inboxes[number] = asyncio.Queue()
        task = asyncio.create_task(self._join(number, dial))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _join(self, number: int, dial: Dial) -> None:
        with suppress(OSError):
            reader, writer = await dial()
            sending = asyncio.create_task(self._pass_out(number, reader))
            try:
                while data := await self._inboxes[number].get():
                    writer.write(data)
                    await writer.drain()
            finally:
                sending.cancel()
                writer.close()
        del self._inboxes[number]
        self._send(_CLOSE, number)

    async def _pass_out(self, number: int, reader: asyncio.StreamReader) -> None:
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                self._send(_DATA, number, data)
                await self._output.drain()
        self._inboxes[number].put_nowait(b"")


async def _inner_end(control_socket: str, loopback: dict[str, tuple[str, int]]) -> None:
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
    pipe = await loop.connect_write_pipe(asyncio.streams.FlowControlMixin, sys.stdout)
    writer = asyncio.StreamWriter(*pipe, None, loop)
    dial = partial(asyncio.open_unix_connection, control_socket)
    tunnel = Tunnel((reader, writer), {CONTROL: dial}, inner=True)
    for name, address in loopback.items():
        try:
            await asyncio.start_server(partial(tunnel.carry, name), *address)
        except OSError:
            sys.exit(f"Docker gives it no {address[0]} port {address[1]}; try localhost in the URL")
    while not reader.at_eof():
        with suppress(OSError):
            (await dial())[1].close()
            break
        await asyncio.sleep(0.01)
    writer.write(READY)
    await tunnel.serve()
    os.kill(1, signal.SIGTERM)  # the runner is gone, so the service forgets its secrets


if __name__ == "__main__":
    asyncio.run(_inner_end(sys.argv[1], json.loads(sys.argv[2])))
