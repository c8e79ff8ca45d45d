"""What a back end provides. Nothing outside this package knows which one is in use."""

from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Protocol

from nxrev_core.records.attempt import Json
from nxrev_runner.sandbox.inside import layout

# The services as the agent sees them, on every back end.
PROXY_URL = f"http://127.0.0.1:{layout.PROXY_PORT}/v1"
GRADER_URL = f"http://127.0.0.1:{layout.GRADER_PORT}/mcp"
GHIDRA_URL = f"http://127.0.0.1:{layout.GHIDRA_PORT}/mcp"


@dataclass(frozen=True)
class Launch:
    """How to start the agent. It reads the prompt on its input, and prints an event a line."""

    command: tuple[str, ...]
    environment: dict[str, str]  # the box adds PATH and SHELL
    prompt: str
    files: dict[str, str] = field(default_factory=dict)  # to write first, under `layout.HOME`


@dataclass(frozen=True)
class Exit:
    code: int  # negative for a signal
    stderr: str  # its last lines


@dataclass(frozen=True)
class InsideServer:
    """`python -m nxrev_ghidra`, as a part of the box."""

    tools: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()  # or files of this machine, which it may read too
    environment: dict[str, str] = field(default_factory=dict)
    analysis_seconds: float = 0  # how much longer than the rest of the box it may take to start


class OutsideServer(Protocol):
    """A running MCP server, whose answers the runner passes into the box."""

    version: str
    tools: tuple[str, ...]

    async def answer(self, request: Json) -> Json:
        """The response to a JSON-RPC request."""

    async def ping(self) -> None:
        """Return once it has shown that it is alive."""

    async def failure(self) -> str:
        """Wait until it dies, and say how."""


DecompilerServer = InsideServer | OutsideServer | None


@dataclass(frozen=True)
class BoxHealth:
    """Since the agent was started."""

    shell_cpu_wait: float = 0  # seconds that a crowded machine took from the commands
    other_cpu_wait: float = 0  # and from the agent's own process and the decompiler
    quietest: str = ""  # the part whose last sign of life is the oldest
    silence: float = 0  # in seconds
    idle: float = 0  # seconds since the agent's last event or the shell's last command
    wait_before_timeout: float = 0  # the most that a decompiler's call waited, if it then timed out


class Box(Protocol):
    """One attempt's sandbox: the agent, its no-exec shell and a fresh decompiler."""

    decompiler_version: str  # as its server gives it, or "none"
    decompiler_tools: tuple[str, ...]

    def run_agent(self, launch: Launch) -> AsyncIterator[Json | Exit]:
        """The agent's events, then its exit. Raises `HarnessError` if the box breaks."""

    def health(self) -> BoxHealth: ...

    async def failure(self) -> str:
        """Wait until a part of the box dies, and say which."""


class Services(Protocol):
    """A running proxy and grader."""

    @property
    def proxy_socket(self) -> Path:
        """The control socket, on this machine."""

    @property
    def grader_socket(self) -> Path: ...

    def admit(self, folder: Path) -> None:
        """Let the services write their logs in this attempt's folder."""

    def last_message(self, service: str) -> str:
        """What "proxy" or "grader" last wrote to its standard error."""

    def box(
        self, handout: dict[str, Path], decompiler: DecompilerServer
    ) -> AbstractAsyncContextManager[Box]:
        """A box with these files under `task/`. Leaving it ends every process in it.

        Entering it proves that the shell is confined (else `UsageError`), and that the
        decompiler answers (else `HarnessError`).
        """


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str  # what was found, or one line with the cause and the fix


class Backend(Protocol):
    name: str

    def obstacle(self) -> str | None:
        """If this back end cannot work here, one line with the cause and the fix. It is quick."""

    def checks(self) -> list[Check]:
        """Everything that this back end needs, tried for real."""

    def prepare(self) -> dict[str, str]:
        """Get what is missing, or raise `UsageError`. Returns the versions of the box's parts."""

    def services(
        self, runs: Path, secret: str, urls: Iterable[str] = (), *, box_first: bool = False
    ) -> AbstractAsyncContextManager[Services]:
        """Entered once both control sockets take connections.

        `urls` are those that the proxy will use. A loopback address in one means this machine.
        With `box_first` the caller enters one box, and needs the grader only then. The two
        start side by side.
        """

    async def shell(
        self, handout: dict[str, Path], command: str | None, stdout: BinaryIO, stderr: BinaryIO
    ) -> int:
        """Run one command in the agent's shell, or with None, let the user type into it."""
