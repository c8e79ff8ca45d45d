"""What an attempt needs of a decompiler. No other package knows which engine serves."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

from nxrev_runner.sandbox.base import DecompilerServer

DECOMPILE = "decompile_function"


class Decompiler(Protocol):
    @property
    def name(self) -> str:
        """As `--decompiler` and an attempt's condition have it."""

    @property
    def tools(self) -> tuple[str, ...]:
        """An attempt whose agent is not offered all of these is a fault."""

    def start(self, handout: dict[str, Path]) -> AbstractAsyncContextManager[DecompilerServer]:
        """A fresh server for one box, which learns its version by asking it."""
