"""The proxy and the grader as Compose services, as the runner sees them."""

import asyncio
import inspect
import ipaddress
import json
import os
import stat
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from nxrev_core.errors import HarnessError
from nxrev_core.records.attempt import Json
from nxrev_core.storage.folder import CALLS, PARTS, SUBMISSIONS
from nxrev_runner.sandbox.base import Box, DecompilerServer
from nxrev_runner.sandbox.child_process import child
from nxrev_runner.sandbox.docker import tunnel
from nxrev_runner.sandbox.docker.box import open_box
from nxrev_runner.sandbox.docker.engine import Engine, client_environment
from nxrev_runner.sandbox.docker.project import Project
from nxrev_runner.sandbox.piped_box import START_SECONDS, Wait

_CONTROL_SOCKET = "/run/control/socket"
# Where the caller is root in the containers' eyes, the services are nobody, in the caller's group.
_NOBODY = "65534:0"

Address = tuple[str, int]


def service_user(engine: Engine) -> str:
    seen_as_root = os.getuid() == 0 or engine.shows_caller_as_root
    return _NOBODY if seen_as_root else f"{os.getuid()}:{os.getgid()}"


@dataclass(frozen=True)
class DockerServices:
    project: Project
    templates: Json
    runs: Path
    sockets: Path
    services_up: Wait | None = None  # for the one box that they start beside

    @property
    def proxy_socket(self) -> Path:
        return self.sockets / "proxy"

    @property
    def grader_socket(self) -> Path:
        return self.sockets / "grader"

    def admit(self, folder: Path) -> None:
        """The logs are made here, so that they are the caller's whoever writes to them."""
        logs = [folder / CALLS, folder / SUBMISSIONS, folder / PARTS]
        for log in logs:
            log.touch()
        if service_user(self.project.engine) == _NOBODY:
            way = [path for path in (folder, *folder.parents) if path.is_relative_to(self.runs)]
            for path in way:
                _open_to_group(path, stat.S_IXGRP)
            for log in logs:
                _open_to_group(log, stat.S_IRGRP | stat.S_IWGRP)

    def last_message(self, service: str) -> str:
        return self.project.engine.last_message(self.project.container(service))

    def box(
        self, handout: dict[str, Path], decompiler: DecompilerServer
    ) -> AbstractAsyncContextManager[Box]:
        return open_box(
            self.project,
            self.templates,
            handout,
            decompiler,
            with_services=True,
            services_up=self.services_up,
        )


def linked_folders(runs: Path) -> Json | None:
    """Mounts for the models' and tasks' folders that are links, as to another disk."""
    mounts = [
        {"type": "bind", "source": str(link.resolve()), "target": f"/runs/{link.relative_to(runs)}"}
        for link in (*runs.glob("*"), *runs.glob("*/*"))
        if link.is_symlink() and link.is_dir() and not runs.is_relative_to(link.resolve())
    ]
    volumes = {"volumes": mounts}
    return {"services": {"proxy": volumes, "grader": volumes}} if mounts else None


def _open_to_group(path: Path, rights: int) -> None:
    found = path.stat()
    if found.st_gid != os.getgid():  # as in a user's folder under sudo
        if found.st_mode & (rights >> 3) == rights >> 3:
            return
        os.chown(path, -1, os.getgid())
    if found.st_mode & rights != rights:
        path.chmod(found.st_mode | rights)


def loopback_addresses(urls: Iterable[str]) -> dict[Address, Address]:
    """For each URL that means this machine: where the proxy will look, and where it really is."""
    found = {}
    for url in urls:
        with suppress(ValueError):
            parts = urlsplit(url if "://" in url else f"http://{url}")
            host = parts.hostname or ""
            port = parts.port or (443 if parts.scheme == "https" else 80)
            seen = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
            if seen.is_loopback or seen.is_unspecified:
                found["127.0.0.1" if seen.is_unspecified else str(seen), port] = host, port
    return found


@asynccontextmanager
async def connected(
    project: Project, service: str, socket: Path, loopback: dict[Address, Address]
) -> AsyncIterator[None]:
    """Offer a service's control socket at `socket`. The service ends when this does."""
    inside = {str(address): address for address in loopback}
    targets = {
        name: partial(asyncio.open_connection, *loopback[address])
        for name, address in inside.items()
    }
    container, source = project.container(service), inspect.getsource(tunnel)
    command = ["docker", "exec", "--interactive", container, "python", "-I", "-S", "-c", source]
    async with child([*command, _CONTROL_SOCKET, json.dumps(inside)], client_environment()) as far:
        greeting = b""
        with suppress(TimeoutError):
            async with asyncio.timeout(START_SECONDS):
                greeting = await far.output.readline()
        if greeting != tunnel.READY:
            words = project.engine.last_message(container) or far.last_message()
            raise HarnessError(f"the {service} did not start: {words or 'it said nothing'}")
        line = tunnel.Tunnel((far.output, far.input), targets, inner=False)
        serving = asyncio.create_task(line.serve())
        try:
            with closing(
                await asyncio.start_unix_server(partial(line.carry, tunnel.CONTROL), socket)
            ):
                yield
        finally:
            serving.cancel()
            await asyncio.gather(serving, return_exceptions=True)
