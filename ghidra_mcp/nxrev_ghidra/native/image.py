"""A program as it lies in memory: what every loader produces, whatever the file format."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from nxrev_ghidra.errors import Unsupported
from nxrev_ghidra.native.conventions import Convention, Effects, KernelEntry
from nxrev_ghidra.records import Instruction, MemoryMap, Platform, Segment

_MAX_SEGMENTS = 96  # Windows loads no more, and no linker makes as many
_TOP_ADDRESS = 1 << 45  # the decompiler reserves all memory below a program's end
_MAX_OVERLAP = 4  # how often segments may repeat the bytes of the file
_LONGEST_NAME = 2048


class DecodedProgram(Protocol):
    """What reading a jump table needs of the analysis."""

    @property
    def image(self) -> LoadedImage: ...

    @property
    def code(self) -> Mapping[int, Instruction]: ...

    @property
    def references(self) -> Mapping[int, Sequence[int]]: ...


class Processor(Protocol):
    """What the analysis asks of an instruction set. Each is a module."""

    def decode(self, image: LoadedImage, start: int, stop: int) -> Iterator[Instruction]:
        """The instructions that begin in [start, stop), one after the other."""

    def stub_slot(self, code: Mapping[int, Instruction], address: int) -> int | None:
        """The slot that the code at `address` jumps through at once, as a PLT stub does."""

    def find_main(self, image: LoadedImage, code: Mapping[int, Instruction]) -> int | None:
        """The function that the start-up code runs as `main`."""

    def jump_table(
        self, program: DecodedProgram, body: Sequence[Instruction], jump: int
    ) -> list[int]:
        """The targets of a table jump that the decompiler gave up on; none if it is no table."""

    def stand_in(self, image: LoadedImage, call: Instruction) -> bytes | None:
        """Code of the same length and effect, where the decompiler would misread this call."""

    def effects(self, text: str, pointer_size: int) -> Effects:
        """What the instruction of this text does to registers and memory."""

    def convention(self, platform: Platform) -> Convention: ...

    def kernel_entry(self, platform: Platform, text: str) -> KernelEntry | None:
        """How the instruction of this text calls Linux, if it does."""


LINUX_X86_64 = Platform("x86", "x86:LE:64:default:gcc", 8)
LINUX_X86_32 = Platform("x86", "x86:LE:32:default:gcc", 4)
LINUX_AARCH64 = Platform("AARCH64", "AARCH64:LE:64:v8A:default", 8)
WINDOWS_X86_64 = Platform("x86", "x86:LE:64:default:windows", 8)


@dataclass(frozen=True)
class Symbol:
    name: str  # as in the file, so not to be trusted
    size: int = 0


@dataclass
class LoadedImage(MemoryMap):
    """The memory, with all else that the file states and the analysis needs."""

    processor: Processor
    relocatable: bool = False  # if so, a plain number in an instruction is never an address
    data: list[range] = field(default_factory=list)  # where strings are looked for
    functions: dict[int, Symbol] = field(default_factory=dict)
    objects: dict[int, Symbol] = field(default_factory=dict)
    extents: dict[int, int] = field(default_factory=dict)  # function start: end, from unwind tables
    handler_tables: dict[int, int] = field(default_factory=dict)  # function start: its table
    import_slots: dict[int, str] = field(default_factory=dict)  # slot: the function it will hold
    constant_slots: set[int] = field(default_factory=set)  # written by the dynamic linker alone
    got: int | None = None  # what 32-bit position-independent code counts its data from
    interpreter: str | None = None

    def fixed_pointer(self, slot: int | None) -> int | None:
        """The address in a GOT slot that points into this program."""
        fixed = slot in self.constant_slots and slot not in self.import_slots
        return self.read_pointer(slot) if slot and fixed else None

    def without_helper_calls(self, body: Sequence[Instruction]) -> LoadedImage:
        """The image as the decompiler should see it. This one stays as it is."""
        patches = {i.address: code for i in body if (code := self.processor.stand_in(self, i))}
        if not patches:
            return self
        view = replace(self, segments=[replace(s, data=s.data.copy()) for s in self.segments])
        for address, code in patches.items():
            view._write(address, code)
        return view

    def write_pointer(self, address: int, value: int) -> None:
        size = self.platform.pointer_size
        self._write(address, (value % 256**size).to_bytes(size, "little"))

    def _write(self, address: int, content: bytes) -> None:
        segment = self.segment_at(address)
        if segment and (offset := address - segment.start) + len(content) <= len(segment.data):
            segment.data[offset : offset + len(content)] = content


class Mapped(NamedTuple):
    """What a header claims of a segment."""

    start: int
    size: int
    offset: int
    file_size: int
    writable: bool = False
    executable: bool = False


def map_segments(content: bytes, claims: Sequence[Mapped], platform: Platform) -> list[Segment]:
    if not claims:
        raise Unsupported("it has no loadable segment")
    if len(claims) > _MAX_SEGMENTS:
        raise Unsupported(f"it claims {len(claims)} segments")
    end = max(claim.start + claim.size for claim in claims)
    if end > min(_TOP_ADDRESS, 256**platform.pointer_size):
        raise Unsupported(f"it claims memory up to {end:#x}")
    parts = [memoryview(content)[c.offset : c.offset + min(c.file_size, c.size)] for c in claims]
    if sum(map(len, parts)) > _MAX_OVERLAP * len(content):
        raise Unsupported("its segments load the same bytes over and over")
    return [
        Segment(claim.start, claim.size, bytearray(part), claim.writable, claim.executable)
        for claim, part in zip(claims, parts, strict=True)
    ]


def disjoint(regions: Sequence[range]) -> list[range]:
    """In order, and with no address twice."""
    kept: list[range] = []
    for region in sorted(regions, key=lambda region: region.start):
        if rest := range(max(region.start, kept[-1].stop if kept else 0), region.stop):
            kept.append(rest)
    return kept


def text_at(table: bytes, offset: int) -> str:
    """The name that starts there and ends with a NUL."""
    return table[offset : offset + _LONGEST_NAME].partition(b"\0")[0].decode(errors="replace")
