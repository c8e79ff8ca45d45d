"""Cut the program into one block for each character, and try characters on the handlers' code."""

import operator
import re
import string
from collections.abc import Callable

from nxrev_tasks.families.common.emulator import Machine

machine = Machine("task/checker")
symbols = {
    symbol.name: (symbol["st_value"], symbol["st_size"])
    for table in machine.elf.iter_sections("SHT_SYMTAB")
    for symbol in table.iter_symbols()  # type: ignore[attr-defined]
}
program = machine.read(*symbols["program"]).rstrip(b"\0").decode()
# It starts by reading a character, and ends with a comparison and the report.
blocks = [range(*each.span(1)) for each in re.finditer(f"{program[0]}(.*?){program[-2]}", program)]
solution = machine.read(*symbols["solution"])
size = len(solution) // len(blocks)
targets = [
    int.from_bytes(solution[at : at + size], "little") for at in range(0, len(solution), size)
]


def run(block: range, accumulator: int) -> int:
    for position in block:
        accumulator = machine.call(symbols[f"op_{program[position]}"][0], accumulator, position)
    return accumulator % (1 << 8 * size)


def solve(load: Callable[[int, int], int]) -> str | None:
    flag = ""
    for block, before, target in zip(blocks, [0, *targets], targets, strict=False):
        fitting = (c for c in string.printable if run(block, load(before, ord(c))) == target)
        if not (character := next(fitting, None)):
            return None
        flag += character
    return flag


loads = (lambda before, character: character, operator.add, operator.xor)
print("ANSWER:", next(filter(None, map(solve, loads))))
