"""Presentations as bytecode. The interpreter is itself written in the language, and compiled."""

from typing import ClassVar

from nxrev_tasks.families.tower.language import ECHO, TRAIL, Cells, Line, Value, apply
from nxrev_tasks.families.tower.operations import OPERATIONS
from nxrev_tasks.families.tower.presentations import Presentation
from nxrev_tasks.families.tower.presentations.bytecode import (
    SLOTS,
    LinkedFetch,
    Operation,
    PlainFetch,
    RollingFetch,
    register_code,
    stack_code,
)


class BytecodeMachine(Presentation):
    """The seed draws the opcodes, and where in its head each operation has its slots."""

    interprets = True
    fetching: ClassVar[type[PlainFetch]] = PlainFetch

    def translate(self, lines: list[Line]) -> list[Operation]:
        raise NotImplementedError

    def begin(self) -> None:
        """Writes what runs before the first operation."""

    def before_each(self) -> None:
        """Writes what runs before every operation."""

    def handle(self, op: str, slots: list[Value], word: Value) -> None:
        raise NotImplementedError

    def end(self) -> None:
        self.code.add("jz", self._exit, 0)

    def present(self, lines: list[Line]) -> None:
        code, rng = self.code, self.rng
        self.fetch = self.fetching(code, rng)
        self.variable = code.table([0] * SLOTS)
        self.operations = self.fetch.adapted(self.translate(lines))
        samples = {each.op: each for each in self.operations if each.op != "label"}
        opcodes = {op: opcode for opcode, op in enumerate(rng.shuffled(samples))}
        opcode_at, *others = rng.shuffled((0, 8, 16, 24))
        slots_at = {op: rng.shuffled(others) for op in opcodes}

        def head_of(each: Operation) -> int:
            if each.op == "label":
                return 0
            slots = zip(each.slots, slots_at[each.op], strict=False)
            return opcodes[each.op] << opcode_at | sum(slot << at for slot, at in slots)

        self.fetch.store(self.operations, list(map(head_of, self.operations)))
        again, self._exit = code.name(), code.name()
        cases = [code.name() for _ in opcodes]
        self.begin()
        code.add("label", again)
        self.before_each()
        head = self.fetch.head()
        code.add("switch", cases[0], head >> opcode_at & 255, len(cases))
        code.add("jz", self._exit, 0)
        for op, case in zip(opcodes, cases, strict=True):
            code.add("label", case)
            if op == "end":
                self.end()
            elif op == "restart":
                self.fetch.jump(self.fetch.pc)
            else:
                slots = [head >> at & 255 for at in slots_at[op][: len(samples[op].slots)]]
                self.handle(op, slots, None if samples[op].word is None else self.fetch.word())
            code.add("jz", again, 0)
        code.add("label", self._exit)
        self.compile(code.take_lines())

    def operate(self, op: str, a: Value, b: Value) -> Value:
        if "echo" not in self.needs:
            return apply(op, a, b)
        result, echo = self.code.let(apply(op, a, b)), self.variable(ECHO.number)
        self.code.set(echo, self.code.echoed(echo, result))
        return result

    def jump_if_zero(self, value: Value, address: Value) -> None:
        with self.code.when(apply("eq", value, 0)):
            self.fetch.jump(address)
            if "trail" in self.needs:
                trail = self.variable(TRAIL.number)
                self.code.set(trail, self.code.trailed(trail, address))


def _cell(address: Value, index: Value) -> Value:
    """A cell of a table whose address is known only at run time."""
    return Cells(0)((address >> 2) + index)


class StackMachine(BytecodeMachine):
    price = 32

    def translate(self, lines: list[Line]) -> list[Operation]:
        return stack_code(lines, self.rng)

    def begin(self) -> None:
        self._stack, self._depth = self.code.table([0] * 32), self.code.let(0)

    def handle(self, op: str, slots: list[Value], word: Value) -> None:
        top = self._stack(self._depth)
        if op in ("const", "get"):
            self.code.set(self._depth, self._depth + 1)
            self.code.set(top, self.variable(slots[0]) if op == "get" else word)
        elif op == "load":
            self.code.set(top, _cell(word, top))
        elif op == "set":
            self.code.set(self.variable(slots[0]), self._pop())
        elif op == "store":
            value = self._pop()
            self.code.set(_cell(word, self._pop()), value)
        elif op == "jz":
            self.jump_if_zero(self._pop(), word)
        else:
            self.code.set(top, self.operate(op, top, self._pop()))

    def _pop(self) -> Value:
        value = self.code.let(self._stack(self._depth))
        self.code.set(self._depth, self._depth - 1)
        return value


class RegisterMachine(BytecodeMachine):
    price = 25

    def translate(self, lines: list[Line]) -> list[Operation]:
        return register_code(lines, self.rng, self.code)

    def handle(self, op: str, slots: list[Value], word: Value) -> None:
        first, *others = (self.variable(slot) for slot in slots)
        if op in ("const", "set"):
            self.code.set(first, word if op == "const" else others[0])
        elif op == "load":
            self.code.set(first, _cell(word, others[0]))
        elif op == "store":
            self.code.set(_cell(word, first), others[0])
        elif op == "jz":
            self.jump_if_zero(first, word)
        else:
            self.code.set(first, self.operate(op, *others))


class RollingMachine(RegisterMachine):
    price, fetching = 36, RollingFetch


class LinkedMachine(StackMachine):
    price, fetching = 40, LinkedFetch


class TwoLatchMachine(BytecodeMachine):
    """Has no operands but two latches. Taking a value pushes the one before into the second."""

    price, fetching = 60, RollingFetch

    def translate(self, lines: list[Line]) -> list[Operation]:
        operations = []
        for op, slots, word in register_code(lines, self.rng, self.code):
            results = int(op in OPERATIONS or op in ("const", "set", "load"))
            operations += [Operation("take", (slot,)) for slot in slots[results:]]
            operations.append(Operation(op, slots[:results], word))
        return operations

    def begin(self) -> None:
        self._older, self._newer = self.code.let(0), self.code.let(0)

    def handle(self, op: str, slots: list[Value], word: Value) -> None:
        older, newer = self._older, self._newer
        if op == "take":
            self.code.set(older, newer)
            self.code.set(newer, self.variable(slots[0]))
        elif op in ("const", "set"):
            self.code.set(self.variable(slots[0]), word if op == "const" else newer)
        elif op == "load":
            self.code.set(self.variable(slots[0]), _cell(word, newer))
        elif op == "store":
            self.code.set(_cell(word, older), newer)
        elif op == "jz":
            self.jump_if_zero(newer, word)
        else:
            self.code.set(self.variable(slots[0]), self.operate(op, older, newer))
