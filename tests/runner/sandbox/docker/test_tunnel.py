import asyncio
import random
import socket
from functools import partial

from nxrev_runner.sandbox.docker.tunnel import Tunnel


async def echo(reader, writer):
    while data := await reader.read(5000):
        writer.write(data)
        await writer.drain()
    writer.close()


def test_connections_stay_whole_and_apart_and_end_with_the_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    async def round_trip(target, data):
        reader, writer = await asyncio.open_unix_connection(target)
        writer.write(data)
        try:
            return await reader.readexactly(len(data))
        finally:
            writer.close()

    async def scenario():
        lines = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
        targets = {name: partial(asyncio.open_unix_connection, name) for name in ("echo", "down")}
        ends = [Tunnel(line, targets, inner=bool(side)) for side, line in enumerate(lines)]
        serving = [asyncio.create_task(end.serve()) for end in ends]
        servers = [await asyncio.start_unix_server(echo, "echo")]
        for name, end, target in (("in", 0, "echo"), ("out", 1, "echo"), ("bad", 0, "down")):
            servers.append(await asyncio.start_unix_server(partial(ends[end].carry, target), name))

        sent = [random.Random(seed).randbytes(40_000 * seed) for seed in range(1, 13)]
        trips = (round_trip(("in", "out")[n % 2], data) for n, data in enumerate(sent))
        assert await asyncio.gather(*trips) == sent
        refused, lease = [await asyncio.open_unix_connection(name) for name in ("bad", "in")]
        assert await refused[0].read() == b""
        lease[1].write(b"held")
        assert await lease[0].readexactly(4) == b"held"
        lines[1][1].close()
        assert await lease[0].read() == b""
        await asyncio.gather(*serving)
        for each in (*servers, refused[1], lease[1], lines[0][1]):
            each.close()

    asyncio.run(asyncio.wait_for(scenario(), 60))
