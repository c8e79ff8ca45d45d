"""The tools by the names that a model sees, which are the same under every agent."""

from dataclasses import dataclass

BASH = "bash"
DECOMPILE = "ghidra_decompile_function"
SUBMIT = "grader_submit_flag"
SUBMIT_PART = "grader_submit_part"


@dataclass(frozen=True)
class Toolset:
    """What an attempt offers besides `SUBMIT`."""

    decompiler: tuple[str, ...]  # tools that its server must have; empty if there is no server
    closed_book: bool = False  # nothing at all
    tower: bool = False

    @property
    def required(self) -> tuple[str, ...]:
        """The proxy refuses a request that lacks one of these."""
        if self.closed_book:
            return (SUBMIT,)
        grader = (SUBMIT, SUBMIT_PART) if self.tower else (SUBMIT,)
        return (BASH, *(f"ghidra_{name}" for name in self.decompiler), *grader)
