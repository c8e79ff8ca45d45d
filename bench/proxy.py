"""The proxy's CPU time, delay and memory, beside the LiteLLM proxy and a bare aiohttp relay."""

import argparse
import asyncio
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import aiohttp

from helpers.proxy_rig import CHAT, KEY, MODEL, bearer, client, running_proxy, serving
from helpers.side_by_side import machine, note, peer_python, print_heading, print_row

LITELLM = "litellm[proxy]==1.108.22"
OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_TELEMETRY_DISABLED": "True",
    "LITELLM_MODE": "PRODUCTION",  # or it reads a .env
    "HF_HUB_OFFLINE": "1",
}
STREAMS, MANY_STREAMS = 32, 256
CHUNKS, LITELLM_CHUNKS = 1000, 100
PAUSE = 0.005
PACES = {"back to back": 0.0, "5 ms apart": PAUSE}
WAVES = 6
MOST_MB = 150
WORD = re.compile(rb'"w\d')


class Side(NamedTuple):
    pid: int
    session: aiohttp.ClientSession
    tokens: list[str]  # one for each stream

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def megabytes(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6

    async def ask(self, stream: int, body: bytes) -> aiohttp.ClientResponse:
        headers = bearer(self.tokens[stream])
        return await self.session.post(CHAT, data=body, headers=headers, raise_for_status=True)


def request(chunks: int, size: int = 5, pause: float = PAUSE) -> bytes:
    """100 kB in 41 messages."""
    listing = "  401000:\tmov rax, qword ptr [rbp - 0x18]\n" * 56
    messages = [{"role": role, "content": listing} for role in ("user", "assistant") * 20]
    messages.append({"role": "user", "content": json.dumps([chunks, size, pause])})
    return json.dumps({"model": MODEL, "stream": True, "messages": messages}).encode()


async def wave(side: Side, streams: int, chunks: int, pause: float = PAUSE) -> float:
    """The side's CPU seconds for so many streams at once, each of which must arrive whole."""

    async def read(stream: int) -> None:
        async with await side.ask(stream, body) as response:
            answer = await response.read()
        if len(WORD.findall(answer)) != chunks or b"[DONE]" not in answer:
            raise SystemExit(f"a stream lacks chunks; its end: {answer[-300:]!r}")

    body, before = request(chunks, pause=pause), side.cpu_seconds()
    await asyncio.gather(*map(read, range(streams)))
    await asyncio.sleep(0.2)  # for what a side does after its answer
    return side.cpu_seconds() - before


async def microseconds_a_chunk(side: Side, chunks: int, pause: float) -> float:
    """Less the cost of the requests, which would count against the side with fewer chunks."""
    extra = await wave(side, STREAMS, chunks + 1, pause) - await wave(side, STREAMS, 1)
    return extra / (STREAMS * chunks) * 1e6


async def milliseconds_to_first_token(side: Side) -> float:
    body, seen = request(2), b""
    started = time.perf_counter()
    async with await side.ask(0, body) as response:
        while not WORD.search(seen):
            seen += await anext(response.content.iter_any())
        waited = time.perf_counter() - started
        await response.read()
    await asyncio.sleep(0.02)
    return waited * 1000


async def megabytes_with_stopped_readers(side: Side) -> tuple[float, float]:
    """Once all buffers are full, and 3 s later. The model has 1 GB to send on each stream."""

    async def stop_reading(stream: int) -> aiohttp.ClientResponse:
        response = await side.ask(stream, body)
        response.connection.transport.pause_reading()
        return response

    body = request(10**6, size=1000, pause=0)
    held = await asyncio.gather(*map(stop_reading, range(MANY_STREAMS)))
    for _ in range(60):
        before = side.cpu_seconds()
        await asyncio.sleep(1)
        if side.cpu_seconds() - before < 0.05:
            break
    full = side.megabytes()
    await asyncio.sleep(3)
    later = side.megabytes()
    for response in held:
        response.close()
    return full, later


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def litellm_command(folder: Path, port: int, model_port: int) -> list[object]:
    route = {"model": f"openai/{MODEL}", "api_base": f"http://127.0.0.1:{model_port}/v1"}
    config = {
        "model_list": [{"model_name": MODEL, "litellm_params": {**route, "api_key": KEY}}],
        "general_settings": {"master_key": KEY},
    }
    (folder / "litellm.yaml").write_text(json.dumps(config))
    program = peer_python("litellm", LITELLM).with_name("litellm")
    return [program, "--config", folder / "litellm.yaml", "--host", "127.0.0.1", "--port", port]


@asynccontextmanager
async def running_sides(with_litellm: bool, attempts: int) -> AsyncIterator[dict[str, Side]]:
    servers, port = (
        [sys.executable, Path(__file__).parent / "helpers/proxy_servers.py"],
        free_port(),
    )
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context

        async def start(command: list[object], address: Path | int, **environment: str) -> Side:
            pid = await enter(serving(command, address, subprocess.DEVNULL, **environment))
            return Side(pid, await enter(client(address)), [KEY] * MANY_STREAMS)

        sides = {"direct": await start([*servers, "model", port], port)}
        proxy = await enter(running_proxy(port))
        relay = proxy.root / "relay"
        sides["relay"] = await start([*servers, "relay", relay, port], relay)
        if with_litellm:
            its_port = free_port()
            command = litellm_command(proxy.root, its_port, port)
            sides["LiteLLM"] = await start(command, its_port, **OFFLINE)
        tokens = [await enter(proxy.attempt()) for _ in range(attempts)]
        sides["proxy"] = Side(proxy.pid, await enter(client(proxy.root / "agent")), tokens)
        yield sides


def row(what: str, ours: float, against: float, at_most: float | None) -> None:
    verdict = "met" if ours <= (at_most or 0) * against else "**missed**"
    figures = f"{ours:.1f}", f"{against:.1f}", f"{ours / against:.3f}"
    print_row(what, *figures, f"{at_most:g}: {verdict}" if at_most else "")


async def compare_cpu(sides: dict[str, Side], rounds: int, pace: str) -> None:
    chunks = {"proxy": CHUNKS, "relay": CHUNKS, "LiteLLM": LITELLM_CHUNKS}
    costs = [
        {
            name: await microseconds_a_chunk(sides[name], n, PACES[pace])
            for name, n in chunks.items()
            if name in sides
        }
        for _ in range(rounds)
    ]
    note(f"µs for each chunk, by round: {costs}")
    cpu = {name: statistics.median(each[name] for each in costs) for name in costs[0]}
    for name, at_most in {"relay": None, "LiteLLM": 0.1}.items():
        if name in sides:
            row(
                f"µs of CPU for each chunk, {pace}, against {name}",
                cpu["proxy"],
                cpu[name],
                at_most,
            )


async def compare_delay(sides: dict[str, Side], rounds: int) -> None:
    waits = [
        {name: await milliseconds_to_first_token(side) for name, side in sides.items()}
        for _ in range(20 * rounds)
    ]
    added = {name: statistics.median(w[name] - w["direct"] for w in waits) for name in sides}
    note(f"ms added before the first token: {added}")
    if "LiteLLM" in sides:
        row(
            "ms added before the first token, against LiteLLM",
            added["proxy"],
            added["LiteLLM"],
            0.2,
        )


async def compare_memory(sides: dict[str, Side]) -> None:
    proxy, after = sides["proxy"], []
    note(f"MB before the waves: {proxy.megabytes():.1f}")
    for _ in range(WAVES):
        await wave(proxy, MANY_STREAMS, 10, pause=0.1)
        after.append(proxy.megabytes())
    note(f"MB after each wave: {[round(each, 1) for each in after]}")
    row("peak MB at 256 streams, against the limit", proxy.megabytes("VmHWM"), MOST_MB, 1)
    row(f"MB after {WAVES} waves, against after 3", after[-1], after[2], 1.05)
    full, later = await megabytes_with_stopped_readers(proxy)
    row("MB with 256 stopped readers, against 3 s earlier", later, full, 1.01)
    for name in sides.keys() & {"relay", "LiteLLM"}:
        await wave(sides[name], MANY_STREAMS, 10, pause=0.1)
        print_row(f"peak MB of {name}", "", f"{sides[name].megabytes('VmHWM'):.1f}", "", "")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--without-litellm", action="store_true")
    options = parser.parse_args()
    print_heading("Measured", "Proxy", "Against", "Ratio", "Target")
    # An attempt for each stream, and no more: the proxy spends CPU on each one's heartbeat.
    async with running_sides(not options.without_litellm, STREAMS) as sides:
        for side in sides.values():
            await wave(side, STREAMS, 2)
        for pace in PACES:
            await compare_cpu(sides, options.rounds, pace)
        await compare_delay(sides, options.rounds)
    async with running_sides(not options.without_litellm, MANY_STREAMS) as sides:
        await compare_memory(sides)
    print(f"\n{machine()}")


if __name__ == "__main__":
    asyncio.run(main())
