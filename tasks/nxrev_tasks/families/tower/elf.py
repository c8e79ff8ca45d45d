"""A floor as an ELF file that runs when it is mapped as it stands."""

import struct

from nxrev_tasks.families.tower.language import BASE, DATA, MAPPED_BYTES, SCRATCH
from nxrev_tasks.families.tower.x86 import Assembler

_PAGE = 0x1000
_NAMES = b"\0.data\0.text\0.shstrtab\0\0"
_IDENT = b"\x7fELF\x02\x01\x01"
_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SECTION = struct.Struct("<IIQQQQIIQQ")


def floor_file(memory: list[int], text: Assembler) -> bytes:
    """The entry point is the start of `text`."""
    data_at, data = DATA - BASE, struct.pack(f"<{len(memory)}I", *memory)
    # Processors and emulators are slow to write to a page that has code in it.
    text_at = -(-(data_at + len(data)) // _PAGE) * _PAGE
    code = text.link(BASE + text_at)
    names_at = text_at + -(-len(code) // 8) * 8
    sections_at = names_at + len(_NAMES)
    sections = [
        bytes(_SECTION.size),
        _SECTION.pack(1, 1, 0b011, DATA, data_at, len(data), 0, 0, 4, 0),
        _SECTION.pack(7, 1, 0b111, BASE + text_at, text_at, len(code), 0, 0, 16, 0),
        _SECTION.pack(13, 3, 0, 0, names_at, len(_NAMES), 0, 0, 1, 0),
    ]
    places = (BASE + text_at, _HEADER.size, sections_at)
    sizes = (_HEADER.size, _SEGMENT.size, 1, _SECTION.size, len(sections))
    file = _HEADER.pack(_IDENT, 2, 62, 1, *places, 0, *sizes, len(sections) - 1)
    file += _SEGMENT.pack(1, 0b111, 0, BASE, BASE, names_at, MAPPED_BYTES, _PAGE)
    for at, content in ((data_at, data), (text_at, code), (names_at, _NAMES + b"".join(sections))):
        file = file.ljust(at, b"\0") + content
    assert BASE + len(file) <= SCRATCH
    return file
