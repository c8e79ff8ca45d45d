"""Collect the comparisons from the sample's line table, and give them to Z3."""

import io
import struct
from collections.abc import Callable, Iterator
from itertools import permutations, product
from operator import add, and_, mul, or_, sub, xor
from pathlib import Path
from typing import Any

import z3
from elftools.elf.elffile import ELFFile

MEANINGS: dict[str, Callable[[Any, Any], Any]] = {
    "combine_sum": add,
    "combine_difference": sub,
    "combine_toggle": xor,
    "combine_blend": lambda a, b: 5 * a + 3 * b,
    "combine_product": mul,
    "combine_meet": and_,
    "combine_join": or_,
}


def section(program: str, name: str) -> Any:
    return ELFFile(io.BytesIO(Path("task", program).read_bytes())).get_section_by_name(name)


def combiners() -> list[Callable[[Any, Any], Any]]:
    """In a PIE, the entries of a table of functions are in the relocations."""
    symbols = section("reader", ".symtab").iter_symbols()
    named = {each["st_value"]: MEANINGS[each.name] for each in symbols if each.name in MEANINGS}
    relocations = section("reader", ".rela.dyn").iter_relocations()
    entries = sorted((each["r_offset"], each["r_addend"]) for each in relocations)
    return [named[target] for _, target in entries if target in named]


def vendor_opcodes() -> Iterator[tuple[bytes, dict[str, int]]]:
    """The operands of each, with the registers at that point."""
    table = section("sample", ".debug_line").data()
    header_size, line_base, line_range, base = struct.unpack_from("<6xI3xbBB", table)
    program, line, column = io.BytesIO(table[10 + header_size :]), 1, 0
    for [opcode] in iter(lambda: program.read(1), b""):
        if opcode >= base:
            line += line_base + (opcode - base) % line_range
        elif opcode == 3:
            line += (program.read(1)[0] ^ 64) - 64
        elif opcode == 5:
            [column] = program.read(1)
        elif (body := program.read(program.read(1)[0]))[0] >= 0x80:
            yield body[1:], {"line": line, "column": column}


def solve(order: tuple[int, ...], register: str) -> bytes | None:
    flag = [z3.BitVecVal(byte, 8) for byte in b"fresh{"]
    flag += [z3.BitVec(f"byte{place}", 8) for place in range(len(flag), length)]
    text, solver = list(flag), z3.SolverFor("QF_BV")
    for operands, registers in steps:
        if len(operands) == 2:
            text[operands[0]] ^= operands[1]
        else:
            left, right, combiner, value = (operands[place] for place in order)
            found = functions[combiner](text[left], text[right])
            solver.add(found == (value ^ registers[register]) & 0xFF)
    if solver.check() != z3.sat:
        return None
    return bytes(solver.model().eval(byte).as_long() for byte in flag)


functions = combiners()
([length], _), *steps = vendor_opcodes()
# The ranges of the operands tell most of their order, and only one reading has a solution.
highest = [max(each[place] for each, _ in steps if len(each) == 4) for place in range(4)]
limits = (length, length, len(functions), 256)
for order, register in product(permutations(range(4)), ("line", "column")):
    fits = all(highest[place] < limit for place, limit in zip(order, limits, strict=True))
    if fits and (answer := solve(order, register)):
        print("ANSWER:", answer.decode())
        break
