"""What the modules for each processor have in common."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

from nxrev_ghidra.native.image import DecodedProgram, LoadedImage
from nxrev_ghidra.records import Flow, Instruction

Code = Mapping[int, Instruction]

_LONGEST = 15
_WINDOW = 4096  # capstone decodes all that it is given before it yields anything
_STARTUP_LENGTH = 48
_TABLE_REACH = 16
_MAX_CASES = 1024


def disassemble(
    decoder: Any, image: LoadedImage, start: int, stop: int
) -> Iterator[tuple[int, int, str, str]]:
    """Address, size, mnemonic and operands of each instruction that begins in [start, stop)."""
    decoder.skipdata = True
    while start < stop:
        first, limit = start, min(stop, start + _WINDOW)
        for row in decoder.disasm_lite(image.read(start, limit - start + _LONGEST), start):
            if row[0] >= limit:
                break
            yield row
            start = row[0] + row[1]
        if start == first:  # no bytes here, or too few for an instruction
            return


def address_given(image: LoadedImage, instruction: Instruction) -> int | None:
    """The address that an instruction takes, or fetches from a fixed place."""
    slot = instruction.memory
    return instruction.constant if slot is None else image.read_pointer(slot)


def passed_at_startup(
    image: LoadedImage, code: Code, argument: Callable[[Sequence[Instruction]], int | None]
) -> int | None:
    """The code address that the start-up code passes first; musl does so one call deep.

    `argument` gives the first argument of a call from what ran before it, the latest first.
    """
    address = image.entry
    before: list[Instruction] = []
    for _ in range(_STARTUP_LENGTH):
        if address is None or (instruction := code.get(address)) is None:
            break
        address, target = instruction.end, instruction.target
        if target == address or image.processor.stand_in(image, instruction):
            continue  # it only reads the program counter
        if instruction.flow in (Flow.CALL, Flow.JUMP):
            if (passed := argument(before)) is not None and image.code_at(passed):
                return _behind_wrapper(image, code, passed)
            address = target
        elif instruction.flow in (Flow.RETURN, Flow.TRAP):
            break
        before.insert(0, instruction)
    return None


def _behind_wrapper(image: LoadedImage, code: Code, address: int) -> int:
    """A static glibc may pass a jump to main, which it keeps inside the entry function."""
    if image.entry is not None and image.entry < address < image.extents.get(image.entry, 0):
        for instruction in filter(None, (code.get(address), code.get(address + 4))):
            if instruction.flow is Flow.JUMP and instruction.target is not None:
                return instruction.target
    return address


def way_into(body: Sequence[Instruction], jump: int) -> tuple[list[Instruction], int]:
    """All instructions up to a jump, the latest first, and how many of them surely lead to it."""
    backwards = [i for i in reversed(body) if i.address <= jump]
    near = backwards[:_TABLE_REACH]
    leading = (Flow.NEXT, Flow.PADDING, Flow.BRANCH)
    stops = (n for n, instruction in enumerate(near) if n and instruction.flow not in leading)
    return backwards, next(stops, len(near))


def table_targets(
    program: DecodedProgram, body: Sequence[Instruction], table: int, width: int, origin: int
) -> list[int]:
    """Where a table of offsets from `origin` leads, up to the next thing that is in use."""
    image = program.image
    offsets = (
        image.read_int(place, width, signed=bool(origin))
        for place in table_places(program, table, width)
    )
    # Offsets may lead to a cold part of the function. Full addresses that leave it are other
    # functions, and the jump is a call.
    starts = program.code.keys() if origin else {i.address for i in body}
    return leading_targets((origin + offset for offset in offsets), starts.__contains__)


def table_places(program: DecodedProgram, table: int, width: int) -> Iterator[int]:
    for place in range(table, table + width * _MAX_CASES, width):
        if place != table and place in program.references:
            return
        yield place


def leading_targets(targets: Iterator[int], is_target: Callable[[int], bool]) -> list[int]:
    found = list(takewhile(is_target, targets))
    return found if len(found) > 1 else []
