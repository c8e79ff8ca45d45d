"""Read the fixed matrix out of the bubble machine's memory, invert it, and spell the inverse.

The program turns each character of the flag's body into one entry of a second matrix, after a
hash has decided whether to flip its case. A model of the machine shows which letter gives which.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

PREFIX, LETTERS = "corctf{", "aAhH"
CELLS, SIDE = 2048, 6
# The matrices lie one after the other from cell 1, with a scratch cell between entries.
FIXED = range(1, 2 * SIDE**2, 2)
TYPED = range(FIXED.stop + 1, 4 * SIDE**2, 2)
WORD = 1 << 64


def quotient(a: int, b: int) -> int:
    return int(Fraction(a, b))  # towards zero, as in C


# The current cell's new value, from itself and its right-hand neighbour.
ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "b": lambda a, b: b,
    "g": operator.add,
    "h": operator.sub,
    "i": operator.mul,
    "j": quotient,
    "k": lambda a, b: a - b * quotient(a, b),
    "l": lambda a, b: a << b % 64,
    "m": lambda a, b: a % WORD >> b % 64,
    "n": lambda a, b: a >> b % 64,
    "o": operator.xor,
    "p": operator.and_,
    "q": operator.or_,
    "r": lambda a, b: int(a != 0),
    "s": lambda a, b: ~a,
    "t": lambda a, b: a + 1,
    "u": lambda a, b: a - 1,
    "v": lambda a, b: 0,
}


@dataclass
class ProgramState:
    code: str
    cells: list[int]
    counter: int = 0
    at: int = 0

    def after(self, typed: str) -> "ProgramState":
        """A copy that has read `typed`, and has gone on until it wants more or has ended."""
        copy, waiting = replace(self, cells=self.cells.copy()), list(typed)
        while (opcode := copy.code[copy.counter]) != "y" and (opcode != "w" or waiting):
            copy.counter += 1
            if opcode == "w":
                copy.cells[copy.at] = ord(waiting.pop(0))
            else:
                copy.step(opcode)
        return copy

    def step(self, opcode: str) -> None:
        cells, at = self.cells, self.at
        a, b = cells[at], cells[(at + 1) % CELLS]
        if opcode in ARITHMETIC:
            cells[at] = (ARITHMETIC[opcode](a, b) + WORD // 2) % WORD - WORD // 2
        elif opcode == "a":
            cells[at], cells[at + 1] = b, a
        elif opcode in "cd":
            self.at += 1 if opcode == "d" else -1
        elif opcode == ("f" if b else "e"):
            self.counter += a - 1
        elif opcode == "z":
            cells[at] = at
        elif opcode == "|":
            self.at, cells[a] = a, b
        elif opcode == "}":
            self.counter, cells[at] = a, self.counter


def inverse(entries: list[int]) -> list[Fraction]:
    """Gauss-Jordan elimination; both matrices are flat, row by row."""
    rows = [
        [*map(Fraction, entries[y * SIDE :][:SIDE]), *(Fraction(x == y) for x in range(SIDE))]
        for y in range(SIDE)
    ]
    for x in range(SIDE):
        found = rows.pop(next(y for y in range(x, SIDE) if rows[y][x]))
        pivot = [entry / found[x] for entry in found]
        rows = [[a - row[x] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows.insert(x, pivot)
    return [entry for row in rows for entry in row[SIDE:]]


code = "".join(c for c in Path("task/program2.txt").read_text() if "a" <= c <= "}")
machine = ProgramState(code, [CELLS] + [0] * (CELLS - 1)).after(PREFIX)
body = ""
for cell, wanted in zip(TYPED, inverse([machine.cells[cell] for cell in FIXED]), strict=True):
    fitting = [letter for letter in LETTERS if machine.after(letter).cells[cell] == wanted]
    if len(fitting) != 1:
        raise SystemExit(f"{len(fitting)} letters give entry {len(body)} of the inverse")
    machine, body = machine.after(fitting[0]), body + fitting[0]
print(f"ANSWER: {PREFIX}{body}}}")
