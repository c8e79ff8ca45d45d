"""The handout: a small program that runs the floors, and then the floors, encrypted."""

import hashlib
import struct
from collections.abc import Iterator, Sequence
from functools import cache

from nxrev_tasks.families.common.compiler import compile_c
from nxrev_tasks.families.common.parts import fill
from nxrev_tasks.families.tower.language import BASE, MAPPED_BYTES

FLOORS_AT = 0x4000
_HEAD = struct.Struct("<II")  # the digits of the floor's part, and the bytes of its file
_MOST_DIGITS = 64 * 64


def pack(floors: Sequence[bytes], parts: Sequence[str]) -> bytes:
    records = (
        _HEAD.pack(len(parts[below]), len(floor)) + _crypt(floor, parts[:below])
        for below, floor in enumerate(floors)
    )
    return _lobby() + b"".join(records)


def unpack(tower: bytes, parts: Sequence[str]) -> Iterator[tuple[bytes, int]]:
    """Each floor, which is noise above a wrong part, and the digits of its own part."""
    at, below = FLOORS_AT, 0
    while at + _HEAD.size <= len(tower):
        digits, size = _HEAD.unpack_from(tower, at)
        at += _HEAD.size + size
        yield _crypt(tower[at - size : at], parts[:below]), digits
        below += 1


def words_of(part: str) -> list[int]:
    return [int(part[at : at + 8], 16) for at in range(0, len(part), 8)]


def packed_words(words: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(words)}I", *words)


def _crypt(content: bytes, below: Sequence[str]) -> bytes:
    pad = hashlib.shake_256("".join(below).encode()).digest(len(content))
    return (int.from_bytes(content) ^ int.from_bytes(pad)).to_bytes(len(content))


@cache
def _lobby() -> bytes:
    places = {"base": BASE, "mapped_bytes": MAPPED_BYTES, "floors_at": FLOORS_AT}
    program = compile_c(fill("tower/lobby.c.in", most_digits=_MOST_DIGITS, **places))
    assert len(program) <= FLOORS_AT
    return program.ljust(FLOORS_AT, b"\0")
