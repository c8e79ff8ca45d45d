"""The user's Docker engine: whether it can be used, and the two ways to talk to it."""

import asyncio
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

from nxrev_core.api_keys import environment_without_keys
from nxrev_core.errors import HarnessError, UsageError
from nxrev_core.records.attempt import Json
from nxrev_core.text import one_line

Returned = TypeVar("Returned")

ANSWER_SECONDS = 30
_PLATFORMS = {"x86_64": "linux/amd64", "aarch64": "linux/arm64"}
_NO_CLIENT = "Docker is not installed; install Docker Engine or Docker Desktop"
_NO_COMPOSE = (
    "Docker's Compose plugin is missing; install docker-compose-plugin (version 2 or later)"
)
_NO_PERMISSION = (
    "you may not use Docker's socket; run `sudo usermod -aG docker $USER` and log in again"
)


def client_environment() -> dict[str, str]:
    """The user's own, for their contexts and credentials, less the API keys and stray settings."""
    return {
        name: value
        for name, value in environment_without_keys().items()
        if name != "DOCKER_DEFAULT_PLATFORM" and not name.startswith("COMPOSE_")
    }


def _ask(*arguments: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            ["docker", *arguments],
            env=client_environment(),
            capture_output=True,
            text=True,
            timeout=ANSWER_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise UsageError(f"Docker did not answer in {ANSWER_SECONDS} s; restart it") from None


@dataclass(frozen=True)
class Engine:
    host: str

    @classmethod
    def find(cls) -> "Engine":
        """The one that the `docker` command uses. Raises `UsageError` if it cannot serve."""
        if not shutil.which("docker"):
            raise UsageError(_NO_CLIENT)
        host = os.environ.get("DOCKER_HOST")
        if not host:
            host = _ask("context", "inspect", "--format", "{{.Endpoints.docker.Host}}").stdout
        engine = cls(host.strip() or "unix:///var/run/docker.sock")
        path = engine.host.removeprefix("unix://")
        if os.path.exists(path) and not os.access(path, os.W_OK):  # noqa: PTH110 (never raises)
            raise UsageError(_NO_PERMISSION)
        try:
            about = engine.about
        except Exception:  # the SDK lets the errors of several libraries through
            raise UsageError(
                f"no Docker engine answers at {one_line(engine.host)}; start Docker Desktop, "
                "or run `sudo systemctl start docker`"
            ) from None
        if about["OSType"] != "linux" or about["Architecture"] not in _PLATFORMS:
            raise UsageError("Docker must run Linux containers on x86-64 or ARM64; switch it over")
        if _ask("compose", "version").returncode:
            raise UsageError(_NO_COMPOSE)
        return engine

    @cached_property
    def api(self) -> Any:
        import docker  # only now: the local back end should not pay for it

        tls = docker.utils.kwargs_from_env().get("tls", False)
        return docker.APIClient(self.host, "auto", ANSWER_SECONDS, tls, max_pool_size=256)

    @cached_property
    def about(self) -> Json:
        about: Json = self.api.info()
        return about

    @property
    def platform(self) -> str:
        return _PLATFORMS[self.about["Architecture"]]

    @property
    def rootless(self) -> bool:
        return "name=rootless" in (self.about.get("SecurityOptions") or ())

    @property
    def shows_caller_as_root(self) -> bool:
        """In a bind mount. Docker Desktop does so on Linux, but not on a Mac or under WSL."""
        on_linux = sys.platform == "linux" and "microsoft" not in os.uname().release.lower()
        return self.rootless or (on_linux and self.about["OperatingSystem"] == "Docker Desktop")

    @property
    def limitable_cpus(self) -> int:
        """0 where the engine refuses any CPU limit, as a rootless one without that cgroup does."""
        return int(self.about["NCPU"]) if self.about.get("CpuCfsQuota") else 0

    def remove_all(self, label: str) -> None:
        """Every container and volume that has this label."""
        wanted = {"label": label}
        containers = [each["Id"] for each in self.api.containers(all=True, filters=wanted)]
        in_parallel(*(partial(self._remove, each) for each in containers))
        for volume in self.api.volumes(filters=wanted)["Volumes"] or ():
            self.api.remove_volume(volume["Name"], force=True)

    def _remove(self, container: str) -> None:
        with suppress(OSError):  # it has ended already
            self.api.kill(container)
        self.api.remove_container(container, force=True)

    def last_message(self, container: str) -> str:
        with suppress(OSError):
            if self.api.inspect_container(container)["State"]["OOMKilled"]:
                return "it ran out of memory"
            return one_line(self.api.logs(container, tail=1).decode(errors="replace"))
        return ""


def in_parallel(*works: Callable[[], Any]) -> list[Any]:
    """Run each in a thread, and return the results. An error is raised once all have ended."""
    with ThreadPoolExecutor() as pool:
        running = [pool.submit(work) for work in works]
    return [each.result() for each in running]


async def uninterrupted(work: Callable[..., Returned], *arguments: object) -> Returned:
    """Run a blocking call. If cancelled, wait for it, so that clean-up finds what it made."""
    # Not a task: `asyncio.run` cancels every task when a KeyboardInterrupt reaches it.
    running = asyncio.get_running_loop().run_in_executor(None, work, *arguments)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        while not running.done():
            with suppress(asyncio.CancelledError, Exception):
                await asyncio.shield(running)
        raise
    except OSError as error:  # as all the SDK's errors are
        reason = getattr(error, "explanation", None) or str(error)
        raise HarnessError(f"Docker failed: {one_line(reason)}") from None
