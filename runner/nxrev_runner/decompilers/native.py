"""Ghidra's native decompiler with our own analysis, which runs in the box."""

from contextlib import nullcontext
from pathlib import Path

from nxrev_runner.decompilers.base import DECOMPILE, IMPORT, OUR_TOOLS
from nxrev_runner.sandbox.base import InsideServer


class NativeDecompiler:
    name = "native"
    tools = (DECOMPILE, IMPORT)

    def start(self, handout: dict[str, Path]) -> nullcontext[InsideServer]:
        return nullcontext(InsideServer(OUR_TOOLS))
