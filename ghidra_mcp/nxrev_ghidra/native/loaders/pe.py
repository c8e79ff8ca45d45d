"""Load a Windows program for x86-64 at its preferred base, as Ghidra does."""

import struct
from typing import Any

from nxrev_ghidra.errors import Unsupported
from nxrev_ghidra.native.arch import x86
from nxrev_ghidra.native.image import (
    WINDOWS_X86_64,
    LoadedImage,
    Mapped,
    Symbol,
    disjoint,
    map_segments,
    text_at,
)
from nxrev_ghidra.records import Section, permissions

MAGIC = b"MZ"

_AMD64, _PE32_PLUS = 0x8664, 0x20B
_OTHER_MACHINES = {0x14C: "32-bit x86", 0x1C4: "ARM", 0xAA64: "ARM64"}
_EXPORTS, _IMPORTS, _UNWIND, _RELOCATIONS, _TLS, _DOT_NET = 0, 1, 3, 5, 9, 14
_EXECUTE, _WRITE = 0x20000000, 0x80000000
_ADDRESS_64 = 10  # a kind of relocation
_CHAINED = 4 << 3  # unwind data of a further part of a function
_HAS_HANDLER = 3 << 3  # then the codes are followed by a routine, and by its table
_TLS_CALLBACKS = 24  # the offset of their list's address
_MAX_CALLBACKS = 256
_SYMBOL = struct.Struct("<8sIhHBB")
_FUNCTION_TYPE, _EXTERNAL = 0x20, 2
_NOT_DATA = (".pdata", ".xdata", ".idata", ".reloc", ".rsrc", ".debug")


def load(content: bytes) -> LoadedImage:
    pe = _parse(content)
    base = pe.OPTIONAL_HEADER.ImageBase
    headers = Mapped(base, pe.OPTIONAL_HEADER.SizeOfHeaders, 0, pe.OPTIONAL_HEADER.SizeOfHeaders)
    parts = [_mapped(base, section) for section in pe.sections]
    first = min((part.start for part in parts), default=base)
    headers = headers._replace(size=min(headers.size, first - base))
    segments = map_segments(content, [p for p in [headers, *parts] if p.size], WINDOWS_X86_64)
    image = LoadedImage(WINDOWS_X86_64, segments, x86, relocatable=True)
    image.format = (
        f"PE 64-bit x86-64 Windows {'library' if pe.FILE_HEADER.IMAGE_FILE_DLL else 'executable'}"
    )
    _read_sections(image, pe, parts, content)
    if image.code_at(entry := base + pe.OPTIONAL_HEADER.AddressOfEntryPoint):
        image.entry = entry
    _read_links(image, pe)
    _read_symbols(image, pe, parts, content)
    _read_unwind_ranges(image, base, _directory(image, pe, _UNWIND))
    _read_pointers(image, base, _directory(image, pe, _RELOCATIONS))
    _read_callbacks(image, _directory(image, pe, _TLS))
    if any(_directory(image, pe, _DOT_NET)):
        raise Unsupported("it is .NET bytecode")
    return image


def _parse(content: bytes) -> Any:
    import pefile  # here, so that ELF programs do not wait for it

    try:
        pe = pefile.PE(data=content, fast_load=True)
        machine = pe.FILE_HEADER.Machine
        supported = (machine, pe.OPTIONAL_HEADER.Magic) == (_AMD64, _PE32_PLUS)
        if supported:
            pe.parse_data_directories([_EXPORTS, _IMPORTS])
    except Exception as error:  # pefile meets damage with exceptions of every kind
        raise Unsupported("its PE structures are missing or damaged") from error
    if not supported:
        raise Unsupported(f"it is a PE for {_OTHER_MACHINES.get(machine, f'machine {machine:#x}')}")
    return pe


def _mapped(base: int, section: Any) -> Mapped:
    stored, flags = section.SizeOfRawData, section.Characteristics
    start, size = base + section.VirtualAddress, section.Misc_VirtualSize or stored
    access = bool(flags & _WRITE), bool(flags & _EXECUTE)
    return Mapped(start, size, section.PointerToRawData, stored, *access)


def _directory(image: LoadedImage, pe: Any, index: int) -> bytes:
    entries = pe.OPTIONAL_HEADER.DATA_DIRECTORY
    if index >= len(entries) or not entries[index].VirtualAddress:
        return b""
    start = pe.OPTIONAL_HEADER.ImageBase + entries[index].VirtualAddress
    return image.read(start, len(image.stored(start, entries[index].Size)))


def _long_name(pe: Any, content: bytes, offset: int) -> str:
    """Names of more than 8 bytes are kept behind the symbol table."""
    header = pe.FILE_HEADER
    names = header.PointerToSymbolTable + header.NumberOfSymbols * _SYMBOL.size
    return text_at(content, names + offset)


def _read_sections(image: LoadedImage, pe: Any, parts: list[Mapped], content: bytes) -> None:
    for section, part in zip(pe.sections, parts, strict=True):
        name = text_at(section.Name, 0)
        if name.startswith("/") and name[1:].isdecimal():
            name = _long_name(pe, content, int(name[1:]))
        access = permissions(part.writable, part.executable)
        image.sections.append(Section(name, part.start, part.size, access, part.offset))
        if part.executable:
            image.code.append(image.stored(part.start, part.size))
        elif not name.startswith(_NOT_DATA):
            image.data.append(image.stored(part.start, part.size))
    image.code, image.data = disjoint(image.code), disjoint(image.data)


def _read_links(image: LoadedImage, pe: Any) -> None:
    for module in getattr(pe, "DIRECTORY_ENTRY_IMPORT", ()):
        library = text_at(module.dll, 0)
        image.libraries.append(library)
        for entry in module.imports:
            name = text_at(entry.name, 0) if entry.name else f"Ordinal_{entry.ordinal}"
            if image.segment_at(entry.address):
                image.import_slots[entry.address] = name
                image.import_libraries[name] = library
    for export in getattr(getattr(pe, "DIRECTORY_ENTRY_EXPORT", None), "symbols", ()):
        if image.code_at(address := pe.OPTIONAL_HEADER.ImageBase + (export.address or 0)):
            name = text_at(export.name, 0) if export.name else f"Ordinal_{export.ordinal}"
            image.functions[address] = Symbol(name)


def _read_symbols(image: LoadedImage, pe: Any, parts: list[Mapped], content: bytes) -> None:
    """The COFF table that MinGW and Go leave. It gives no sizes, so only functions are taken."""
    start, count = pe.FILE_HEADER.PointerToSymbolTable, pe.FILE_HEADER.NumberOfSymbols
    table = content[start : start + count * _SYMBOL.size] if start else b""
    place = 0
    while place + _SYMBOL.size <= len(table):
        field, value, section, kind, storage, extra = _SYMBOL.unpack_from(table, place)
        place += _SYMBOL.size * (1 + extra)
        if not 0 < section <= len(parts) or (kind != _FUNCTION_TYPE and storage != _EXTERNAL):
            continue
        address = parts[section - 1].start + value
        if image.code_at(address) and not _is_import_thunk(image, address):
            name = text_at(field, 0) or _long_name(pe, content, int.from_bytes(field[4:], "little"))
            if kind == _FUNCTION_TYPE or address not in image.functions:
                image.functions[address] = Symbol(name)


def _is_import_thunk(image: LoadedImage, address: int) -> bool:
    code = {i.address: i for i in x86.decode(image, address, address + 1)}
    return x86.stub_slot(code, address) in image.import_slots


def _read_unwind_ranges(image: LoadedImage, base: int, table: bytes) -> None:
    owner = None
    for start, end, unwind in struct.iter_unpack("<III", table[: len(table) // 12 * 12]):
        if not image.code_at(base + start):
            continue
        continues = owner is not None and image.extents[owner] == base + start
        if owner is None or not (continues and image.read_int(base + unwind, 1) & _CHAINED):
            owner = base + start
        image.extents[owner] = base + end
        if image.read_int(base + unwind, 1) & _HAS_HANDLER:
            codes = image.read_int(base + unwind + 2, 1)
            image.handler_tables[owner] = base + unwind + 8 + 2 * (codes + codes % 2)


def _read_pointers(image: LoadedImage, base: int, table: bytes) -> None:
    """Nothing moves, but the relocations tell which words are addresses."""
    place = 0
    while place + 8 <= len(table):
        page, size = struct.unpack_from("<II", table, place)
        block = table[place + 8 : place + size]
        for (entry,) in struct.iter_unpack("<H", block[: len(block) // 2 * 2]):
            if entry >> 12 == _ADDRESS_64 and image.segment_at(at := base + page + entry % 4096):
                image.pointers[at] = image.read_pointer(at)
        place += max(size, 8)


def _read_callbacks(image: LoadedImage, tls: bytes) -> None:
    table = int.from_bytes(tls[_TLS_CALLBACKS : _TLS_CALLBACKS + 8], "little")
    for place in range(table, table + 8 * _MAX_CALLBACKS, 8) if table else ():
        if not (callback := image.read_pointer(place)):
            break
        image.hooks.setdefault("tls_callbacks", []).append(callback)
        image.pointers[place] = callback
