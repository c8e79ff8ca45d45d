"""The tables of a little-endian ELF file, read so that no claimed size or count is believed.

pyelftools walks as far as a header says, and fails as a whole on a section table that the kernel
would never look at. Here a table ends where the file does.
"""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from nxrev_ghidra.native.image import text_at


class Tag(IntEnum):
    NEEDED = 1
    PLTRELSZ = 2
    PLTGOT = 3
    HASH = 4
    STRTAB = 5
    SYMTAB = 6
    RELA = 7
    RELASZ = 8
    STRSZ = 10
    INIT = 12
    FINI = 13
    REL = 17
    RELSZ = 18
    PLTREL = 20
    JMPREL = 23
    INIT_ARRAY = 25
    FINI_ARRAY = 26
    INIT_ARRAYSZ = 27
    FINI_ARRAYSZ = 28
    PREINIT_ARRAY = 32
    PREINIT_ARRAYSZ = 33
    RELRSZ = 35
    RELR = 36
    GNU_HASH = 0x6FFFFEF5
    VERSYM = 0x6FFFFFF0
    FLAGS_1 = 0x6FFFFFFB
    VERNEED = 0x6FFFFFFE


class ElfHeader(NamedTuple):
    kind: int
    machine: int
    entry: int
    segments_at: int
    sections_at: int
    segment_count: int
    section_count: int
    names_index: int


class ProgramHeader(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    file_size: int
    size: int


class SectionHeader(NamedTuple):
    name: str
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int


class SymbolEntry(NamedTuple):
    name: str
    kind: int
    binding: int
    section: int
    value: int
    size: int


class Relocation(NamedTuple):
    place: int
    kind: int
    symbol: int
    addend: int | None  # None where it is stored at the place itself


def rows(layout: str, table: bytes) -> Iterator[tuple[int, ...]]:
    whole = len(table) - len(table) % struct.calcsize(f"<{layout}")
    return struct.iter_unpack(f"<{layout}", table[:whole])


class ElfTables:
    def __init__(self, content: bytes, word_size: int) -> None:
        self._content = content
        self._word_size = word_size
        self._wide = word_size == 8
        self._word = "Q" if self._wide else "I"
        self.header = ElfHeader(*struct.unpack_from(f"<16xHH4x3{self._word}8xH2xHH", content))

    def _table(self, layout: str, offset: int, count: int) -> Iterator[tuple[int, ...]]:
        return rows(layout, self._content[offset : offset + count * struct.calcsize(f"<{layout}")])

    def segments(self) -> list[ProgramHeader]:
        extent = self.header.segments_at, self.header.segment_count
        if self._wide:
            return [ProgramHeader(*row) for row in self._table("IIQQ8xQQ8x", *extent)]
        table = self._table("III4xIII4x", *extent)
        return [ProgramHeader(kind, flags, *rest) for kind, *rest, flags in table]

    def sections(self) -> list[SectionHeader]:
        header = self.header
        layout = "II4QI20x" if self._wide else "7I12x"
        table = list(self._table(layout, header.sections_at, header.section_count))
        if not header.sections_at or header.names_index >= len(table):
            return []
        *_, offset, size, _ = table[header.names_index]
        names = self._content[offset : offset + size]
        return [SectionHeader(text_at(names, name), *rest) for name, *rest in table]

    def body(self, section: SectionHeader) -> bytes:
        return self._content[section.offset : section.offset + section.size]

    def tags(self, table: bytes) -> Iterator[tuple[int, int]]:
        for tag, value in rows(self._word * 2, table):
            if not tag:
                return
            yield tag, value

    def symbols(self, table: bytes, names: bytes) -> Iterator[SymbolEntry]:
        for row in rows("IBxHQQ" if self._wide else "IIIBxH", table):
            name, info, section, value, size = row if self._wide else (row[0], *row[3:], *row[1:3])
            yield SymbolEntry(text_at(names, name), info & 15, info >> 4, section, value, size)

    def relocations(self, table: bytes, *, addends: bool) -> Iterator[Relocation]:
        for place, info, *addend in rows(self._word * 2 + self._word.lower() * addends, table):
            symbol, kind = divmod(info, 1 << (32 if self._wide else 8))
            yield Relocation(place, kind, symbol, addend[0] if addends else None)

    def packed_places(self, table: bytes) -> Iterator[int]:
        """DT_RELR: an even entry is a place, an odd one a bitmap of the words that follow."""
        size, following = self._word_size, 0
        bits = 8 * size - 1
        for (entry,) in rows(self._word, table):
            if entry % 2:
                yield from (following + bit * size for bit in range(bits) if entry >> bit & 2)
                following += bits * size
            else:
                yield entry
                following = entry + size
