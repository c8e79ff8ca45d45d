"""A solver is someone's code, and it reads hostile files: it runs in the agent's no-exec shell."""

import asyncio
import re
import shlex
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any

from nxrev.render.terminal import say
from nxrev_runner.sandbox import choose_backend
from nxrev_runner.sandbox.base import Backend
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


class SandboxedSolvers:
    def __init__(self, backend: str, seconds: int) -> None:
        self._name = backend
        self._seconds = seconds
        if backend.strip().lower() != "auto":
            choose_backend(backend, say)  # refuses a misspelt name, and starts nothing

    @cached_property
    def _backend(self) -> Backend:
        backend = choose_backend(self._name, say)
        backend.prepare()  # an installation does not count against a solver's time
        return backend

    def run(self, files: dict[str, Path], solver: str) -> str:
        stdout, stderr = _Tail(), _Tail()
        shell = self._backend.shell(files, f"python3 -c {shlex.quote(solver)}", stdout, stderr)
        try:
            status = asyncio.run(asyncio.wait_for(shell, self._seconds))
        except TimeoutError:
            raise SolverError(f"ran out of time after {self._seconds} s (--timeout)") from None
        if status:
            raised = "".join(f" ({n.decode()})" for n in _EXCEPTION.findall(stderr.getvalue())[-1:])
            raise SolverError(f"ended with status {status}{raised}")
        return stdout.getvalue().decode(errors="replace")
