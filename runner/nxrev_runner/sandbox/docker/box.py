"""One attempt's containers, made from the templates in compose.yaml."""

import asyncio
import secrets
import tarfile
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from nxrev_core.records.attempt import Json
from nxrev_runner.sandbox.base import DecompilerServer, InsideServer
from nxrev_runner.sandbox.child_process import STOP_SECONDS, Child, child
from nxrev_runner.sandbox.docker.engine import client_environment, uninterrupted
from nxrev_runner.sandbox.docker.project import LABEL, Project
from nxrev_runner.sandbox.inside import layout
from nxrev_runner.sandbox.piped_box import PipedBox, Wait

BOX_LABEL = "nxrev.box"
TEMPLATES = {"agent": "runner", "shell": "shell", "ghidra": "ghidra_mcp"}

# A template's key -> the SDK's name for it among the host's settings, and its form there.
HOST_SETTINGS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "cap_drop": ("cap_drop", list),
    "cpus": ("nano_cpus", lambda cpus: int(float(cpus) * 1e9)),
    "init": ("init", bool),
    "logging": ("log_config", lambda logging: {"Type": logging["driver"]}),
    "mem_limit": ("mem_limit", int),
    "memswap_limit": ("memswap_limit", int),
    "network_mode": ("network_mode", str),
    "pids_limit": ("pids_limit", int),
    "read_only": ("read_only", bool),
    "security_opt": ("security_opt", list),
}


class _Containers:
    def __init__(self, project: Project, templates: Json, *, with_services: bool) -> None:
        self._project, self._templates, self._with_services = project, templates, with_services
        self._api = project.engine.api
        self._name = f"{project.name}-{secrets.token_hex(3)}"
        self._labels = {LABEL: project.name, BOX_LABEL: self._name}
        self.death: Future[str] = Future()

    def of(self, part: str) -> str:
        return f"{self._name}-{TEMPLATES[part]}"

    def make_volumes(self, handout: dict[str, Path]) -> None:
        for name, scratch in layout.SCRATCH.items():
            if len(scratch.writers + scratch.readers) > 1:
                self._make_volume(name, _tmpfs_options(scratch))
        size = sum(file.stat().st_size + layout.MIB for file in handout.values()) + 1
        # Read-only by ownership, not by mount, which can cost a volume its `noexec`.
        self._make_volume("handout", f"noexec,nosuid,nodev,mode=755,size={size}")

    def start_shell(self, handout: dict[str, Path]) -> None:
        """It starts first: a volume in memory keeps its files only while a container has it."""
        self.start("shell")
        with tempfile.TemporaryFile() as packed:
            with tarfile.open(fileobj=packed, mode="w") as archive:
                for name, path in handout.items():
                    member = tarfile.TarInfo(name)  # root's, and 0644
                    member.size = path.stat().st_size
                    with path.open("rb") as file:
                        archive.addfile(member, file)
            packed.seek(0)
            self._api.put_archive(self.of("shell"), layout.HANDOUT, packed)

    def start_decompiler(self, server: InsideServer) -> None:
        self.start(
            "ghidra",
            [
                {"Type": "bind", "Source": path, "Target": path, "ReadOnly": True}
                for path in server.folders
            ],
            command=["python", *layout.DECOMPILER_ARGUMENTS, *server.arguments],
            environment=server.environment,
        )

    def start(self, part: str, mounts: Sequence[Json] = (), **overrides: Any) -> None:
        self.create(part, mounts, **overrides)
        self._api.start(self.of(part))
        threading.Thread(target=self._await_death, args=[part], daemon=True).start()

    def create(self, part: str, mounts: Sequence[Json] = (), **overrides: Any) -> None:
        template = self._templates[TEMPLATES[part]] | overrides
        settings = {
            name: form(template[key])
            for key, (name, form) in HOST_SETTINGS.items()
            if key in template
        }
        host = self._api.create_host_config(
            mounts=list(mounts), **settings, **self._mounts(part, template)
        )
        # Compose has no setting for this. It closes /proc/self/mem.
        if part == "shell":
            host["ReadonlyPaths"] = ["/proc"]
        unchecked = template.get("healthcheck", {}).get("disable")
        self._api.create_container(
            template["image"],
            template.get("command"),
            name=self.of(part),
            hostname="box",
            environment=template.get("environment"),
            user=template["user"],
            labels=self._labels,
            host_config=host,
            healthcheck={"test": ["NONE"]} if unchecked else None,
            platform=template.get("platform") or None,
            stdin_open=part == "agent",
            use_config_proxy=False,
        )

    def remove(self) -> None:
        self._project.engine.remove_all(f"{BOX_LABEL}={self._name}")

    def _make_volume(self, name: str, options: str) -> None:
        in_memory = {"type": "tmpfs", "device": "tmpfs", "o": options}
        self._api.create_volume(f"{self._name}-{name}", "local", in_memory, self._labels)

    def _mounts(self, part: str, template: Json) -> Json:
        tmpfs = dict(entry.split(":", 1) for entry in template.get("tmpfs", ()))
        binds = [f"{self._name}-handout:{layout.HANDOUT}:nocopy"]
        for name, scratch in layout.SCRATCH.items():
            users = scratch.writers + scratch.readers
            if users == (part,):
                tmpfs[scratch.path] = _tmpfs_options(scratch)
            elif part in users:
                mode = "rw" if part in scratch.writers else "ro"
                binds.append(f"{self._name}-{name}:{scratch.path_for(part)}:{mode},nocopy")
        for volume in template.get("volumes", ()) if self._with_services else ():
            binds.append(f"{self._project.name}_{volume['source']}:{volume['target']}:ro,nocopy")
        return {"binds": binds, "tmpfs": tmpfs}

    def _await_death(self, part: str) -> None:
        """Returns at the latest when the container is removed."""
        try:
            status = self._api.wait(self.of(part), timeout=None)["StatusCode"]
            if part == "shell" and status == 0:  # it exits so once the agent has ended
                with suppress(OSError):
                    status = self._api.wait(self.of("agent"), STOP_SECONDS)["StatusCode"]
                    part = "agent"
            words = self._project.engine.last_message(self.of(part))
            reason = f"the box's {part} part ended with status {status}" + (words and f": {words}")
        except Exception:
            reason = "the Docker engine stopped answering"
        with suppress(InvalidStateError):
            self.death.set_result(reason)


def _tmpfs_options(scratch: layout.Scratch) -> str:
    return f"noexec,nosuid,nodev,mode=1777,uid=1000,gid=1000,size={scratch.mib}m,nr_inodes=65536"


async def _first_death(containers: _Containers, agent: Child) -> str:
    others, own = asyncio.wrap_future(containers.death), asyncio.ensure_future(agent.death())
    try:
        await asyncio.wait([others, own], return_when=asyncio.FIRST_COMPLETED)
        return others.result() if others.done() else f"the box's agent part ended: {own.result()}"
    finally:
        own.cancel()
        others.cancel()


@asynccontextmanager
async def open_box(
    project: Project,
    templates: Json,
    handout: dict[str, Path],
    decompiler: DecompilerServer = None,
    *,
    with_services: bool,
    services_up: Wait | None = None,
) -> AsyncIterator[PipedBox]:
    containers = _Containers(project, templates, with_services=with_services)
    try:
        await uninterrupted(containers.make_volumes, handout)
        await uninterrupted(containers.start_shell, handout)
        if isinstance(decompiler, InsideServer):
            await uninterrupted(containers.start_decompiler, decompiler)
        await uninterrupted(containers.create, "agent")
        # Attached, so that the agent ends when our end of its input closes.
        command = ["docker", "start", "--attach", "--interactive", containers.of("agent")]
        async with child(command, client_environment()) as agent:
            box = PipedBox(
                agent.output, agent.input.write, _first_death(containers, agent), decompiler
            )
            image = templates[TEMPLATES["shell"]]["image"]
            async with box.verified(image, with_services=with_services, services_up=services_up):
                yield box
    finally:
        await uninterrupted(containers.remove)
