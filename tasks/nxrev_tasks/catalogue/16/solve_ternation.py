"""The program is a logic circuit: each byte of a vector register is one wire.

Permutes with constant indices route the wires, and each `vpternlogd` is 64 gates. The input's bits
arrive in zmm0 to zmm7, and the first wire of zmm0 leaves with the verdict. Z3 makes that true.
"""

import re
from pathlib import Path
from typing import Any

import capstone
import z3
from elftools.elf.elffile import ELFFile

Wires = list[Any]  # 64 of them: a constant byte, or a formula for "all bits are set"


def gate(table: int, inputs: tuple[Any, ...]) -> Any:
    """The first input selects a half of the truth table."""
    if not inputs:
        return z3.BoolVal(bool(table & 1))
    half, first = 1 << len(inputs) - 1, inputs[0]
    low, high = table & (1 << half) - 1, table >> half
    if isinstance(first, int) or low == high:
        return gate(high if low == high or first else low, inputs[1:])
    return z3.If(first, gate(high, inputs[1:]), gate(low, inputs[1:]))


def verdict(code: Any, data: bytes, data_start: int, bits: list[Any]) -> Any:
    places: dict[Any, Wires] = {f"mm{n}": bits[64 * n : 64 * n + 64] for n in range(8)}
    for instruction in code:
        if instruction.mnemonic == "ret":
            return places["mm0"][0]
        if not instruction.mnemonic.startswith("v"):
            continue  # the stack frame
        # xmm3 is a part of zmm3, and memory goes by what stands in its brackets.
        target, *sources = re.sub(r"\w+ ptr \[|\b[xz](?=mm)", "", instruction.op_str).split(", ")
        if sources[-1].startswith("rip"):
            distance = int(sources[-1][3:-1].replace(" ", ""), 0)
            at = instruction.address + instruction.size + distance - data_start
            places[sources[-1]] = list(data[at : at + 64])
        old, a, b = (places.get(name, []) for name in [target, *sources, None][:3])
        match instruction.mnemonic:
            case "vmovdqa32" | "vmovdqa64":
                places[target] = a
            case "vpxor":
                places[target] = [0] * 64
            case "vpbroadcastb":
                places[target] = a[:1] * 64
            case "vpermb":
                places[target] = [b[index & 63] for index in a]
            case "vpermi2b":
                places[target] = [(a + b)[index & 127] for index in old]
            case "vpermt2b":
                places[target] = [(old + b)[index & 127] for index in a]
            case "vpternlogd":
                table = int(sources[2], 0)
                places[target] = [gate(table, each) for each in zip(old, a, b, strict=True)]
            case other:
                raise ValueError(f"{other} is no part of the circuit")
    raise ValueError("the circuit never returns")


with Path("task/what-in-ternation").open("rb") as file:
    elf: Any = ELFFile(file)
    text, constants = (elf.get_section_by_name(name) for name in (".text", ".rodata"))
    symbols = elf.get_section_by_name(".symtab").iter_symbols()
    start = next(each["st_value"] for each in symbols if each.name.startswith("_Z7program"))
    decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    instructions = decoder.disasm(text.data()[start - text["sh_addr"] :], start)
    flag_bits = [z3.Bool(f"bit{n}") for n in range(512)]
    solver = z3.Solver()
    solver.add(verdict(instructions, constants.data(), constants["sh_addr"], flag_bits))
assert solver.check() == z3.sat
model = solver.model()
number = sum(z3.is_true(model[bit]) << n for n, bit in enumerate(flag_bits))
print("ANSWER:", number.to_bytes(64, "little").decode())
