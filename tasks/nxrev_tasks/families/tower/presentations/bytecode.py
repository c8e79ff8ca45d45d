"""Lines as the instructions of a virtual machine, and how those are stored and fetched."""

from collections.abc import Iterator
from typing import NamedTuple

from nxrev_tasks.families.common.seeded_random import SeededRandom
from nxrev_tasks.families.tower.language import Expr, FloorCode, Line, Value, allocate, draw_odd
from nxrev_tasks.families.tower.operations import MASK

SLOTS = 256


class Operation(NamedTuple):
    op: str
    slots: tuple[int, ...] = ()  # up to three variables
    word: int | None = None  # a constant or a table's address; for `jz` and `label`, a label


def _slots(lines: list[Line], rng: SeededRandom) -> dict[int, int]:
    """ECHO and TRAIL keep their numbers, by which the interpreter knows them."""
    order = [0, 1, *rng.shuffled(range(2, SLOTS))]
    return {variable: order[slot] for variable, slot in allocate(lines).items()}


def stack_code(lines: list[Line], rng: SeededRandom) -> list[Operation]:
    slots, code = _slots(lines, rng), []
    for kind, number, args in lines:
        for node in (node for arg in args for node in arg.walk()):
            if node.op == "var":
                code.append(Operation("get", (slots[node.number],)))
            else:
                code.append(_operation(node.op, (), node.number))
        code.append(_operation(kind, (slots[number],) if kind == "set" else (), number))
    return [*code, Operation("end")]


def register_code(lines: list[Line], rng: SeededRandom, code: FloorCode) -> list[Operation]:
    """The slot of a result comes first."""
    flat = [each for line in lines for each in _flattened(line, code)]
    slots, operations = _slots(flat, rng), []
    for kind, number, args in flat:
        if kind == "set" and args[0].op != "var":
            op, word, variables = args[0].op, args[0].number, args[0].args
        else:
            op, word, variables = kind, number, args
        named = [number] * (kind == "set") + [variable.number for variable in variables]
        operations.append(_operation(op, tuple(slots[name] for name in named), word))
    return [*operations, Operation("end")]


def _operation(op: str, slots: tuple[int, ...], number: int) -> Operation:
    has_word = op in ("const", "load", "store", "jz", "label")
    return Operation(op, slots, number if has_word else None)


def _flattened(line: Line, code: FloorCode) -> Iterator[Line]:
    """Lines that do the same, and in which every operand is a variable."""
    before: list[Line] = []

    def shallow(expr: Expr) -> Expr:
        return Expr(expr.op, expr.number, tuple(map(named, expr.args)))

    def named(expr: Expr) -> Expr:
        if expr.op == "var":
            return expr
        value = shallow(expr)
        before.append(Line("set", code.name(), (value,)))
        return Expr("var", before[-1].number)

    args = tuple(map(shallow if line.kind == "set" else named, line.args))
    yield from (*before, line._replace(args=args))


class PlainFetch:
    """Stores each operation as a head and its word, if any, and writes the code that reads them."""

    def __init__(self, code: FloorCode, rng: SeededRandom) -> None:
        self.code, self.rng, self.odd = code, rng, draw_odd(rng)
        self.pc = code.let(0)

    def adapted(self, operations: list[Operation]) -> list[Operation]:
        return operations

    def store(self, operations: list[Operation], heads: list[int]) -> None:
        at = 0
        for op, _, word in operations:
            if op == "label" and word:
                self.code.addresses[word] = at
            else:
                at += 1 + (word is not None)
        words: list[int] = []
        for operation, head in zip(operations, heads, strict=True):
            if operation.op != "label":
                words += [head] if operation.word is None else [head, self.word_of(operation)]
        self.cells = self.code.table(self.encoded(words, operations))

    def encoded(self, words: list[int], operations: list[Operation]) -> list[int]:
        return words

    def word_of(self, operation: Operation) -> int:
        word = operation.word or 0
        return self.code.addresses[word] if operation.op == "jz" else word

    def head(self) -> Value:
        return self.word()

    def word(self) -> Value:
        word = self.code.let(self.cells(self.pc))
        self.code.set(self.pc, self.pc + 1)
        return word

    def jump(self, address: Value) -> None:
        self.code.set(self.pc, address)


class RollingFetch(PlainFetch):
    """Each word is under a key that the words before it have turned. A jump restarts the key."""

    def __init__(self, code: FloorCode, rng: SeededRandom) -> None:
        super().__init__(code, rng)
        self._key = code.let(0)

    def adapted(self, operations: list[Operation]) -> list[Operation]:
        restart = [Operation("restart")]
        return [new for each in operations for new in [*restart * (each.op == "label"), each]]

    def encoded(self, words: list[int], operations: list[Operation]) -> list[int]:
        restarts = {self.code.addresses[word or 0] for op, _, word in operations if op == "label"}
        key, encoded = 0, []
        for at, word in enumerate(words):
            key = at if at in restarts else key
            encoded.append(word ^ key)
            key = (key + word) * self.odd & MASK
        return encoded

    def word(self) -> Value:
        word = self.code.let(super().word() ^ self._key)
        self.code.set(self._key, (self._key + word) * self.odd)
        return word

    def jump(self, address: Value) -> None:
        super().jump(address)
        self.code.set(self._key, address)


class LinkedFetch(PlainFetch):
    """The operations lie in any order, and each names the next, masked by its own head."""

    def store(self, operations: list[Operation], heads: list[int]) -> None:
        kept = [at for at, each in enumerate(operations) if each.op != "label"]
        places = [0, *self.rng.shuffled(range(3, 3 * len(kept), 3)), 0]
        done = 0
        for op, _, word in operations:
            if op == "label" and word:
                self.code.addresses[word] = places[done]
            else:
                done += 1
        words = [0] * 3 * len(kept)
        for at, place, following in zip(kept, places, places[1:], strict=False):
            link = following ^ heads[at] * self.odd & MASK
            words[place : place + 3] = heads[at], link, self.word_of(operations[at])
        self.cells = self.code.table(words)

    def head(self) -> Value:
        self._here = self.code.let(self.pc)
        head = self.code.let(self.cells(self._here))
        self.code.set(self.pc, self.cells(self._here + 1) ^ head * self.odd)
        return head

    def word(self) -> Value:
        return self.code.let(self.cells(self._here + 2))
