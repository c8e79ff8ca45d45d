"""Presentations whose machine code is made at run time."""

import struct

from nxrev_tasks.families.tower.language import SCRATCH, Expr, Line, Value, allocate, draw_odd
from nxrev_tasks.families.tower.operations import MASK, OPERATIONS
from nxrev_tasks.families.tower.presentations import Presentation
from nxrev_tasks.families.tower.presentations.bytecode import Operation, stack_code
from nxrev_tasks.families.tower.presentations.interpreters import BytecodeMachine
from nxrev_tasks.families.tower.x86 import Assembler, LineCompiler, VariableHome

# Machine code for each stack operation, up to its operand. The top value is in eax.
_STENCILS = {
    **{op: f"89c1 58 {each.code}" for op, each in OPERATIONS.items()},  # mov ecx, eax; pop rax
    "const": "50 b8",  # push rax; mov eax, N
    "get": "50 8b0425",  # push rax; mov eax, [N]
    "set": "89c1 58 890c25",  # mov ecx, eax; pop rax; mov [N], ecx
    "load": "8b0485",  # mov eax, [N + rax * 4]
    "store": "89c2 59 58 89148d",  # mov edx, eax; pop rcx; pop rax; mov [N + rcx * 4], edx
    "jz": "85c0 58 0f84",  # test eax, eax; pop rax; jz N
}
_RETURN, _RETURN_TOP = "c3", "59 c3"
_RUN = Expr("call", SCRATCH)


class CompiledAtRunTime(BytecodeMachine):
    """Translates all its bytecode, twice so that the jumps are known, and calls the result."""

    price, startup_price, interprets = 3, 50, False

    def translate(self, lines: list[Line]) -> list[Operation]:
        return stack_code(lines, self.rng)

    def begin(self) -> None:
        self.free = self.code.let(SCRATCH)
        self._is_last_pass = self.code.let(0)

    def before_each(self) -> None:
        self._made_at = self.code.table([0] * 2 * len(self.operations))
        self.code.set(self._made_at(self.fetch.pc), self.free)

    def handle(self, op: str, slots: list[Value], word: Value) -> None:
        self.append(_STENCILS[op])
        if op == "jz":
            self.append_word(self._made_at(word) - self.free - 4)
        elif slots or word is not None:
            self.append_word(slots[0] * 4 + self.variable.address if slots else word)

    def end(self) -> None:
        self.append(_RETURN)
        with self.code.when(self._is_last_pass):
            self.code.let(_RUN)
            super().end()
        self.code.set(self._is_last_pass, 1)
        self.code.set(self.free, SCRATCH)
        self.fetch.jump(0)

    def append(self, machine_code: str) -> None:
        content = bytes.fromhex(machine_code)
        for at in range(0, len(content), 4):
            piece = content[at : at + 4]
            self.append_word(int.from_bytes(piece, "little"), len(piece))

    def append_word(self, word: Value, size: int = 4) -> None:
        self.code.add("poke", 0, self.free, word)
        self.code.set(self.free, self.free + size)


class CompiledByLine(CompiledAtRunTime):
    """Translates and runs one line at a time, with its variables' values as constants."""

    price, startup_price = 40, 0

    def before_each(self) -> None:
        pass

    def handle(self, op: str, slots: list[Value], word: Value) -> None:
        if op == "get":
            super().handle("const", [], self.variable(slots[0]))
        elif op == "set":
            self.code.set(self.variable(slots[0]), self._run(_RETURN_TOP))
        elif op == "jz":
            self.jump_if_zero(self._run(_RETURN_TOP), word)
        else:
            super().handle(op, slots, word)
            if op == "store":
                self._run(_RETURN)

    def end(self) -> None:
        BytecodeMachine.end(self)

    def _run(self, ending: str) -> Value:
        self.append(ending)
        self.code.set(self.free, SCRATCH)
        return self.code.let(_RUN)


class EncryptedBlocks(Presentation):
    """Decrypts each straight run of code just before it runs. Its result chooses the next one."""

    price = 48

    def present(self, lines: list[Line]) -> None:
        code, slots = self.code, allocate(lines)
        first = code.table([0] * (max(slots.values()) + 1)).address
        homes = {name: VariableHome("memory", first + 4 * slot) for name, slot in slots.items()}
        blocks = _blocks(lines)
        starts = {block[0].number: n for n, block in enumerate(blocks) if block[0].kind == "label"}
        odd, rows, text = draw_odd(self.rng), [], list[int]()
        for number, block in enumerate(blocks):
            words, key = _block_words(block, homes), draw_odd(self.rng)
            if_zero = starts[block[-1].number] if block[-1].kind == "jz" else number + 1
            rows += [len(text), len(words), key, if_zero]
            for word in words:
                text.append(word ^ key)
                key = (key + word) * odd & MASK
        row, encrypted = code.table(rows), code.table(text)
        at, again = code.let(0), code.name()
        code.add("label", again)
        start, size, rolling, following = (code.let(row(at * 4 + column)) for column in range(4))
        with code.loop(size, most=len(text)) as i:
            plain = code.let(encrypted(start + i) ^ rolling)
            code.add("poke", 0, i * 4 + SCRATCH, plain)
            code.set(rolling, (rolling + plain) * odd)
        with code.when(_RUN):
            code.set(following, at + 1)
        code.set(at, following)
        code.add("jz", again, Expr("eq", args=(at, Expr("const", len(blocks)))))
        self.compile(code.take_lines())


def _blocks(lines: list[Line]) -> list[list[Line]]:
    blocks: list[list[Line]] = []
    for line in lines:
        if not blocks or line.kind == "label" or blocks[-1][-1].kind == "jz":
            blocks.append([])
        blocks[-1].append(line)
    return blocks


def _block_words(block: list[Line], homes: dict[int, VariableHome]) -> tuple[int, ...]:
    """A function that returns the condition of the block's jump."""
    compiler = LineCompiler(Assembler(), homes)
    for line in block:
        if line.kind == "jz":
            compiler.value(line.args[0])
        else:
            compiler.line(line)
    compiler.out.emit(_RETURN)
    content = compiler.out.link(SCRATCH)
    content += bytes(-len(content) % 4)
    return struct.unpack(f"<{len(content) // 4}I", content)
