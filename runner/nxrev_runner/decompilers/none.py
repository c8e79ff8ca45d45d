"""No decompiler: the agent has its shell alone."""

from contextlib import nullcontext
from pathlib import Path


class NoDecompiler:
    name = "none"
    tools = ()

    def start(self, handout: dict[str, Path]) -> nullcontext[None]:
        return nullcontext()
