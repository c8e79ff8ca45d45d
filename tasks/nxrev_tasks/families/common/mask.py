"""Hides a table of 16-bit words, and writes the C function that reads one back."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import add, sub, xor
from typing import Self

from nxrev_core.records.attempt import Checkpoint
from nxrev_tasks.families.common.seeded_random import SeededRandom

_U32 = 0xFFFFFFFF
# The pad of a word from `x`, which is key + index * step: in C, and the same in Python.
_PADS: dict[str, Callable[[int], int]] = {
    "x * x >> 13": lambda x: (x * x & _U32) >> 13,
    "x ^ x >> 15": lambda x: x ^ x >> 15,
    "(x >> 16) + (x >> 5)": lambda x: (x >> 16) + (x >> 5),
}
# The C operator that takes a pad off, and what puts it on.
_OPERATORS: dict[str, Callable[[int, int], int]] = {"^": xor, "-": add, "+": sub}


@dataclass(frozen=True)
class Mask:
    key: int
    step: int
    pad: str
    operator: str

    @classmethod
    def draw(cls, rng: SeededRandom) -> Self:
        key, step = (rng.between(1 << 28, _U32) | 1 for _ in range(2))
        return cls(key, step, rng.pick(list(_PADS)), rng.pick(list(_OPERATORS)))

    def hide(self, words: Iterable[int]) -> list[int]:
        pad, cover = _PADS[self.pad], _OPERATORS[self.operator]
        return [
            cover(word, pad(self.key + index * self.step & _U32)) & 0xFFFF
            for index, word in enumerate(words)
        ]

    def reader(self, holder: str) -> str:
        """`word_at(index)`, for a struct with the members key, step and words."""
        return (
            "__attribute__((noinline)) static uint16_t word_at(uint32_t index) {\n"
            f"    uint32_t x = {holder}.key + index * {holder}.step;\n"
            f"    return {holder}.words[index] {self.operator} ({self.pad});\n"
            "}"
        )

    def checkpoint(self, name: str) -> Checkpoint:
        """Reached by decompiling the pad, or by using its shift or its constants."""
        shift = int(re.findall(r">> (\d+)", self.pad)[-1])
        shifts = rf">> ?({shift}|0x{shift:x})\b"
        constants = "|".join(f"{each:x}|\\b{each}\\b" for each in (self.key, self.step))
        pattern = f"{shifts}|{constants}"
        return Checkpoint(name=name, pattern=pattern, by_model=True, output=shifts, needed=True)
