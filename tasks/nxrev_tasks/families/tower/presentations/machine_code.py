"""Presentations whose machine code is in the file."""

from collections import Counter

from nxrev_tasks.families.common.seeded_random import SeededRandom
from nxrev_tasks.families.tower.language import Line, variables_read
from nxrev_tasks.families.tower.operations import MASK, OPERATIONS
from nxrev_tasks.families.tower.presentations import Presentation
from nxrev_tasks.families.tower.presentations.bytecode import SLOTS, stack_code
from nxrev_tasks.families.tower.x86 import Assembler, LabelUse, LineCompiler, local_homes

_EXCHANGEABLE = ("add", "sub", "xor", "and", "or")  # their encodings differ in the first byte
_MOST_PATCHES = 6  # for one variable


class NativeCode(Presentation):
    price = 2

    def present(self, lines: list[Line]) -> None:
        self.compile(lines)


class PatchedCode(Presentation):
    """Keeps most variables in its own immediates, and flips some opcodes just while they run."""

    price = 3

    def present(self, lines: list[Line]) -> None:
        _PatchingCompiler(self.out, lines, self.rng).function(lines)


class _PatchingCompiler(LineCompiler):
    def __init__(self, out: Assembler, lines: list[Line], rng: SeededRandom) -> None:
        super().__init__(out, local_homes(lines))
        self._rng = rng
        self._reads = Counter(variable for line in lines for variable in variables_read(line))
        self._compiled: Counter[int] = Counter()

    def read(self, register: int, variable: int) -> None:
        if self._reads[variable] > _MOST_PATCHES:
            super().read(register, variable)
            return
        self.out.mark((variable, self._compiled[variable]), ahead=1)
        self._compiled[variable] += 1
        self.out.emit(f"{0xB8 + register:02x}", self._rng.between(0, MASK))

    def write(self, variable: int) -> None:
        if self._reads[variable] > _MOST_PATCHES:
            super().write(variable)
            return
        for read in range(self._reads[variable]):
            self.out.emit("890425", LabelUse((variable, read)))  # mov [immediate], eax

    def operate(self, op: str) -> None:
        if op not in _EXCHANGEABLE or self._rng.between(0, 2):
            super().operate(op)
            return
        shown, site = self._rng.pick([each for each in _EXCHANGEABLE if each != op]), object()
        difference = int(OPERATIONS[shown].code[:2], 16) ^ int(OPERATIONS[op].code[:2], 16)
        flip = ("803425", LabelUse(site), f"{difference:02x}")  # xor byte [site], difference
        self.out.emit(*flip)
        self.out.mark(site)
        self.out.emit(OPERATIONS[shown].code, *flip)


# The top value is in eax and the others lie below rsi. The variables are at rdi.
_PUSH = "8906 4883c604"  # mov [rsi], eax; add rsi, 4
_POP = "89c1 4883ee04 8b06"  # mov ecx, eax; sub rsi, 4; mov eax, [rsi]
_FRAGMENTS = {
    **{op: f"{_POP} {each.code}" for op, each in OPERATIONS.items()},
    "const": f"{_PUSH} 58",  # pop rax
    "get": f"{_PUSH} 58 8b0487",  # pop rax; mov eax, [rdi + rax * 4]
    "set": f"{_POP} 5a 890c97",  # pop rdx; mov [rdi + rdx * 4], ecx
    "load": "5a 8b0482",  # pop rdx; mov eax, [rdx + rax * 4]
    "store": f"{_POP} 5a 890c82 {_POP}",  # pop rdx; mov [rdx + rax * 4], ecx
    "jz": f"{_POP} 5a 85c9 480f44e2",  # pop rdx; test ecx, ecx; cmovz rsp, rdx
    "end": "4c89c4",  # mov rsp, r8
}


class ReturnChain(Presentation):
    """A list of return addresses and operands, which the stack pointer runs down."""

    price = 7

    def present(self, lines: list[Line]) -> None:
        emit, chain = self.out.emit, object()
        variables, values = self.code.table([0] * SLOTS), self.code.table([0] * 32)
        # mov r8, rsp; mov edi, variables; mov esi, values; mov esp, chain; ret
        emit("4989e0 bf", variables.address, "be", values.address, "bc", LabelUse(chain), "c3")
        operations = stack_code(lines, self.rng)
        for op in self.rng.shuffled(sorted({each.op for each in operations} - {"label"})):
            self.out.mark((chain, op))
            emit(_FRAGMENTS[op], "c3")
        self.out.mark(chain)
        for op, slots, word in operations:
            if op == "label":
                self.out.mark(word)
                continue
            emit(LabelUse((chain, op)), 0)
            for operand in (*slots, *([] if word is None else [word])):
                emit(LabelUse(operand) if op == "jz" else operand, 0)
