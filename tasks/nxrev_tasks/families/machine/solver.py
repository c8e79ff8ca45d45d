"""Unmask the table of moves, and find the cheapest walk from the start to the goal."""

import io
import struct
from itertools import product
from operator import add, sub, xor
from pathlib import Path

from elftools.elf.elffile import ELFFile

HEADER = struct.Struct("<IIBBBBBb26s")
PADS = (lambda x: x * x % 2**32 >> 13, lambda x: x ^ x >> 15, lambda x: (x >> 16) + (x >> 5))
MAX_MOVES = 42

[data] = (
    section.data()
    for section in ELFFile(io.BytesIO(Path("task/machine").read_bytes())).iter_sections()
    if section.name == ".data"
)
for place in range(0, len(data), 4):
    key, step, states, symbols, start, goal, twist, charge, alphabet = HEADER.unpack_from(
        data, place
    )
    if alphabet[:symbols].isalnum() and not any(alphabet[symbols:]):
        break
stored = struct.unpack_from(f"<{states * symbols}H", data, place + HEADER.size)


def cheapest(moves: list[tuple[int, int]], by_state: bool) -> tuple[int, str] | None:
    best = {start: (0, "")}
    for _ in range(MAX_MOVES):
        for (state, (spent, walk)), symbol in product(list(best.items()), range(symbols)):
            column = (symbol + state * twist) % symbols
            target, toll = moves[state * symbols + column if by_state else column * states + state]
            if target not in best or spent + toll < best[target][0]:
                best[target] = (spent + toll, walk + chr(alphabet[symbol]))
    return best.get(goal)


# A wrong reading has moves to states that do not exist, or loops that gain charge.
for pad, uncover, order in product(PADS, (xor, add, sub), "<>"):
    words = (uncover(word, pad((key + n * step) % 2**32)) % 2**16 for n, word in enumerate(stored))
    packed = struct.pack(f"{order}{len(stored)}H", *words)
    table = list(struct.iter_unpack("Bb", packed))
    if all(target < states for target, _ in table):
        for found in (cheapest(table, by_state) for by_state in (True, False)):
            if found and found[0] == charge:
                print(f"ANSWER: fresh{{{found[1]}}}")
