"""What an attempt needs of an agent. No other package knows how one works."""

from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Protocol

from nxrev_core.records.attempt import Attempt, Json
from nxrev_runner.agents.tools import Toolset
from nxrev_runner.sandbox.base import Exit, Launch


class Agent(Protocol):
    name: str  # as `--agent` and an attempt's condition have it
    title: str  # for messages
    version: str
    memory: int  # an allowance in bytes, for the default of `--jobs`
    attempts_per_core: int  # likewise
    self_test: Launch  # exits with 0 if the agent can start

    def missing_packages(self) -> list[str]:
        """The system packages that `install` needs, and this machine lacks."""

    def install(self, say: Callable[[str], None]) -> Path | None:
        """Any folder that a local box has as `layout.AGENTS/<name>`. The Dockerfile copies it."""

    def launch(self, attempt: Attempt, token: str, tools: Toolset) -> Launch:
        """`token` opens the proxy and the grader. Commands must go to the shell's part."""

    def read(self, output: AsyncIterator[Json | Exit]) -> AsyncIterator[Json | Exit]:
        """What the program printed, as the log and the outcome rules take it.

        A tool's result must have the form that `AgentEvent.tool_result` reads. The exit's code
        must mean what `AgentExit` says, and its `stderr` give the reason.
        """
