"""What the proxy's benchmarks share: the real proxy as a process, and its attempts."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import tempfile
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp

from nxrev_core.records.control import SECRET_VARIABLE

CHAT = "/v1/chat/completions"
MODEL = "bench"
KEY = "sk-bench-0123456789abcdef"  # long enough that the proxy looks for it in each event
SECRET = "bench"

signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are ended too


def event(delta: dict[str, Any], finish: str | None = None, **more: Any) -> bytes:
    """A chunk in OpenRouter's envelope."""
    choice = {"index": 0, "delta": delta, "finish_reason": finish, "native_finish_reason": finish}
    about = {"id": "gen-1766000000-Zq3vK8mWb1xT5nRc", "provider": "Bench", "model": MODEL}
    about |= {"object": "chat.completion.chunk", "created": 1766000000}
    chunk = {**about, "choices": [{**choice, "logprobs": None}], **more}
    return b"data: %s\n\n" % json.dumps(chunk, separators=(",", ":")).encode()


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}


def client(address: Path | int) -> aiohttp.ClientSession:
    """For a Unix socket, or a port on loopback."""
    timeout = aiohttp.ClientTimeout(total=600)
    if isinstance(address, Path):
        connector = aiohttp.UnixConnector(str(address), limit=0)
        return aiohttp.ClientSession("http://proxy", connector=connector, timeout=timeout)
    # LiteLLM's server closes a connection after 5 idle seconds, and a request could meet that.
    tcp = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)
    return aiohttp.ClientSession(f"http://127.0.0.1:{address}", connector=tcp, timeout=timeout)


@asynccontextmanager
async def serving(
    command: Sequence[object], address: Path | int, output: int | None = None, **environment: str
) -> AsyncIterator[int]:
    """Start a server, wait until it answers, and give its process id."""
    with subprocess.Popen(
        list(map(str, command)), stdin=subprocess.PIPE, stdout=output, env=os.environ | environment
    ) as process:
        try:
            async with client(address) as session, asyncio.timeout(900):
                while not await _answers(session):
                    if process.poll() is not None:
                        raise SystemExit(f"{command[0]} ended before it served")
                    await asyncio.sleep(0.05)
            yield process.pid
        finally:
            process.kill()


async def _answers(session: aiohttp.ClientSession) -> bool:
    try:
        async with session.get("/ready"):
            return True
    except aiohttp.ClientError:
        return False


class Proxy(NamedTuple):
    root: Path
    pid: int
    control: aiohttp.ClientSession

    @asynccontextmanager
    async def attempt(self, **limits: float) -> AsyncIterator[str]:
        """Hold a lease, as the runner does. The name is the folder's, and also the token."""
        name = uuid.uuid4().hex
        (self.root / name).mkdir()
        registration = {"folder": name, "token": name, "model": {"id": MODEL}}
        registration |= {"limits": {"max_calls": 10**6, **limits}}
        async with self.control.put(f"/attempts/{name}", json=registration) as lease:
            lease.raise_for_status()
            reading = asyncio.create_task(_discard(lease))
            try:
                yield name
            finally:
                reading.cancel()

    async def close(self, name: str) -> dict[str, Any]:
        """The attempt's last status."""
        async with self.control.delete(f"/attempts/{name}", raise_for_status=True) as response:
            return json.loads(await response.read())


async def _discard(response: aiohttp.ClientResponse) -> None:
    while await response.content.readany():
        pass


@asynccontextmanager
async def running_proxy(upstream_port: int) -> AsyncIterator[Proxy]:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        command = [sys.executable, "-m", "nxrev_proxy", "--runs", root, "--until-stdin-closes"]
        command += ["--agent-socket", root / "agent", "--control-socket", root / "control"]
        async with (
            serving(command, root / "control", **{SECRET_VARIABLE: SECRET}) as pid,
            client(root / "control") as control,
        ):
            control.headers.update(bearer(SECRET))
            upstream = {"base_url": f"http://127.0.0.1:{upstream_port}/v1", "api_key": KEY}
            async with control.put("/upstream", json=upstream, raise_for_status=True):
                pass
            yield Proxy(root, pid, control)
