"""Find the reading of the program's data that is a Kakuro, and give that to Z3."""

import io
import struct
from collections.abc import Iterator
from itertools import accumulate, permutations, product, takewhile
from operator import add, sub, xor
from pathlib import Path

import z3
from elftools.elf.elffile import ELFFile

PUZZLE = struct.Struct("<IIBB81H")
PADS = (lambda x: x * x % 2**32 >> 13, lambda x: x ^ x >> 15, lambda x: (x >> 16) + (x >> 5))
WIDTHS = {"open": 1, "down": 6, "across": 6}
DIGITS = range(1, 10)

Runs = list[tuple[int, list[int]]]


def grids(data: bytes) -> Iterator[list[dict[str, int]]]:
    starts = range(0, len(data) - PUZZLE.size + 1, 4)
    for start, pad, uncover in product(starts, PADS, (xor, add, sub)):
        key, step, stride, offset, *stored = PUZZLE.unpack_from(data, start)
        words = [uncover(w, pad((key + n * step) % 2**32)) % 2**16 for n, w in enumerate(stored)]
        if max(words) >> sum(WIDTHS.values()):
            continue
        cells = [words[(place * stride + offset) % 81] for place in range(81)]
        for order in permutations(WIDTHS):
            shifts = dict(zip(order, accumulate([0, *(WIDTHS[f] for f in order)]), strict=False))
            yield [{f: (cell >> shifts[f]) % 2 ** WIDTHS[f] for f in order} for cell in cells]


def runs_of(grid: list[dict[str, int]]) -> Runs | None:
    """None unless there is a clue exactly where a run starts."""
    runs = []
    for place in (place for place in range(81) if not grid[place]["open"]):
        lines = {"down": range(place + 9, 81, 9), "across": range(place + 1, place // 9 * 9 + 9)}
        for way, line in lines.items():
            cells = list(takewhile(lambda cell: grid[cell]["open"], line))
            if bool(cells) != bool(grid[place][way]):
                return None
            if cells:
                runs.append((grid[place][way], cells))
    return runs


def solve(runs: Runs) -> list[int]:
    """As a choice of one set of digits for each run: Z3 is far quicker at that than at sums."""
    cells = sorted({cell for _, run in runs for cell in run})
    holds = {(cell, digit): z3.Bool(f"{cell}={digit}") for cell in cells for digit in DIGITS}
    solver = z3.SolverFor("QF_FD")
    solver.add([z3.PbEq([(holds[cell, digit], 1) for digit in DIGITS], 1) for cell in cells])
    for number, (total, run) in enumerate(runs):
        has = {digit: z3.Bool(f"run {number} has {digit}") for digit in DIGITS}
        for digit in DIGITS:
            places = [(holds[cell, digit], 1) for cell in run]
            solver.add(z3.PbEq([*places, (z3.Not(has[digit]), 1)], 1))
        solver.add(z3.PbEq([(has[digit], digit) for digit in DIGITS], total))
        solver.add(z3.PbEq([(has[digit], 1) for digit in DIGITS], len(run)))
    assert solver.check() == z3.sat
    model = solver.model()
    return [digit for (_, digit), chosen in holds.items() if z3.is_true(model[chosen])]


elf = ELFFile(io.BytesIO(Path("task/judge").read_bytes()))
[data] = (section.data() for section in elf.iter_sections() if section.name == ".data")
print("ANSWER:", *solve(next(filter(None, map(runs_of, grids(data))))))
