"""Start the services and boxes as processes of this machine."""

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from nxrev_core.errors import HarnessError, UsageError
from nxrev_core.logs import LOG_VARIABLE
from nxrev_core.records.control import SECRET_VARIABLE
from nxrev_core.storage.cache import cache_dir
from nxrev_runner.agents import AGENTS
from nxrev_runner.sandbox.base import Box, Check, DecompilerServer, InsideServer, Services
from nxrev_runner.sandbox.child_process import Child, child
from nxrev_runner.sandbox.inside.toolbox import VERSIONS
from nxrev_runner.sandbox.local import bubblewrap, machine
from nxrev_runner.sandbox.piped_box import START_SECONDS, PipedBox, Wait
from nxrev_runner.sandbox.self_test import doctor_checks
from nxrev_runner.sandbox.temporary_folders import socket_folder

# What a service needs to find Python's packages and to trust the user's certificates.
_INHERITED = (
    "PATH",
    "HOME",
    "TMPDIR",
    "LANG",
    LOG_VARIABLE,
    "LD_LIBRARY_PATH",
    "PYTHONPATH",
    "PYTHONUSERBASE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
)


class LocalBackend:
    name = "local"

    def __init__(self, say: Callable[[str], None], agents: Collection[str] | None = None) -> None:
        self._say = say
        self._agents = [AGENTS[name] for name in (AGENTS if agents is None else agents)]
        self._installed: tuple[Path, dict[str, Path]] | None = None

    def obstacle(self) -> str | None:
        return machine.obstacle(self._agents)

    def checks(self) -> list[Check]:
        checks = doctor_checks(self)
        if checks[0].detail == machine.APPARMOR_OBSTACLE:
            checks.append(Check("AppArmor", False, machine.apparmor_remedy()))
        return checks

    def prepare(self) -> dict[str, str]:
        toolbox, _ = self._install()
        versions: dict[str, str] = json.loads((toolbox / VERSIONS).read_text())
        return versions

    @asynccontextmanager
    async def services(
        self, runs: Path, secret: str, urls: Iterable[str] = (), *, box_first: bool = False
    ) -> AsyncIterator[Services]:
        inherited = {key: os.environ[key] for key in _INHERITED if key in os.environ}
        environment = {**inherited, SECRET_VARIABLE: secret}
        async with AsyncExitStack() as stack:
            sockets = stack.enter_context(socket_folder())
            extras = {"proxy": [], "grader": ["--proxy-socket", str(sockets / "proxy.control")]}
            children = {}
            for name, extra in extras.items():
                (sockets / name).mkdir()
                command = [
                    *(sys.executable, "-P", "-m", f"nxrev_{name}", "--until-stdin-closes"),
                    *("--runs", str(runs.absolute())),
                    *("--agent-socket", str(sockets / name / "socket")),
                    *("--control-socket", str(sockets / f"{name}.control"), *extra),
                ]
                children[name] = await stack.enter_async_context(child(command, environment))
            await _until_listening("proxy", children["proxy"], sockets / "proxy.control")
            grader_up = partial(
                _until_listening, "grader", children["grader"], sockets / "grader.control"
            )
            if not box_first:
                await grader_up()
            yield _LocalServices(self, sockets, children, grader_up if box_first else None)
            for service in children.values():
                service.input.close()  # so that they stop side by side

    async def shell(
        self, handout: dict[str, Path], command: str | None, stdout: BinaryIO, stderr: BinaryIO
    ) -> int:
        async with self.box(handout, None) as box:
            return await box.converse(command, stdout, stderr)

    @asynccontextmanager
    async def box(
        self,
        handout: dict[str, Path],
        sockets: Path | None,
        decompiler: DecompilerServer = None,
        services_up: Wait | None = None,
    ) -> AsyncIterator[PipedBox]:
        toolbox, agents = self._install()
        proxy, grader = (sockets / "proxy", sockets / "grader") if sockets else (None, None)
        own = decompiler if isinstance(decompiler, InsideServer) else None
        plan = bubblewrap.BoxPlan(machine.bwrap(), toolbox, agents, handout, proxy, grader, own)
        async with child(bubblewrap.command(plan), {}) as outer:
            box = PipedBox(outer.output, outer.input.write, outer.death(), decompiler)
            served = sockets is not None
            async with box.verified(str(toolbox), with_services=served, services_up=services_up):
                yield box

    def _install(self) -> tuple[Path, dict[str, Path]]:
        if self._installed is None:
            if obstacle := self.obstacle():
                raise UsageError(f"the local back end cannot work here: {obstacle}")
            try:
                folders = {agent.name: agent.install(self._say) for agent in self._agents}
                self._installed = (
                    machine.ensure_toolbox(self._say),
                    {name: folder for name, folder in folders.items() if folder},
                )
            except OSError as error:
                raise UsageError(
                    f"cannot fill the cache {cache_dir()}: {error.strerror or error}; "
                    "make room, or set NXREV_CACHE to another folder"
                ) from None
        return self._installed


@dataclass(frozen=True)
class _LocalServices:
    backend: LocalBackend
    sockets: Path
    children: dict[str, Child]
    services_up: Wait | None  # for the one box that they start beside

    @property
    def proxy_socket(self) -> Path:
        return self.sockets / "proxy.control"

    @property
    def grader_socket(self) -> Path:
        return self.sockets / "grader.control"

    def admit(self, folder: Path) -> None:
        pass  # they run as the user

    def last_message(self, service: str) -> str:
        return self.children[service].last_message()

    def box(
        self, handout: dict[str, Path], decompiler: DecompilerServer
    ) -> AbstractAsyncContextManager[Box]:
        return self.backend.box(handout, self.sockets, decompiler, self.services_up)


async def _until_listening(name: str, service: Child, socket: Path) -> None:
    deadline = asyncio.get_running_loop().time() + START_SECONDS
    while service.process.returncode is None and asyncio.get_running_loop().time() < deadline:
        try:
            _, writer = await asyncio.open_unix_connection(socket)
        except OSError:
            await asyncio.sleep(0.01)
        else:
            writer.close()
            return
    raise HarnessError(f"the {name} did not start: {service.last_message() or 'it said nothing'}")
