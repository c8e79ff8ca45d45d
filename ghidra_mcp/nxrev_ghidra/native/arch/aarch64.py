"""Decode AArch64, and know the idioms of its compilers and C libraries."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import capstone

from nxrev_ghidra.native.arch import common
from nxrev_ghidra.native.arch.aarch64_registers import REGISTER_WIDTHS, SUFFIX_WIDTHS
from nxrev_ghidra.native.arch.aarch64_registers import convention as convention
from nxrev_ghidra.native.arch.aarch64_registers import effects as effects
from nxrev_ghidra.native.arch.aarch64_registers import kernel_entry as kernel_entry
from nxrev_ghidra.native.arch.common import Code
from nxrev_ghidra.native.image import DecodedProgram, LoadedImage
from nxrev_ghidra.records import Flow, Instruction

_FLOWS = {
    "nop": Flow.PADDING,
    ".byte": Flow.INVALID,
    **dict.fromkeys(("bl", "blr", "blraa", "blraaz", "blrab", "blrabz"), Flow.CALL),
    **dict.fromkeys(("b", "br", "braa", "braaz", "brab", "brabz"), Flow.JUMP),
    **dict.fromkeys(("cbz", "cbnz", "tbz", "tbnz"), Flow.BRANCH),
    **dict.fromkeys(("ret", "retaa", "retab", "eret"), Flow.RETURN),
    **dict.fromkeys(("brk", "hlt", "udf"), Flow.TRAP),
}
_TRANSFERS = (Flow.CALL, Flow.JUMP, Flow.BRANCH)
_KEEP_FIRST_OPERAND = ("st", "cmp", "cmn", "ccm", "tst", "prf")
_SCRATCH = frozenset(f"x{number}" for number in range(19))
_ACCESS = re.compile(r"\[(x\d+)(?:, #(-?\w+))?\]$")
_ADD = re.compile(r"x\d+, (x\d+), #(\w+)$")
_TABLE_LOAD = re.compile(r"ldr(s?)([bhw]?) ([wx])\d+, \[(x\d+), [wx]\d+")
_TABLE_ADD = re.compile(r"add x\d+, (x\d+), [wx]\d+(?:, (\w+)(?: #(\d))?)?$")
_STUB = re.compile(r"(bti )?adrp ldr (add )?(auti\w+ )?br ")
_LONGEST_STUB = 6


def decode(image: LoadedImage, start: int, stop: int) -> Iterator[Instruction]:
    decoder = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    registers = _Registers(image)
    for row in common.disassemble(decoder, image, start + -start % 4, stop):
        yield registers.follow(*row)


class _Registers:
    """An address takes two instructions, so follow what registers hold, in file order."""

    def __init__(self, image: LoadedImage) -> None:
        self._image = image
        self._held: dict[str, int] = {}
        self._loaded_from: dict[str, int] = {}

    def follow(self, address: int, size: int, verb: str, operands: str) -> Instruction:
        flow = _FLOWS.get(verb) or (Flow.BRANCH if verb.startswith("b.") else Flow.NEXT)
        plain = Instruction(address, size, f"{verb} {operands}".rstrip(), flow)
        first, last = operands.partition(",")[0], operands.rpartition(" ")[2]
        number = int(last[1:], 0) if re.fullmatch(r"#(0x[0-9a-f]+|\d+)", last) else None
        if flow in _TRANSFERS:
            slot = self._loaded_from.get(first) if number is None else None
            self._loaded_from.clear()
            if flow is Flow.CALL:
                self._held = {r: value for r, value in self._held.items() if r not in _SCRATCH}
            return plain._replace(target=number, memory=slot, width=8 if slot else 0)
        memory = self._accessed(verb, operands, number)
        value = self._computed(verb, operands, number)
        if verb == "ldr" and first.startswith("x"):
            value = self._image.fixed_pointer(memory)
        # An epilogue in the middle of a function restores registers that the rest still uses.
        restores = verb.startswith("ld") and "[sp" in operands and first not in _SCRATCH
        if not (restores or verb.startswith(_KEEP_FIRST_OPERAND)) and first[:1] in ("w", "x"):
            register = f"x{first[1:]}"
            self._held.pop(register, None)
            self._loaded_from.pop(register, None)
            if value is not None:
                self._held[register] = value
            if memory is not None and verb == "ldr":
                self._loaded_from[register] = memory
        if memory is not None and self._image.segment_at(memory):
            width = SUFFIX_WIDTHS.get(verb[-1]) or REGISTER_WIDTHS.get(first[0], 1)
            return plain._replace(memory=memory, width=width)
        if value is not None and verb in ("adr", "add") and self._image.segment_at(value):
            return plain._replace(constant=value)
        return plain

    def _accessed(self, verb: str, operands: str, number: int | None) -> int | None:
        if not verb.startswith(("ld", "st")):
            return None
        if "[" not in operands:
            return number  # a literal beside the code
        if (access := _ACCESS.search(operands)) and access[1] in self._held:
            return self._held[access[1]] + int(access[2] or "0", 0)
        return None

    def _computed(self, verb: str, operands: str, number: int | None) -> int | None:
        if verb in ("adr", "adrp"):
            return number
        if verb == "add" and (add := _ADD.match(operands)) and add[1] in self._held:
            return self._held[add[1]] + int(add[2], 0)
        return None


def stub_slot(code: Code, address: int) -> int | None:
    verbs = ""
    for place in range(address, address + 4 * _LONGEST_STUB, 4):
        if (instruction := code.get(place)) is None:
            break
        verbs += instruction.text.partition(" ")[0] + " "
        if instruction.flow is not Flow.NEXT:
            return instruction.memory if _STUB.fullmatch(verbs) else None
    return None


def find_main(image: LoadedImage, code: Code) -> int | None:
    return common.passed_at_startup(image, code, partial(_address_in, image, "x0"))


def _address_in(image: LoadedImage, register: str, backwards: Sequence[Instruction]) -> int | None:
    setter = re.compile(rf"(add|adr|ldr) {register},")
    found = next((i for i in backwards if setter.match(i.text) and i.references), None)
    return common.address_given(image, found) if found else None


def jump_table(program: DecodedProgram, body: Sequence[Instruction], jump: int) -> list[int]:
    """Entries are full addresses, or small offsets that are scaled and added to a label."""
    image = program.image
    backwards, near = common.way_into(body, jump)
    loads = ((n, _TABLE_LOAD.match(i.text)) for n, i in enumerate(backwards[:near]))
    index, load = next(((n, match) for n, match in loads if match), (0, None))
    if load is None or (table := _address_in(image, load[4], backwards[index + 1 :])) is None:
        return []
    width = SUFFIX_WIDTHS.get(load[2]) or REGISTER_WIDTHS[load[3]]
    if width == image.platform.pointer_size:
        return common.table_targets(program, body, table, width, 0)
    for later, instruction in enumerate(backwards[:index]):
        add = _TABLE_ADD.match(instruction.text)
        if add and (origin := _address_in(image, add[1], backwards[later + 1 :])):
            signed, scale = bool(load[1]) or (add[2] or "").startswith("s"), int(add[3] or 0)
            places = common.table_places(program, table, width)
            targets = (
                origin + (image.read_int(at, width, signed=signed) << scale) for at in places
            )
            return common.leading_targets(targets, {i.address for i in body}.__contains__)
    return []


def stand_in(image: LoadedImage, call: Instruction) -> bytes | None:
    return None
