"""The language as x86-64. We emit the bytes ourselves, so that no compiler's version moves them."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from nxrev_tasks.families.tower.language import Expr, Line, allocate, variables_read
from nxrev_tasks.families.tower.operations import OPERATIONS

EAX, ECX = 0, 1
_WITH_CONSTANT = {"add": "05", "sub": "2d", "xor": "35", "and": "25", "or": "0d", "mul": "69c0"}
_SHIFT_BY_CONSTANT = {"shl": "c1e0", "shr": "c1e8", "rol": "c1c0"}
_VARIABLE_REGISTERS = (3, 6, 7, *range(8, 16))  # ebx, esi, edi, r8d to r15d
_ENTER = "55 4889e5 53 4154 4155 4156 4157 4881ec"  # push rbp, rbx and r12 to r15; sub rsp, N
_LEAVE = "488d65d8 415f 415e 415d 415c 5b 5d c3"
_SAVED_BYTES = 40


class LabelUse(NamedTuple):
    label: Hashable
    relative: bool = False


class Assembler:
    def __init__(self) -> None:
        self._code = bytearray()
        self._offsets: dict[Hashable, int] = {}
        self._uses: list[tuple[int, LabelUse]] = []

    def emit(self, *items: str | int | LabelUse) -> None:
        """Text is bytes in hex. A number or a label's address takes four bytes."""
        for item in items:
            if isinstance(item, LabelUse):
                self._uses.append((len(self._code), item))
                self._code += bytes(4)
            elif isinstance(item, int):
                self._code += (item & 0xFFFFFFFF).to_bytes(4, "little")
            else:
                self._code += bytes.fromhex(item)

    def mark(self, label: Hashable, ahead: int = 0) -> None:
        self._offsets[label] = len(self._code) + ahead

    def link(self, origin: int) -> bytes:
        for at, (label, relative) in self._uses:
            value = self._offsets[label] + (-at - 4 if relative else origin)
            self._code[at : at + 4] = value.to_bytes(4, "little", signed=True)
        return bytes(self._code)


class VariableHome(NamedTuple):
    kind: str  # "register", "frame" or "memory"
    number: int


class LineCompiler:
    """Evaluates into eax, with ecx for the second operand."""

    def __init__(self, out: Assembler, homes: Mapping[int, VariableHome]) -> None:
        self.out, self._homes = out, homes
        self._jump_tables: list[range] = []  # of labels; each is also its own label

    def function(self, lines: list[Line]) -> None:
        frame = [home.number for home in self._homes.values() if home.kind == "frame"]
        self.out.emit(_ENTER, -min(frame, default=0) + 15 & ~15)
        for line in lines:
            self.line(line)
        self.out.emit(_LEAVE)
        for table in self._jump_tables:
            self.out.mark(table)
            for label in table:
                self.out.emit(LabelUse(label), 0)

    def line(self, line: Line) -> None:
        emit, (kind, number, args) = self.out.emit, line
        if kind == "label":
            self.out.mark(number)
        elif kind == "set":
            self.value(args[0])
            self.write(number)
        elif kind == "store":
            self._pair(args[1], args[0])
            emit("89048d", number)  # mov [table + rcx * 4], eax
        elif kind == "poke":
            self._pair(args[1], args[0])
            emit("8901")  # mov [rcx], eax
        elif kind == "switch":
            self._switch(number, args[0], args[1].number)
        elif args[0].op == "const" and not args[0].number:
            emit("e9", LabelUse(number, relative=True))  # jmp
        else:
            self.value(args[0])
            emit("85c0 0f84", LabelUse(number, relative=True))  # test eax, eax; jz

    def value(self, expr: Expr) -> None:
        emit = self.out.emit
        if expr.op in ("const", "var"):
            self._leaf(EAX, expr)
        elif expr.op == "call":
            emit("b8", expr.number, "ffd0")  # mov eax, address; call rax
        elif expr.op == "load":
            self.value(expr.args[0])
            emit("8b0485", expr.number)  # mov eax, [table + rax * 4]
        elif expr.args[1].op == "const" and expr.op in _WITH_CONSTANT:
            self.value(expr.args[0])
            emit(_WITH_CONSTANT[expr.op], expr.args[1].number)
        elif expr.args[1].op == "const" and expr.op in _SHIFT_BY_CONSTANT:
            self.value(expr.args[0])
            emit(_SHIFT_BY_CONSTANT[expr.op], f"{expr.args[1].number & 31:02x}")
        else:
            self._pair(*expr.args)
            self.operate(expr.op)

    def operate(self, op: str) -> None:
        self.out.emit(OPERATIONS[op].code)

    def read(self, register: int, variable: int) -> None:
        self._move("8b", register, self._homes[variable])

    def write(self, variable: int) -> None:
        self._move("89", EAX, self._homes[variable])

    def _pair(self, in_eax: Expr, in_ecx: Expr) -> None:
        if in_ecx.op in ("const", "var"):
            self.value(in_eax)
            self._leaf(ECX, in_ecx)
        elif in_eax.op in ("const", "var"):
            self.value(in_ecx)
            self.out.emit("89c1")  # mov ecx, eax
            self._leaf(EAX, in_eax)
        else:
            self.value(in_ecx)
            self.out.emit("50")  # push rax
            self.value(in_eax)
            self.out.emit("59")  # pop rcx

    def _leaf(self, register: int, leaf: Expr) -> None:
        if leaf.op == "var":
            self.read(register, leaf.number)
        else:
            self.out.emit(f"{0xB8 + register:02x}", leaf.number)

    def _move(self, opcode: str, register: int, home: VariableHome) -> None:
        field = register << 3
        if home.kind == "register":
            prefix = "41" if home.number >= 8 else ""
            self.out.emit(f"{prefix}{opcode}{0xC0 | field | home.number & 7:02x}")
        elif home.kind == "frame":
            self.out.emit(f"{opcode}{0x85 | field:02x}", home.number)
        else:
            self.out.emit(f"{opcode}{0x04 | field:02x}25", home.number)

    def _switch(self, first_label: int, value: Expr, cases: int) -> None:
        table, after = range(first_label, first_label + cases), object()
        self._jump_tables.append(table)
        self.value(value)
        self.out.emit("3d", cases - 1, "0f87", LabelUse(after, relative=True))  # cmp; ja
        self.out.emit("ff24c5", LabelUse(table))  # jmp [table + rax * 8]
        self.out.mark(after)


def local_homes(lines: list[Line]) -> dict[int, VariableHome]:
    """The busiest slots get registers, and the others a place in the frame."""
    slots = allocate(lines)
    reads = Counter(slots[variable] for line in lines for variable in variables_read(line))
    ranked = sorted(set(slots.values()), key=lambda slot: (-reads[slot], slot))
    homes = [VariableHome("register", number) for number in _VARIABLE_REGISTERS]
    homes += [VariableHome("frame", -_SAVED_BYTES - 4 * (n + 1)) for n in range(len(ranked))]
    return {variable: homes[ranked.index(slot)] for variable, slot in slots.items()}
