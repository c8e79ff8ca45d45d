"""Decode x86 in 32 and 64 bits, and know the idioms of its compilers and C libraries."""

import re
import struct
from collections.abc import Iterator, Sequence
from functools import partial

import capstone

from nxrev_ghidra.native.arch import common
from nxrev_ghidra.native.arch.common import Code
from nxrev_ghidra.native.arch.x86_registers import WIDTHS
from nxrev_ghidra.native.arch.x86_registers import convention as convention
from nxrev_ghidra.native.arch.x86_registers import effects as effects
from nxrev_ghidra.native.arch.x86_registers import kernel_entry as kernel_entry
from nxrev_ghidra.native.image import WINDOWS_X86_64, DecodedProgram, LoadedImage
from nxrev_ghidra.records import Flow, Instruction

_FLOWS = {
    "call": Flow.CALL,
    "jmp": Flow.JUMP,
    "nop": Flow.PADDING,
    "int3": Flow.PADDING,
    ".byte": Flow.INVALID,
    **dict.fromkeys(("ret", "retf", "retfq", "iretd", "iretq"), Flow.RETURN),
    **dict.fromkeys(("hlt", "ud0", "ud1", "ud2"), Flow.TRAP),
}
_TRANSFERS = (Flow.CALL, Flow.JUMP, Flow.BRANCH)
_RIP_RELATIVE = re.compile(r"\[rip(?: ([+-]) (\w+))?\]")
_FIXED_ACCESS = re.compile(r"(\w+) ptr \[(0x\w+)\]")
_NUMBER = re.compile(r"(?<!- )0x[0-9a-f]{5,}")
_BASED = re.compile(r"(?:(\w+) ptr )?\[(e\w\w)(?: \+ (e\w\w)(\*\d)?)?(?: ([+-]) (\d\w*))?\]")
_FILLER = re.compile(r"lea (e\w\w), \[\1\]|mov (e\w\w), \2|xchg ax, ax")  # as 32-bit code is padded
_TABLE_LOAD = re.compile(
    r"(?:notrack )?(?:mov|jmp|add).* [dq]word ptr "
    r"\[(?:(?P<base>[re]\w+) \+ )?(?P<index>[re]\w+)(?:\*(?P<scale>[48]))?"
    r"(?: \+ (?P<offset>0x\w+))?"
)
_REGISTERS = ("eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi")
_MOV_NUMBER, _LONG_NOP = 0xB8, bytes.fromhex("0f1f440000")
_SYSCALL = bytes.fromhex("0f05")
_PC_THUNKS = {  # mov REGISTER, [esp]; ret
    bytes([0x8B, number << 3 | 4, 0x24, 0xC3]): register
    for number, register in enumerate(_REGISTERS)
}
_STACK_PROBES = (  # how __chkstk starts in MinGW, in LLVM and in Microsoft's library
    bytes.fromhex("51 50 483d00100000"),
    bytes.fromhex("51 50 4881f800100000"),
    bytes.fromhex("4883ec10 4c891424 4c895c2408"),
)
# How every C library for Windows hands argc, argv and envp to main.
_MAIN_ARGUMENTS = re.compile(r"mov (?:(ecx), dword ptr|(rdx|r8), (?:qword ptr|r))")
_STARTUP_DEPTH = 4
_STARTUP_FUNCTION_SIZE = 4096
_LEAF_SIZE = 32


def decode(image: LoadedImage, start: int, stop: int) -> Iterator[Instruction]:
    wide = image.platform.pointer_size == 8
    decoder = capstone.Cs(
        capstone.CS_ARCH_X86, capstone.CS_MODE_64 if wide else capstone.CS_MODE_32
    )
    rows = common.disassemble(decoder, image, start, stop)
    instructions = (_classify(image, *row) for row in rows)
    return instructions if wide else map(_GotPointer(image).follow, instructions)


def _classify(
    image: LoadedImage, address: int, size: int, mnemonic: str, operands: str
) -> Instruction:
    verb = mnemonic.rpartition(" ")[2]  # without prefixes such as notrack
    flow = _FLOWS.get(verb) or (Flow.BRANCH if verb.startswith(("j", "loop")) else Flow.NEXT)
    target = memory = constant = None
    width = 0
    if flow in _TRANSFERS and operands[:1].isdigit() and operands.isalnum():
        target = int(operands, 0)
    elif relative := _RIP_RELATIVE.search(operands):
        place = address + size + (int(relative[1] + relative[2], 0) if relative[1] else 0)
        operands = operands.replace(relative[0], f"[{place:#x}]")
        if verb == "lea":
            constant = place
    if "[0x" in operands and (access := _FIXED_ACCESS.search(operands)):
        memory, width = int(access[2], 16), WIDTHS.get(access[1], 1)
        if width == 16 and "comis" in verb:  # capstone calls their operand a whole register
            width = 8 if verb.endswith("d") else 4
    if target is None and constant is None and not image.relocatable:
        numbers = (int(number, 16) for number in _NUMBER.findall(operands))
        constant = next((n for n in numbers if n != memory and image.segment_at(n)), None)
    text = f"{mnemonic} {operands}".rstrip()
    return Instruction(address, size, text, flow, target, memory, width, constant)


class _GotPointer:
    """32-bit code finds its data by adding to its own address: follow that sum through the file."""

    def __init__(self, image: LoadedImage) -> None:
        self._image = image
        self._held: dict[str, int] = {}  # register or stack slot: what it holds
        self._pushed: int | None = None  # the address that a call to the next instruction left

    def follow(self, instruction: Instruction) -> Instruction:
        if _FILLER.fullmatch(instruction.text):
            return instruction._replace(flow=Flow.PADDING)
        resolved = self._resolve(instruction)
        verb, _, operands = instruction.text.partition(" ")
        first, _, second = operands.partition(", ")
        held = self._held
        if instruction.target == instruction.end:
            self._pushed = instruction.end
        elif instruction.flow is Flow.CALL:
            if register := _PC_THUNKS.get(self._image.read(instruction.target or 0, 4)):
                held[register] = instruction.end
            else:
                self._held = {k: v for k, v in held.items() if k not in ("eax", "ecx", "edx")}
        elif verb == "pop" and instruction.address == self._pushed:
            held[first] = instruction.address
        elif verb == "add" and first in held and second.startswith("0x"):
            held[first] = (held[first] + int(second, 16)) % 2**32
        elif verb == "mov" and second in held:
            held[first] = held[second]
        elif verb == "mov" and (pointer := self._image.fixed_pointer(resolved.memory)):
            held[first] = pointer
        elif second and verb not in ("cmp", "test"):  # not pop: more code may follow an epilogue
            held.pop(first, None)
        return resolved

    def _resolve(self, instruction: Instruction) -> Instruction:
        image = self._image
        if not (operand := _BASED.search(instruction.text)):
            return instruction
        width, register, index, scale, _, _ = operand.groups()
        base = self._held.get(register) or (None if scale else self._held.get(index))
        if base is None and (register, index, instruction.flow) == ("ebx", None, Flow.JUMP):
            base = image.got  # a PLT stub, for which its caller has set the register
        if base is None or not image.segment_at(place := (base + _displacement(operand)) % 2**32):
            return instruction
        if width and not index:
            return instruction._replace(memory=place, width=WIDTHS.get(width, 1))
        return instruction._replace(constant=place)


def _displacement(operand: re.Match[str]) -> int:
    return int(operand[5] + operand[6], 0) if operand[5] else 0


def stub_slot(code: Code, address: int) -> int | None:
    first = code.get(address)
    if first and first.text.startswith("endbr"):
        first = code.get(first.end)
    return first.memory if first and first.flow is Flow.JUMP else None


def stand_in(image: LoadedImage, call: Instruction) -> bytes | None:
    """A PC thunk only sets its register, and a stack probe changes nothing.

    Each way into the kernel becomes `syscall`, the one that the decompiler is taught.
    """
    if call.text != "syscall" and kernel_entry(image.platform, call.text):
        return _SYSCALL.ljust(call.size, b"\x90")
    if call.flow is not Flow.CALL or call.target is None or call.size != len(_LONG_NOP):
        return None
    callee = image.read(call.target, 16)
    if image.platform.pointer_size == 4 and (register := _PC_THUNKS.get(callee[:4])):
        return struct.pack("<BI", _MOV_NUMBER + _REGISTERS.index(register), call.end % 2**32)
    if image.platform == WINDOWS_X86_64 and callee.startswith(_STACK_PROBES):
        return _LONG_NOP
    return None


def find_main(image: LoadedImage, code: Code) -> int | None:
    if image.platform == WINDOWS_X86_64:
        return _windows_main(image, code)
    argument = _in_rdi if image.platform.pointer_size == 8 else _on_stack
    return common.passed_at_startup(image, code, partial(argument, image))


def _address_in(image: LoadedImage, register: str, backwards: Sequence[Instruction]) -> int | None:
    setter = re.compile(rf"(mov|movabs|lea) {register},")
    found = next((i for i in backwards if setter.match(i.text)), None)
    return common.address_given(image, found) if found else None


def _in_rdi(image: LoadedImage, backwards: Sequence[Instruction]) -> int | None:
    return _address_in(image, "[re]di", backwards)


def _on_stack(image: LoadedImage, backwards: Sequence[Instruction]) -> int | None:
    for index, instruction in enumerate(backwards):
        if instruction.text.startswith(("push ", "mov dword ptr [esp], ")):
            if (source := instruction.text.rpartition(" ")[2]).isalpha():
                return _address_in(image, source, backwards[index:])
            return common.address_given(image, instruction)
    return None


def _windows_main(image: LoadedImage, code: Code) -> int | None:
    """The callee nearest to the entry that is given an int from memory and two pointers."""
    level = set() if image.entry is None else {image.entry}
    seen: set[int] = set()
    for _ in range(_STARTUP_DEPTH):
        seen |= level
        calls = [call for start in sorted(level) for call in _calls(image, code, start)]
        own = [(callee, given) for callee, given in calls if stub_slot(code, callee) is None]
        if found := {callee for callee, given in own if given == {"ecx", "rdx", "r8"}}:
            return found.pop() if len(found) == 1 else None
        level = {callee for callee, _ in own} - seen
    return None


def _calls(image: LoadedImage, code: Code, start: int) -> Iterator[tuple[int, set[str]]]:
    """Each direct callee of a function, and which of main's arguments were set for it."""
    stop = min(image.extents.get(start, start + _LEAF_SIZE), start + _STARTUP_FUNCTION_SIZE)
    address, given = start, set[str]()
    while address < stop and (instruction := code.get(address)):
        address, target = instruction.end, instruction.target
        if argument := _MAIN_ARGUMENTS.match(instruction.text):
            given.add(argument[1] or argument[2])
        elif instruction.flow in (Flow.CALL, Flow.JUMP, Flow.RETURN):
            if target is not None and not start <= target < stop:
                yield target, given
            if instruction.flow is not Flow.CALL and start not in image.extents:
                return
            given = set()


def jump_table(program: DecodedProgram, body: Sequence[Instruction], jump: int) -> list[int]:
    backwards, near = common.way_into(body, jump)
    for index, instruction in enumerate(backwards[:near]):
        load = _TABLE_LOAD.match(instruction.text)
        if load and (load["scale"] or load["base"]):
            width = 8 if "qword" in instruction.text else 4
            for table, origin in _tables(program.image, load, width, backwards[index:]):
                if targets := common.table_targets(program, body, table, width, origin):
                    return targets
            break
    return []


def _tables(
    image: LoadedImage, load: re.Match[str], width: int, backwards: Sequence[Instruction]
) -> Iterator[tuple[int, int]]:
    """Where the table that `backwards[0]` reads may be, and what its entries would count from."""
    full = width == image.platform.pointer_size
    if (table := backwards[0].constant) is not None:
        if full:
            yield table, 0
        if image.platform.pointer_size == 4 and (operand := _BASED.search(backwards[0].text)):
            yield table, table - _displacement(operand)  # from the GOT, as the table itself is
    # The base register may have been set long before, outside a loop. Unoptimised code scales
    # the index by itself, and then either register may be the base.
    registers = [load["base"]] if load["scale"] else [load["index"], load["base"]]
    for register in filter(None, registers):
        prefix = f"lea {register}, ["
        setters = [i.constant for i in backwards if i.text.startswith(prefix) and i.constant]
        for base in setters[:1]:
            yield base + int(load["offset"] or "0", 0), 0 if full else base
