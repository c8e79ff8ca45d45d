"""What the tools ask of an engine. They check the arguments, cut the pages and word the answers.

Calls come from several threads. Edits of one program come one at a time, and are checked first.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Protocol, Self

from nxrev_ghidra.records import Function, Instruction, MemoryMap, ProgramSource, Variable


class Program(Protocol):
    """One analysed file. An edit returns the changed program, which may be the same object."""

    @property
    def image(self) -> MemoryMap: ...

    @property
    def main(self) -> int | None: ...

    @property
    def go_version(self) -> str:
        """The oldest release of Go that can have built it; empty for other programs."""

    @property
    def functions(self) -> Mapping[int, Function]:
        """By address and in that order, with the imports."""

    @property
    def addresses(self) -> Mapping[str, int]:
        """The address of each name of a function or a global variable."""

    @property
    def strings(self) -> Mapping[int, bytes]:
        """By address and in that order, as UTF-8."""

    def function_at(self, address: int) -> Function | None:
        """The function that holds `address`."""

    def symbol_at(self, address: int) -> Function | Variable | None:
        """The function or variable that holds `address`."""

    def label(self, address: int) -> str:
        """`name` or `name+0x10`; empty if nothing is there."""

    def body(self, function: Function) -> Sequence[Instruction]: ...

    def instruction_at(self, address: int) -> Instruction | None:
        """The analysed instruction that starts there."""

    def decode(self, start: int, stop: int) -> Iterator[Instruction]:
        """The instructions that begin in [start, stop), decoded afresh."""

    def callee(self, instruction: Instruction) -> Function | None:
        """The function at whose start a call or jump lands."""

    def users_of(self, address: int) -> Iterable[int]:
        """The instructions and pointers that name exactly this address."""

    def references_to(self, address: int) -> Iterable[int]:
        """Its users, and those of its elements and of slots that hold it, each once."""

    def strings_in(self, function: Function) -> Mapping[int, bytes]: ...

    def decompile(self, function: Function, deadline: float) -> str:
        """Its C, or ToolError("the decompiler ..."). `deadline` is on the monotonic clock."""

    def with_function(self, address: int, name: str | None = None) -> Self:
        """With a new function. Raises ValueError if the file has no bytes there."""

    def with_name(self, address: int, name: str) -> Self:
        """With another name for a function or a global variable."""

    def with_prototype(self, address: int, prototype: tuple[str, str]) -> Self:
        """`prototype` is the `signature` of a `tools.prototypes.Prototype`."""

    def with_local_name(self, address: int, shown: str, name: str) -> Self:
        """With another name for what the C of the function at `address` now calls `shown`."""

    def without_local_names(self, address: int, names: Set[str]) -> Self:
        """Without the function's earlier renames from or to these names."""


class DecompilerEngine(Protocol):
    @property
    def version(self) -> str:
        """What an attempt records. It changes whenever an answer can."""

    @property
    def formats(self) -> str:
        """What it loads, as it ends the sentence "it is not ...": "an ELF or PE file"."""

    @property
    def is_slow(self) -> bool:
        """If so, every file is analysed before the agent's clock starts."""

    def self_check(self) -> None:
        """Raise, with the reason, unless the engine works."""

    def recognises(self, head: bytes) -> bool:
        """Whether a file that starts with these 64 bytes is worth opening."""

    def open(self, source: ProgramSource) -> Program:
        """Load and analyse a file, however long that takes. Raises Unsupported."""
