"""Find what the agent means by a name or an address."""

import re
from difflib import get_close_matches

from nxrev_ghidra.errors import ToolError
from nxrev_ghidra.names import MADE_UP_NAME, display
from nxrev_ghidra.protocol import Program
from nxrev_ghidra.records import Function

_ADDRESS = re.compile(r"(?:ram:)?(?:0x|(?:FUN|DAT|LAB|sub)_)?([0-9a-f]{1,16})", re.IGNORECASE)
_WITH_OFFSET = re.compile(r"(.*\S)\s*\+\s*(0x[0-9a-fA-F]{1,16})")  # as our listings print it
_SUGGESTIONS = 5


def find_address(program: Program, text: str) -> int:
    """`text` is a symbol's name or a hexadecimal address, ours or the one that objdump prints."""
    return _candidates(program, text)[0]


def find_function(program: Program, text: str) -> Function:
    candidates = _candidates(program, text)
    for address in candidates:
        if function := program.functions.get(address) or program.function_at(address):
            return function
    address = candidates[0]
    nearest = sorted(program.functions.values(), key=lambda f: abs(f.address - address))[:2]
    names = ", ".join(function.name for function in nearest) or "none"
    raise ToolError(
        f"{address:08x} is in no function (nearest: {names}). "
        "For data use get_bytes, for code create_function."
    )


def find_end(program: Program, text: str, start: int) -> int:
    """The last address of a range, which need not be mapped."""
    end = next((at for at in _readings(program, text) if at >= start), None)
    if end is None:
        raise ToolError(f"The range ends before its start, {start:08x}.")
    return end


def _candidates(program: Program, text: str) -> list[int]:
    image, readings = program.image, _readings(program, text)
    if found := [at for at in readings if image.segment_at(at) or at in program.functions]:
        return found
    spans = ", ".join(
        f"{segment.start:08x}-{segment.end - 1:08x}" for segment in image.segments[:9]
    )
    raise ToolError(f"{readings[0]:#x} is outside the program, which lies at {spans}.")


def _readings(program: Program, text: str) -> list[int]:
    """What the text could mean, the likeliest first."""
    name, offset = text.removeprefix("&").removesuffix("@plt"), 0
    if name not in program.addresses and (match := _WITH_OFFSET.fullmatch(name)):
        name, offset = match[1], int(match[2], 16)
    if name in program.addresses:
        return [program.addresses[name] + offset]
    if number := _ADDRESS.fullmatch(name) or MADE_UP_NAME.fullmatch(name):
        address = int(number[1], 16) + offset
        return [address, address + program.image.shift]
    if name == "main" and program.main is not None:  # it may have another name, as in Go
        return [program.main + offset]
    for section in program.image.sections:
        if section.name == name and section.start is not None:
            return [section.start + offset]
    name = display(name)
    raise ToolError(f"Nothing is named {name}. {_suggest(program, name)}")


def _suggest(program: Program, name: str) -> str:
    containing = [known for known in program.addresses if name.lower() in known.lower()]
    near = dict.fromkeys(get_close_matches(name, program.addresses) + sorted(containing, key=len))
    if near:
        return f"Near matches: {', '.join(list(near)[:_SUGGESTIONS])}."
    return "list_functions shows the names."
