"""Load an ELF file at the addresses that Ghidra would give it."""

import struct
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from nxrev_ghidra.errors import Unsupported
from nxrev_ghidra.native.arch import aarch64, x86
from nxrev_ghidra.native.image import (
    LINUX_AARCH64,
    LINUX_X86_32,
    LINUX_X86_64,
    LoadedImage,
    Mapped,
    Processor,
    Symbol,
    disjoint,
    map_segments,
    text_at,
)
from nxrev_ghidra.native.loaders.elf_tables import (
    ElfTables,
    ProgramHeader,
    Relocation,
    SectionHeader,
    SymbolEntry,
    Tag,
)
from nxrev_ghidra.records import Platform, Section, permissions

MAGIC = b"\x7fELF"


class _ElfMachine(NamedTuple):
    name: str
    platform: Platform
    processor: Processor
    pie_base: int
    # Its numbers for the kinds of relocation:
    absolute: int
    got_slot: int
    plt_slot: int
    relative: int
    resolved: int  # the slot gets whichever variant of a function a resolver picks


_MACHINES = {
    62: _ElfMachine("x86-64", LINUX_X86_64, x86, 0x100000, 1, 6, 7, 8, 37),
    3: _ElfMachine("x86", LINUX_X86_32, x86, 0x10000, 1, 6, 7, 8, 42),
    183: _ElfMachine("AArch64", LINUX_AARCH64, aarch64, 0x100000, 257, 1025, 1026, 1027, 1032),
}
_OTHER_MACHINES = {8: "MIPS", 20: "PowerPC", 21: "PowerPC", 40: "ARM", 83: "AVR", 243: "RISC-V"}
_ET_DYN, _DF_1_PIE = 3, 1 << 27
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP, _PT_EH_FRAME, _PT_RELRO = 1, 2, 3, 0x6474E550, 0x6474E552
_PF_X, _PF_W = 1, 2
_SHT_PROGBITS, _SHT_SYMTAB, _SHT_RELA = 1, 2, 4
_SHF_WRITE, _SHF_ALLOC, _SHF_EXECINSTR = 1, 2, 4
_STT_NOTYPE, _STT_OBJECT, _STT_FUNC, _STT_IFUNC, _STB_GLOBAL = 0, 1, 2, 10, 1
_REAL_SECTIONS = range(1, 0xFF00)
_NOT_DATA = (".eh_frame", ".gcc_except_table", ".got", ".interp")
_HOOK_TABLES = ("preinit_array", "init_array", "fini_array")
_LINKER_TABLES = ("HASH", "GNU_HASH", "SYMTAB", "STRTAB", "VERSYM", "VERNEED", "REL", "RELA")
_MAX_SECTIONS = 1024
_MAX_TAGS = 1024
_MAX_HOOKS = 1 << 14


def load(content: bytes) -> LoadedImage:
    try:
        return _ElfLoader(content).load()
    except struct.error:
        raise Unsupported("its ELF header is cut short") from None


def _machine(content: bytes) -> _ElfMachine:
    # Linux goes by the machine alone, so a false class or byte order does not stop a program.
    (number,) = struct.unpack_from("<H", content, 18)
    if number in _MACHINES:
        return _MACHINES[number]
    if content[5] == 2:
        (number,) = struct.unpack_from(">H", content, 18)
        raise Unsupported(f"it is a big-endian ELF for {_OTHER_MACHINES.get(number, number)}")
    raise Unsupported(f"it is an ELF for {_OTHER_MACHINES.get(number, f'machine {number}')}")


class _ElfLoader:
    def __init__(self, content: bytes) -> None:
        self.content = content
        self.machine = machine = _machine(content)
        self.tables = ElfTables(content, machine.platform.pointer_size)
        self.headers = self.tables.segments()
        self.sections = self.tables.sections()[:_MAX_SECTIONS]
        loads = [h for h in self.headers if h.kind == _PT_LOAD and h.size]
        relocatable = self.tables.header.kind == _ET_DYN
        from_zero = any(header.address < 0x1000 for header in loads)
        self.shift = machine.pie_base if relocatable and from_zero else 0
        segments = map_segments(content, list(map(self._mapped, loads)), machine.platform)
        self.image = LoadedImage(
            machine.platform, segments, machine.processor, relocatable, shift=self.shift
        )
        dynamic = self._header(_PT_DYNAMIC)
        table = self._bytes(dynamic.address, len(content)) if dynamic else b""
        self.all_tags = list(islice(self.tables.tags(table), _MAX_TAGS))
        self.tags = dict(self.all_tags)
        self.names = self._tagged(Tag.STRTAB, Tag.STRSZ)
        self.symbols = list(self.tables.symbols(self._dynamic_symbols(), self.names))
        self.resolvers: dict[int, str] = {}

    def load(self) -> LoadedImage:
        image, entry = self.image, self.tables.header.entry
        self._describe()
        self._find_regions()
        if entry and image.code_at(entry + self.shift):
            image.entry = entry + self.shift
        self._read_symbols()
        self._relocate()
        self._read_hooks()
        self._read_unwind_records()
        return image

    def _header(self, kind: int) -> ProgramHeader | None:
        return next((header for header in self.headers if header.kind == kind), None)

    def _section(self, name: str) -> SectionHeader | None:
        return next((section for section in self.sections if section.name == name), None)

    def _mapped(self, header: ProgramHeader) -> Mapped:
        access = bool(header.flags & _PF_W), bool(header.flags & _PF_X)
        start = header.address + self.shift
        return Mapped(start, header.size, header.offset, header.file_size, *access)

    def _stored(self, address: int, size: int) -> range:
        return self.image.stored(address + self.shift, size)

    def _bytes(self, address: int, size: int) -> bytes:
        region = self._stored(address, size)
        return self.image.read(region.start, len(region))

    def _tagged(self, start: Tag, size: Tag) -> bytes:
        return self._bytes(self.tags[start], self.tags.get(size, 0)) if start in self.tags else b""

    def _linker_tables(self) -> list[int]:
        return [self.tags[Tag[name]] for name in _LINKER_TABLES if Tag[name] in self.tags]

    def _dynamic_symbols(self) -> bytes:
        """No tag gives this table's size: it ends where the next table starts."""
        if (start := self.tags.get(Tag.SYMTAB)) is None:
            return b""
        sizes = [at - start for at in self._linker_tables() if at > start]
        if not sizes and (section := self._section(".dynsym")):
            sizes = [section.size]
        return self._bytes(start, min(sizes, default=len(self.content)))

    def _describe(self) -> None:
        image = self.image
        if interpreter := self._header(_PT_INTERP):
            image.interpreter = text_at(self.content, interpreter.offset)
        image.libraries = [text_at(self.names, at) for t, at in self.all_tags if t == Tag.NEEDED]
        kind = "executable"
        if image.relocatable:
            runs = interpreter or self.tags.get(Tag.FLAGS_1, 0) & _DF_1_PIE
            kind = "position-independent executable" if runs else "shared library"
        image.format = f"ELF {8 * image.platform.pointer_size}-bit {self.machine.name} {kind}"
        for name, _, flags, address, offset, size, _ in self.sections[1:]:
            access = permissions(bool(flags & _SHF_WRITE), bool(flags & _SHF_EXECINSTR))
            if flags & _SHF_ALLOC:
                image.sections.append(Section(name, address + self.shift, size, access, offset))
            else:
                image.sections.append(Section(name, None, size, "---", offset))
        if Tag.PLTGOT in self.tags:
            image.got = self.tags[Tag.PLTGOT] + self.shift

    def _find_regions(self) -> None:
        image = self.image
        for section in self.sections:
            if section.kind == _SHT_PROGBITS and section.flags & _SHF_ALLOC:
                region = self._stored(section.address, section.size)
                if section.flags & _SHF_EXECINSTR:
                    image.code.append(region)
                elif not section.name.startswith(_NOT_DATA):
                    image.data.append(region)
        entry = self.tables.header.entry
        if not any(image.code) or (entry and not image.code_at(entry + self.shift)):
            stored = [(s, image.stored(s.start, s.size)) for s in image.segments]
            image.code = [self._without_tables(r) for segment, r in stored if segment.executable]
            image.data = [region for _, region in stored]
        image.code, image.data = disjoint(image.code), disjoint(image.data)

    def _without_tables(self, region: range) -> range:
        """Where all read-only matter shares one segment, the code lies between these tables."""
        entry = self.tables.header.entry + self.shift
        unwind = [h.address + self.shift for h in self.headers if h.kind == _PT_EH_FRAME]
        linker = [self.tags.get(Tag.JMPREL, 0) + self.tags.get(Tag.PLTRELSZ, 0)]
        before = [at + self.shift for at in linker + self._linker_tables()]
        if entry not in region:
            return region
        start = max(at for at in [region.start, *before] if at <= entry)
        return range(start, min(at for at in [region.stop, *unwind] if at > entry))

    def _all_symbols(self) -> Iterator[SymbolEntry]:
        yield from self.symbols
        table = next((section for section in self.sections if section.kind == _SHT_SYMTAB), None)
        if table and table.link < len(self.sections):
            names = self.tables.body(self.sections[table.link])
            yield from self.tables.symbols(self.tables.body(table), names)

    def _read_symbols(self) -> None:
        defined = [s for s in self._all_symbols() if s.name and s.section in _REAL_SECTIONS]
        # Of several names for one address, the last is kept: the plainest, as puts for _IO_puts.
        defined.sort(key=lambda s: (not s.name.startswith("_"), -len(s.name), s.name))
        for entry in defined:
            kind, address = entry.kind, entry.value + self.shift
            symbol = Symbol(entry.name.partition("@")[0], entry.size)
            exported_label = kind == _STT_NOTYPE and entry.binding == _STB_GLOBAL
            if kind == _STT_IFUNC:
                self.resolvers[address] = symbol.name
            elif kind == _STT_FUNC:
                self.image.functions[address] = symbol
            elif exported_label and self.image.code_at(address):  # as assemblers leave them
                self.image.functions.setdefault(address, symbol)
            elif kind == _STT_OBJECT and symbol.size and self.image.segment_at(address):
                self.image.objects[address] = symbol

    def _relocations(self) -> Iterator[Relocation]:
        read = self.tables.relocations
        yield from read(self._tagged(Tag.RELA, Tag.RELASZ), addends=True)
        yield from read(self._tagged(Tag.REL, Tag.RELSZ), addends=False)
        addends = self.tags.get(Tag.PLTREL) == Tag.RELA
        yield from read(self._tagged(Tag.JMPREL, Tag.PLTRELSZ), addends=addends)
        places = self.tables.packed_places(self._tagged(Tag.RELR, Tag.RELRSZ))
        for place in islice(places, len(self.content) // self.image.platform.pointer_size):
            yield Relocation(place, self.machine.relative, 0, None)
        for name in () if self.tags else (".rela.plt", ".rela.dyn", ".rel.plt", ".rel.dyn"):
            if section := self._section(name):
                yield from read(self.tables.body(section), addends=section.kind == _SHT_RELA)

    def _got(self) -> range:
        if section := self._section(".got"):
            return self._stored(section.address, section.size)
        # Linkers put it after the dynamic table, in what is made read-only at start-up.
        dynamic, fixed = self._header(_PT_DYNAMIC), self._header(_PT_RELRO)
        if dynamic and fixed and not self.sections:
            return self._stored(dynamic.address, fixed.address + fixed.size - dynamic.address)
        return range(0)

    def _relocate(self) -> None:
        image, got = self.image, self._got()
        size = image.platform.pointer_size
        for relocation in self._relocations():
            place = relocation.place + self.shift
            if image.segment_at(place) and (value := self._resolve(place, relocation)) is not None:
                image.write_pointer(place, value)
                image.pointers[place] = value % 256**size
                if place in got or relocation.kind == self.machine.plt_slot:
                    image.constant_slots.add(place)
        if not image.relocatable:  # the linker has filled these slots itself
            filled = (at for at in got[::size] if at not in image.import_slots)
            image.constant_slots.update(
                at for at in filled if image.segment_at(image.read_pointer(at))
            )

    def _resolve(self, place: int, relocation: Relocation) -> int | None:
        """The address that belongs at `place`. One that is not in this file is noted instead."""
        image, machine = self.image, self.machine
        _, kind, index, addend = relocation
        if addend is None:
            addend = image.read_pointer(place)
        if kind == machine.relative:
            return addend + self.shift
        names_symbol = kind in (machine.absolute, machine.got_slot, machine.plt_slot)
        if kind == machine.resolved:
            resolver = addend + self.shift
            image.import_slots[place] = self.resolvers.get(resolver, f"ifunc_{resolver:08x}")
        elif names_symbol and index < len(self.symbols):
            symbol = self.symbols[index]
            if symbol.section and symbol.kind != _STT_IFUNC:
                return symbol.value + self.shift + (addend if kind == machine.absolute else 0)
            is_function = symbol.kind in (_STT_FUNC, _STT_IFUNC)
            # An ordinary variable may start out as an import and be changed: it is no slot.
            if kind == machine.plt_slot or (kind == machine.got_slot and is_function):
                image.import_slots[place] = symbol.name
            else:
                name = f"PTR_{symbol.name}_{place:08x}"
                image.objects.setdefault(place, Symbol(name, image.platform.pointer_size))
        return None

    def _read_hooks(self) -> None:
        image = self.image
        for name in _HOOK_TABLES:
            # The dynamic linker goes by the tags, whatever the section table claims.
            if (tag := Tag[name.upper()]) in self.tags:
                table = self._stored(self.tags[tag], self.tags.get(Tag[f"{tag.name}SZ"], 0))
            elif section := self._section(f".{name}"):
                table = self._stored(section.address, section.size)
            else:
                continue
            places = table[:: image.platform.pointer_size][:_MAX_HOOKS]
            image.hooks[name] = [image.read_pointer(place) for place in places]
            image.pointers.update(zip(places, image.hooks[name], strict=True))
        for tag in (Tag.INIT, Tag.FINI):
            if tag in self.tags:
                image.functions.setdefault(self.tags[tag] + self.shift, Symbol(f"_DT_{tag.name}"))

    def _read_unwind_records(self) -> None:
        """Each function's start, end and table of exception handlers from .eh_frame.

        Compilers all store the start in 4 relative bytes; any other is dropped.
        """
        image = self.image
        if section := self._section(".eh_frame"):
            records = self._stored(section.address, section.size)
        elif header := self._header(_PT_EH_FRAME):
            link = header.address + 4
            link += image.read_int(link + self.shift, 4, signed=True)
            records = self._stored(link, len(self.content))
        else:
            return
        place = records.start
        while place in records and (length := image.read_int(place, 4)):
            start = place + 8 + image.read_int(place + 8, 4, signed=True)
            if image.read_int(place + 4, 4) and image.code_at(start):
                image.extents[start] = start + image.read_int(place + 12, 4)
                if table := self._handler_table(place):
                    image.handler_tables[start] = table
            place += 4 + length

    def _handler_table(self, record: int) -> int | None:
        """The only further data of a record, counted from its own place or from zero."""
        image, field = self.image, record + 17
        size = image.read_int(record + 16, 1)
        if size not in (4, 8) or not (value := image.read_int(field, size, signed=True)):
            return None
        common = record + 4 - image.read_int(record + 4, 4)
        if not image.read(common + 9, 4).startswith((b"zPL", b"zL")):
            return None
        return next((at for at in (field + value, value) if image.segment_at(at)), None)
