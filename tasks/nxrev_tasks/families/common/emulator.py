"""As much of x86-64 as the integer code of our generated programs needs."""

import io
import operator
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import capstone
from elftools.elf.elffile import ELFFile

_STACK, _RETURN = 1 << 40, 1 << 41
_NAMES = [
    *((f"r{x}x", f"e{x}x", f"{x}x", f"{x}l") for x in "abcd"),
    *((f"r{x}", f"e{x}", x, f"{x}l") for x in ("si", "di", "bp", "sp", "ip")),
    *((f"r{n}", f"r{n}d", f"r{n}w", f"r{n}b") for n in range(8, 16)),
]
_WHOLE = {name: names[0] for names in _NAMES for name in names}
_BINARY: dict[str, Callable[[int, int], int]] = {
    **{"add": operator.add, "sub": operator.sub, "cmp": operator.sub, "imul": operator.mul},
    **{"xor": operator.xor, "or": operator.or_, "and": operator.and_, "test": operator.and_},
    **{"shl": operator.lshift, "shr": operator.rshift},
}
_UNARY: dict[str, Callable[[int], int]] = {
    "inc": lambda value: value + 1,
    "dec": lambda value: value - 1,
    "neg": operator.neg,
}


class Machine:
    def __init__(self, path: str) -> None:
        self.elf = ELFFile(io.BytesIO(Path(path).read_bytes()))
        self.memory: dict[int, int] = defaultdict(int)
        for segment in self.elf.iter_segments("PT_LOAD"):
            self.memory.update(enumerate(segment.data(), segment["p_vaddr"]))
        self._registers: dict[str, int] = defaultdict(int)
        self._zero = self._below = False
        self._decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
        self._decoder.detail = True
        self._decoded: dict[int, tuple[str, int, list[Any]]] = {}

    def read(self, address: int, size: int) -> bytes:
        return bytes(self.memory[address + offset] for offset in range(size))

    def call(self, address: int, first: int = 0, second: int = 0) -> int:
        self._registers.update(rip=address, rsp=_STACK, rdi=first, rsi=second)
        self._push(_RETURN)
        while (at := self._registers["rip"]) != _RETURN:
            if at not in self._decoded:
                code = next(self._decoder.disasm(self.read(at, 15), at, 1))
                operands = [self._operand(each) for each in code.operands]
                self._decoded[at] = code.mnemonic, at + code.size, operands
            name, self._registers["rip"], operands = self._decoded[at]
            self._execute(name, operands)
        return self._registers["rax"]

    def _execute(self, name: str, operands: list[Any]) -> None:
        if name == "ret":
            self._registers["rip"] = self._pop()
        elif name in ("mov", "movabs", "movzx"):
            self._set(operands[0], self._get(operands[1]))
        elif name == "lea":
            self._set(operands[0], self._address(operands[1][2]))
        elif name == "push":
            self._push(self._get(operands[0]))
        elif name == "pop":
            self._set(operands[0], self._pop())
        elif name == "call" or name.startswith("j"):
            if name == "call":
                self._push(self._registers["rip"])
            if name in ("call", "jmp") or self._holds(name[1:]):
                self._registers["rip"] = self._get(operands[0])
        elif name != "nop":
            result = self._compute(name, [self._get(each) for each in operands], operands[0][1])
            if name not in ("cmp", "test"):
                self._set(operands[0], result)

    def _compute(self, name: str, values: list[int], size: int) -> int:
        bits, value = 8 * size, values[0]
        if name in ("rol", "ror"):
            left = (values[1] if name == "rol" else -values[1]) % bits
            return value << left | value >> bits - left
        if name == "bswap":
            return int.from_bytes(value.to_bytes(size), "little")
        if name == "not":
            return ~value
        result = _UNARY[name](value) if name in _UNARY else _BINARY[name](*values[-2:])
        self._zero, self._below = result % (1 << bits) == 0, result < 0
        return result

    def _holds(self, condition: str) -> bool:
        zero, below = self._zero, self._below
        at_most = zero or below
        return {
            **{"e": zero, "b": below, "be": at_most},
            **{"ne": not zero, "ae": not below, "a": not at_most},
        }[condition]

    def _operand(self, operand: Any) -> tuple[str, int, Any]:
        def whole(register: int) -> str:
            return _WHOLE[self._decoder.reg_name(register)] if register else "none"

        if operand.type == capstone.CS_OP_REG:
            return "register", operand.size, whole(operand.reg)
        if operand.type == capstone.CS_OP_IMM:
            return "number", operand.size, operand.imm
        at = operand.mem
        return "memory", operand.size, (whole(at.base), whole(at.index), at.scale, at.disp)

    def _address(self, parts: tuple[str, str, int, int]) -> int:
        base, index, scale, displacement = parts
        return (self._registers[base] + self._registers[index] * scale + displacement) % (1 << 64)

    def _get(self, operand: tuple[str, int, Any]) -> int:
        kind, size, where = operand
        if kind == "memory":
            return int.from_bytes(self.read(self._address(where), size), "little")
        value: int = self._registers[where] if kind == "register" else where
        return value % (1 << 8 * size)

    def _set(self, operand: tuple[str, int, Any], value: int) -> None:
        kind, size, where = operand
        value %= 1 << 8 * size
        if kind == "memory":
            self.memory.update(enumerate(value.to_bytes(size, "little"), self._address(where)))
        else:
            kept = self._registers[where] >> 8 * size << 8 * size if size < 4 else 0
            self._registers[where] = kept | value

    def _push(self, value: int) -> None:
        self._registers["rsp"] -= 8
        self._set(("memory", 8, ("rsp", "none", 1, 0)), value)

    def _pop(self) -> int:
        self._registers["rsp"] += 8
        return self._get(("memory", 8, ("rsp", "none", 1, -8)))
