"""How a processor passes values. A register goes by the decompiler's name for its full width."""

from collections.abc import Mapping
from typing import NamedTuple

X87_TOP = "ST0"


class Convention(NamedTuple):
    integers: tuple[str, ...]  # the registers of arguments, in order
    floats: tuple[str, ...]
    results: tuple[str, ...]  # of an integer, then of a float
    stack_pointer: str
    frame_pointer: str
    first_on_stack: int  # where further arguments start, from the stack pointer at the entry
    by_position: bool = False  # the third argument takes the third register of either kind
    optional: bool = False  # only functions that no other file calls use these registers


class KernelEntry(NamedTuple):
    kernel: str  # whose numbers apply
    number: str
    arguments: tuple[str, ...]
    result: str
    size: int  # of each of them
    operation: str  # the declaration of what stands for the instruction in p-code
    kept: Mapping[str, int]  # the size of each register that the kernel keeps and a call need not


class MemoryOperand(NamedTuple):
    base: str
    offset: int
    width: int  # 0 if only the address is taken


class Effects(NamedTuple):
    reads: Mapping[str, int]  # register: the bytes read
    writes: frozenset[str]
    operand: MemoryOperand | None = None
    stores: bool = False
    loads: bool = False
    pushed: str = ""  # a register that may be an argument, or only pad the stack
    # A register that gets a constant ("") or another register's value, plus a number.
    sets: tuple[str, str, int] | None = None
