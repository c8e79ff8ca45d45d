"""Read the constants of the constructor's loop from its code, and undo the loop."""

import io
import re
from pathlib import Path

import capstone
from elftools.elf.elffile import ELFFile

NUMBER = r"(0x[0-9a-f]+|[0-9]+)"

image = Path("task/demo").read_bytes()
elf = ELFFile(io.BytesIO(image))


def read(address: int, size: int) -> bytes:
    offset = next(elf.address_offsets(address))
    return image[offset : offset + size]


def numbers(pattern: str) -> list[int]:
    return [int(number, 0) for number in re.findall(pattern.replace("N", NUMBER), listing)]


init_array = next(elf.iter_sections("SHT_INIT_ARRAY"))
constructor = int.from_bytes(init_array.data()[:8], "little")
decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
code = decoder.disasm_lite(read(constructor, 256), constructor)
listing = "\n".join(f"{name} {operands}" for _, _, name, operands in code).partition("\nret")[0]

[length] = numbers(r"cmp rax, N")
[state] = numbers(r"mov eax, N")
[multiplier] = numbers(r"imul eax, eax, N")
[increment] = numbers(r"add eax, N")
[rotation] = numbers(r"rol \w+, N") or [8 - right for right in numbers(r"ror \w+, N")]
# The loop counts from -length up to 0, so the code names each table by its end.
order, expected = (read(end - length, length) for end in numbers(r"byte ptr \[\w+ \+ N\]"))

flag, previous = bytearray(length), 0
for place, total in zip(order, expected, strict=True):
    state = (state * multiplier + increment) & 0xFFFFFFFF
    rotated, previous = (total - previous) & 0xFF, total
    flag[place] = (rotated >> rotation | rotated << 8 - rotation) & 0xFF ^ state >> 24
print("ANSWER:", flag.decode())
