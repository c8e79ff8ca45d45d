"""What an attempt needs of a decompiler. No other package knows which engine serves."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

from nxrev_runner.sandbox.base import DecompilerServer

DECOMPILE, IMPORT = "decompile_function", "import_program"
OUR_TOOLS = (
    *("overview", "list_functions", "search_functions_by_name", DECOMPILE),
    *("disassemble_function", "disassemble_range"),
    *("get_function_xrefs", "get_callee", "get_xrefs_to"),
    *("list_segments", "list_imports", "list_strings", "get_bytes", "search_bytes"),
    *("create_function", "rename_function", "rename_variable", "set_function_prototype"),
    IMPORT,
)


class Decompiler(Protocol):
    @property
    def name(self) -> str:
        """As `--decompiler` and an attempt's condition have it."""

    @property
    def tools(self) -> tuple[str, ...]:
        """An attempt whose agent is not offered all of these is a fault."""

    def start(self, handout: dict[str, Path]) -> AbstractAsyncContextManager[DecompilerServer]:
        """A fresh server for one box, which learns its version by asking it."""
