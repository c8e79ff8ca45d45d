"""What an engine tells the tools of a program: its memory, instructions and symbols."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum, auto
from typing import Literal, NamedTuple

from nxrev_ghidra.errors import Unsupported


class RawCode(NamedTuple):
    """How to read a file that has no header."""

    language: str  # Ghidra's id, perhaps with the compiler's. It may be the agent's own text.
    base: int


class ProgramSource(NamedTuple):
    """What an engine loads. It gets no path, so it cannot read what lies beside the file."""

    name: str
    content: bytes
    raw: RawCode | None = None
    code_limit: int | None = None  # in bytes, for an import alone

    def check_size(self, code: Iterable[range]) -> None:
        """To be called before the analysis, whose memory grows with the code."""
        size = sum(map(len, code))
        if self.code_limit is not None and size > self.code_limit:
            raise Unsupported(
                f"it has {size} bytes of code, and imports have room for {self.code_limit} more"
            )


class Flow(Enum):
    NEXT = auto()
    PADDING = auto()
    CALL = auto()
    JUMP = auto()
    BRANCH = auto()  # a conditional jump
    RETURN = auto()
    TRAP = auto()
    INVALID = auto()


class Instruction(NamedTuple):
    address: int
    size: int
    text: str
    flow: Flow
    target: int | None = None  # of a direct call, jump or branch
    memory: int | None = None  # the fixed address that it reads or writes
    width: int = 0  # of that access, in bytes
    constant: int | None = None  # an address that it only takes, or indexes from

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def references(self) -> list[int]:
        return [a for a in (self.target, self.memory, self.constant) if a is not None]


@dataclass(frozen=True)
class Function:
    address: int
    end: int
    name: str
    imported: bool = False
    returns: bool = True
    # What comes before and after the name, as `tools.prototypes` spells it.
    prototype: tuple[str, str] | None = None
    roles: tuple[str, ...] = ()  # why it runs though nothing calls it
    spellings: tuple[str, ...] = ()  # in C++: the mangled name, then the full declaration
    stub_of: int | None = None  # the function in this file that it only jumps to, through a slot


@dataclass(frozen=True)
class Variable:
    address: int
    size: int
    name: str
    is_text: bool = False  # and ends in NUL

    @property
    def end(self) -> int:
        return self.address + self.size


@dataclass(frozen=True)
class Platform:
    processor: str  # the folder of its SLEIGH specification
    language: str  # Ghidra's language and compiler id
    pointer_size: int

    @property
    def is_windows(self) -> bool:
        return self.language.endswith(":windows")

    @property
    def long_size(self) -> int:
        return 4 if self.is_windows else self.pointer_size

    @property
    def wchar_size(self) -> int:
        return 2 if self.is_windows else 4

    @property
    def byte_order(self) -> Literal["big", "little"]:
        return "big" if ":BE:" in self.language else "little"


@dataclass(frozen=True)
class Segment:
    start: int
    size: int
    data: bytearray  # may be shorter than size: the rest is zeros
    writable: bool = False
    executable: bool = False

    @property
    def end(self) -> int:
        return self.start + self.size

    @property
    def permissions(self) -> str:
        return permissions(self.writable, self.executable)


@dataclass(frozen=True)
class Section:
    name: str  # as in the file, so not to be trusted
    start: int | None  # None if it is not loaded into memory
    size: int  # as claimed
    permissions: str  # as "r-x"; "---" if it is not loaded
    file_offset: int


def permissions(writable: bool, executable: bool) -> str:
    return f"r{'w' if writable else '-'}{'x' if executable else '-'}"


@dataclass
class MemoryMap:
    """A program as it lies in memory before it starts, after relocation."""

    platform: Platform
    segments: list[Segment]
    _: KW_ONLY
    format: str = ""  # in words, as "ELF 64-bit x86-64 position-independent executable"
    shift: int = 0  # our addresses minus the file's own
    entry: int | None = None
    sections: list[Section] = field(default_factory=list)
    code: list[range] = field(default_factory=list)
    pointers: dict[int, int] = field(default_factory=dict)  # place: the address stored there
    hooks: dict[str, list[int]] = field(default_factory=dict)  # table: functions run around main
    libraries: list[str] = field(default_factory=list)  # those that it needs
    import_libraries: dict[str, str] = field(default_factory=dict)  # import: its library, if stated

    @property
    def end(self) -> int:
        return max(segment.end for segment in self.segments)

    def segment_at(self, address: int) -> Segment | None:
        for segment in self.segments:
            if segment.start <= address < segment.end:
                return segment
        return None

    def code_at(self, address: int) -> range | None:
        for region in self.code:
            if address in region:
                return region
        return None

    def stored(self, start: int, size: int) -> range:
        """The part of a claimed range that the file really has bytes for."""
        segment = self.segment_at(start)
        return range(start, min(start + size, segment.start + len(segment.data)) if segment else 0)

    def read(self, address: int, size: int) -> bytes:
        """Up to `size` bytes: fewer where the segment ends, none where there is no segment."""
        segment = self.segment_at(address)
        if segment is None:
            return b""
        size = min(size, segment.end - address)
        offset = address - segment.start
        return bytes(segment.data[offset : offset + size]).ljust(size, b"\0")

    def read_int(self, address: int, size: int, *, signed: bool = False) -> int:
        return int.from_bytes(self.read(address, size), self.platform.byte_order, signed=signed)

    def read_pointer(self, address: int) -> int:
        return self.read_int(address, self.platform.pointer_size)
