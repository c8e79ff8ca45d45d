"""One command's Compose project, and the removal of those whose command has died."""

import fcntl
import json
import os
import re
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from nxrev_core.errors import HarnessError, UsageError
from nxrev_core.records.attempt import Json
from nxrev_core.storage.cache import cache_dir
from nxrev_core.text import one_line
from nxrev_runner.sandbox.docker.engine import Engine, client_environment
from nxrev_runner.sandbox.docker.images import recipes

LABEL = "com.docker.compose.project"
_COMPOSE_SECONDS = 120


@dataclass(frozen=True)
class Project:
    engine: Engine
    name: str
    variables: dict[str, str]
    lock: int

    def compose(self, *arguments: str, override: Json | None = None) -> str:
        """`override` is merged into compose.yaml."""
        files = ["--file", str(recipes() / "compose.yaml"), *(["--file", "-"] if override else [])]
        command = ["docker", "compose", "--project-name", self.name, "--env-file", os.devnull]
        try:
            done = subprocess.run(
                [*command, *files, *arguments],
                env=client_environment() | self.variables,
                input=json.dumps(override or {}).replace("$", "$$"),
                capture_output=True,
                text=True,
                start_new_session=True,
                pass_fds=[self.lock],  # the project stays locked if Compose outlives us
                timeout=_COMPOSE_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise HarnessError(f"Compose did not finish in {_COMPOSE_SECONDS} s") from None
        if done.returncode:
            raise _explained(done.stderr)
        return done.stdout

    def templates(self) -> Json:
        """The services of compose.yaml, with all variables filled in."""
        config = json.loads(self.compose("--profile", "template", "config", "--format", "json"))
        services: Json = config["services"]
        return services

    def container(self, service: str) -> str:
        return f"{self.name}-{service}-1"

    def remove(self) -> None:
        self.engine.remove_all(f"{LABEL}={self.name}")
        (_lock_folder() / self.name).unlink(missing_ok=True)


def _explained(stderr: str) -> Exception:
    """Compose prints its progress and then the engine's reason, which may take several lines."""
    _, from_engine, reason = stderr.rpartition("Error response from daemon:")
    reason = one_line(reason if from_engine else stderr.strip().rpartition("\n")[2], 600)
    if re.search(r"(?i)mounts denied|invalid mount|mount source|not shared", reason):
        fix = "keep the runs and NXREV_CACHE in a folder that it shares, such as your home"
        return UsageError(f"Docker cannot mount a folder ({reason}); {fix}")
    return HarnessError(f"Compose failed: {reason}")


def _lock_folder() -> Path:
    """It holds a locked file for each project, which names the project's engine."""
    return cache_dir() / "docker-projects"


@contextmanager
def new_project(engine: Engine, variables: dict[str, str]) -> Iterator[Project]:
    name = f"nxrev-{secrets.token_hex(5)}"
    _lock_folder().mkdir(parents=True, exist_ok=True)
    with (_lock_folder() / name).open("x") as entry:
        fcntl.flock(entry, fcntl.LOCK_EX)
        print(engine.host, file=entry, flush=True)
        yield Project(engine, name, variables, entry.fileno())


def remove_abandoned_projects() -> None:
    """Remove the containers of killed commands. If the engine is down, a later command does."""
    for path in _lock_folder().glob("nxrev-*"):
        with suppress(Exception), path.open() as entry:
            if host := entry.read().strip():  # written after its owner took the lock
                fcntl.flock(entry, fcntl.LOCK_EX | fcntl.LOCK_NB)
                Project(Engine(host), path.name, {}, entry.fileno()).remove()
