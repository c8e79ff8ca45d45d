"""Gives a stripped program debug sections of our own making."""

import struct
from typing import NamedTuple

_SECTION = struct.Struct("<IIQQQQIIQQ")
_TABLE_OFFSET_AT, _SECTION_COUNT_AT = 40, 60  # in the ELF header
_PROGBITS, _ALLOCATED = 1, 2
# A compilation unit with no children, and two attributes: its name and its line table's offset.
_ABBREVIATIONS = bytes((1, 0x11, 0, 0x03, 0x08, 0x10, 0x17, 0, 0, 0))


class _Header(NamedTuple):
    name: int = 0
    kind: int = _PROGBITS
    flags: int = 0
    address: int = 0
    offset: int = 0
    size: int = 0
    link: int = 0
    info: int = 0
    alignment: int = 1
    entry_size: int = 0


def around_line_table(source_name: bytes, line_table: bytes) -> dict[bytes, bytes]:
    """The least that tools need to find a line table."""
    unit = struct.pack("<HIBB", 4, 0, 8, 1) + source_name + b"\0" + bytes(4)
    return {
        b".debug_info": struct.pack("<I", len(unit)) + unit,
        b".debug_abbrev": _ABBREVIATIONS,
        b".debug_line": line_table,
    }


def with_sections(program: bytes, sections: dict[bytes, bytes]) -> bytes:
    """What is loaded stays as it is. The linker puts all else after it, which is laid out anew."""
    old = _headers(program)
    loaded = [name for name, header in old.items() if header.flags & _ALLOCATED or not name]
    contents = {
        name: program[header.offset : header.offset + header.size]
        for name, header in old.items()
        if name not in loaded
    } | sections
    order = [*loaded, *contents]
    names = contents[b".shstrtab"] = b"".join(name + b"\0" for name in order)
    image = bytearray(program[: min(old[name].offset for name in old.keys() - loaded)])
    table = b""
    for name in order:
        header = old.get(name, _Header())
        if name in contents:
            image += bytes(-len(image) % 8)
            header = header._replace(offset=len(image), size=len(contents[name]))
            image += contents[name]
        link = order.index(list(old)[header.link])
        table += _SECTION.pack(*header._replace(name=names.index(name + b"\0"), link=link))
    image += bytes(-len(image) % 8)
    struct.pack_into("<Q", image, _TABLE_OFFSET_AT, len(image))
    struct.pack_into("<HH", image, _SECTION_COUNT_AT, len(order), order.index(b".shstrtab"))
    return bytes(image) + table


def _headers(program: bytes) -> dict[bytes, _Header]:
    [table] = struct.unpack_from("<Q", program, _TABLE_OFFSET_AT)
    count, names_at = struct.unpack_from("<HH", program, _SECTION_COUNT_AT)
    packed = program[table : table + count * _SECTION.size]
    headers = [_Header(*fields) for fields in _SECTION.iter_unpack(packed)]
    names = program[headers[names_at].offset :]
    return {names[header.name :].partition(b"\0")[0]: header for header in headers}
