"""Read the console's listing of p-code: unlike the C, it says where each call and block is."""

import re
from typing import NamedTuple

_BLOCK = re.compile(r"(?m)^Basic Block \d+ (0x[0-9a-f]+)-(0x[0-9a-f]+)")
_CALL = re.compile(
    r"(?m)^(0x[0-9a-f]+):\w+:\s+(?:\S+ = )?(?:call f?nx([0-9a-f]+)_(?::\d+)?\(free\)|callind)(.*)"
)
_OPERAND = re.compile(r"[^(),]+(?:\([^()#]*\))?")
_COPY = re.compile(r"(?m)^\S+\s+(\S+) = (?:\(cast\) )?(?:#0x0\S* -> )?(\S+)$")
_CONSTANT = re.compile(r"#(0x[0-9a-f]+)")
_MAX_COPIES = 4


class ShownCall(NamedTuple):
    callee: int | None  # None through a pointer
    arguments: list[int | None]  # the value of each that is a constant


def blocks(listing: str) -> list[range]:
    """The addresses at which each block's instructions start. For code not yet decompiled."""
    return [range(int(first, 16), int(last, 16) + 1) for first, last in _BLOCK.findall(listing)]


def calls(listing: str) -> dict[int, ShownCall]:
    """The calls of decompiled code, by their addresses."""
    copies = dict(_COPY.findall(listing))

    def value(argument: str) -> int | None:
        for _ in range(_MAX_COPIES):
            argument = copies.get(argument, argument)
        constant = _CONSTANT.match(argument)
        return int(constant[1], 16) if constant else None

    found = {}
    for address, callee, rest in _CALL.findall(listing):
        operands = _OPERAND.findall(rest)[0 if callee else 1 :]
        found[int(address, 16)] = ShownCall(
            int(callee, 16) if callee else None, [*map(value, operands)]
        )
    return found
