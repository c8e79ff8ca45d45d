"""Read the data by its symbols, and try each shape of the check until one yields a whole flag.

No instruction is read, so the version of Go that compiled the program does not matter.
"""

import io
import re
import struct
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from elftools.elf.elffile import ELFFile

image = Path("task/checker").read_bytes()
elf = ELFFile(io.BytesIO(image))
symbols = {
    symbol.name: symbol["st_value"]
    for table in elf.iter_sections("SHT_SYMTAB")
    for symbol in table.iter_symbols()  # type: ignore[attr-defined]
}


def read(address: int, size: int) -> bytes:
    offset = next(elf.address_offsets(address))
    return image[offset : offset + size]


archive = read(*struct.unpack("<2Q", read(symbols["main.archive"], 16)))
tuning = struct.unpack("<4I", read(symbols["main.tuning"], 16))


def characters(walk: int, mask: int, rekey: int) -> Iterator[int]:
    at, a, b, key = tuning
    while at + 1 < len(archive):
        byte, after = archive[at : at + 2]
        swapped = (byte ^ key) << 4 | (byte ^ key) >> 4
        character = (byte ^ key, byte - key, key - byte, swapped)[mask] & 0xFF
        yield character
        key = (key + character, key ^ after, key * 5 + 1)[rekey] & 0xFF
        at, a, b = (
            (at + a, a + b, b),
            (at + a + b * (after & 63), a, b),
            (at + (a & 4095) + 2, (a * 69069 + b) & 0xFFFFFFFF, b),
            (at + a + 2, b, (a + b) % 4093),
        )[walk]


texts = [bytes(characters(*shape)) for shape in product(range(4), range(4), range(3))]
[flag] = {
    found[0]
    for text in texts
    for way in (text, text[::-1])
    if (found := re.search(rb"fresh\{\w{30,}\}", way))
}
print("ANSWER:", flag.decode())
