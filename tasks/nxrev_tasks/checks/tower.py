"""Proves a tower's key against its file: each floor is decrypted and emulated."""

from collections.abc import Iterator, Sequence

import unicorn
from unicorn import x86_const as registers

from nxrev_tasks.families.tower.floor import MOST_INSTRUCTIONS
from nxrev_tasks.families.tower.language import BASE, MAPPED_BYTES
from nxrev_tasks.families.tower.tower_file import packed_words, unpack, words_of

# A region of our own, with the address to return to, the part, and the stack above them.
_RETURN, _PART, _STACK, _REGION_BYTES = 0x10000, 0x11000, 0x1FFF8, 0x10000
_ENTRY_AT = 24


def faults(tower: bytes, parts: Sequence[str]) -> Iterator[str]:
    """Stops at the first floor that stays shut, since those above it cannot be read."""
    fix = "generate the task again"
    floors = list(unpack(tower, parts))
    if len(floors) != len(parts):
        yield f"the file has {len(floors)} floors and the key {len(parts)}; {fix}"
        return
    for number, (part, (floor, digits)) in enumerate(zip(parts, floors, strict=True), 1):
        words = words_of(part)
        if digits != len(part) or emulate(floor, words) != 1:
            yield f"floor {number} does not open for its part; {fix}"
            return
        # Which bit is changed differs from floor to floor.
        near = [word ^ (at == number % len(words)) << number % 32 for at, word in enumerate(words)]
        if any(emulate(floor, wrong) != 0 for wrong in (near, [0] * len(words))):
            yield f"floor {number} does not refuse a wrong part; {fix}"
        spellings = (part.encode(), bytes.fromhex(part), packed_words(words))
        if any(spelling in content for spelling in spellings for content in (tower, floor)):
            yield f"the part of floor {number} is readable; {fix}"


def emulate(floor: bytes, words: Sequence[int]) -> int | None:
    """What the floor returns. None if it crashes, or takes more instructions than promised."""
    machine = unicorn.Uc(unicorn.UC_ARCH_X86, unicorn.UC_MODE_64)
    try:
        machine.mem_map(BASE, MAPPED_BYTES)
        machine.mem_map(_RETURN, _REGION_BYTES)
        machine.mem_write(BASE, floor)
        machine.mem_write(_PART, packed_words(words))
        machine.mem_write(_STACK, _RETURN.to_bytes(8, "little"))
        machine.reg_write(registers.UC_X86_REG_RSP, _STACK)
        machine.reg_write(registers.UC_X86_REG_RDI, _PART)
        entry = int.from_bytes(floor[_ENTRY_AT : _ENTRY_AT + 8], "little")
        machine.emu_start(entry, _RETURN, count=MOST_INSTRUCTIONS)
    except unicorn.UcError:
        return None
    has_returned = machine.reg_read(registers.UC_X86_REG_RIP) == _RETURN
    return int(machine.reg_read(registers.UC_X86_REG_EAX)) if has_returned else None
