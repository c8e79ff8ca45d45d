"""Where `nxrev tasks check` runs the code that comes with a task."""

import asyncio
import re
import shlex
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any

from nxrev_core.errors import UsageError
from nxrev_core.records.control import Checked
from nxrev_core.taskspec.answer import AnswerKey
from nxrev_runner.sandbox import choose_backend
from nxrev_runner.sandbox.base import Backend
from nxrev_runner.sandbox.docker import DockerBackend, grading
from nxrev_runner.service_client import ServiceClient
from nxrev_tasks.checks import SolverError

_KEPT_BYTES = 1 << 20
# Only an exception's name: its message may hold the answer.
_EXCEPTION = re.compile(rb"(?m)^(?:\w+\.)*([A-Z][A-Za-z0-9]{0,30}Error)\b")


class _Tail(BytesIO):
    """Keeps at least the last `_KEPT_BYTES` of a stream of any length."""

    def write(self, data: Any, /) -> int:
        if self.tell() > 2 * _KEPT_BYTES:
            tail = self.getvalue()[-_KEPT_BYTES:]
            self.seek(0)
            self.truncate(super().write(tail))
        return super().write(data)


class TaskCodeSandbox:
    """It starts nothing until it is asked to run something."""

    def __init__(self, backend: str, solver_seconds: int, say: Callable[[str], None]) -> None:
        self._name, self._seconds, self._say = backend.strip().lower(), solver_seconds, say
        self._loop, self._started = asyncio.Runner(), AsyncExitStack()
        if self._name != "auto":
            choose_backend(backend, say)  # refuses a misspelt name

    def close(self) -> None:
        with self._loop:
            self._loop.run(self._started.aclose())

    @cached_property
    def _backend(self) -> Backend:
        backend = choose_backend(self._name, self._say, agents=())
        backend.prepare()  # an installation does not count against a solver's time
        return backend

    @cached_property
    def _grader(self) -> ServiceClient:
        docker = DockerBackend(self._say)
        if obstacle := "use --backend docker" if self._name == "local" else docker.obstacle():
            raise UsageError(f"a checker can be isolated only in Docker here: {obstacle}")
        return self._loop.run(self._started.enter_async_context(docker.lone_grader()))

    def check_in_container(self, key: AnswerKey, answer: str) -> Checked:
        """For a machine that cannot isolate a checker by itself, such as a Mac."""
        return self._loop.run(grading.check_answers(self._grader, {key: [answer]}))[key][answer]

    def run_solver(self, files: dict[str, Path], solver: str) -> str:
        """What it prints in the agent's shell."""
        stdout, stderr = _Tail(), _Tail()
        shell = self._backend.shell(files, f"python3 -c {shlex.quote(solver)}", stdout, stderr)
        try:
            status = self._loop.run(asyncio.wait_for(shell, self._seconds))
        except TimeoutError:
            raise SolverError(f"ran out of time after {self._seconds} s (--timeout)") from None
        if status:
            raised = "".join(f" ({n.decode()})" for n in _EXCEPTION.findall(stderr.getvalue())[-1:])
            raise SolverError(f"ended with status {status}{raised}")
        return stdout.getvalue().decode(errors="replace")
