"""The small language in which a floor is written. Every value has 32 bits."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

from nxrev_tasks.families.common.seeded_random import SeededRandom
from nxrev_tasks.families.tower.operations import MASK, OPERATIONS

BASE = 0x10000000  # where a floor's file is mapped
DATA = BASE + 0x100  # its tables, after the ELF headers
SCRATCH = BASE + 0x100000  # zeros, for code that is made at run time
MAPPED_BYTES = 0x200000

# An int, an `Expr` or a held word. Steps and formulas are written once for all three.
Value = Any

_NEUTRAL = {"add": 0, "xor": 0, "rol": 0, "shl": 0, "shr": 0, "mul": 1}


def apply(op: str, a: Value, b: Value) -> Value:
    if isinstance(a, int) and isinstance(b, int):
        result = OPERATIONS[op].compute(int(a) & MASK, int(b) & MASK) & MASK
        return Word(result) if Word in (type(a), type(b)) else result
    for each in (a, b):
        if not isinstance(each, int | Expr):
            return each.holding.apply(op, a, b)
    return a if b == _NEUTRAL.get(op) else Expr(op, args=(lift(a), lift(b)))


def rol(a: Value, b: Value) -> Value:
    return apply("rol", a, b & 31 if isinstance(b, int) else b)


def inverse(number: int) -> int:
    return pow(number, -1, 1 << 32)


def draw_odd(rng: SeededRandom) -> int:
    return rng.between(1 << 24, MASK) | 1


def _operator(op: str) -> tuple[Callable[[Value, Value], Value], Callable[[Value, Value], Value]]:
    return lambda a, b: apply(op, a, b), lambda a, b: apply(op, b, a)


class Arithmetic:
    """Sends Python's operators to `apply`."""

    __add__, __radd__ = _operator("add")
    __sub__, __rsub__ = _operator("sub")
    __mul__, __rmul__ = _operator("mul")
    __mod__, __rmod__ = _operator("mod")
    __xor__, __rxor__ = _operator("xor")
    __and__, __rand__ = _operator("and")
    __or__, __ror__ = _operator("or")
    __lshift__, __rlshift__ = _operator("shl")
    __rshift__, __rrshift__ = _operator("shr")


class Word(Arithmetic, int):
    """A known number, on which a formula gives what its code would."""


@dataclass(eq=False)
class Expr(Arithmetic):
    """`const` (number), `var` (number), `load` (number is a table's address; index), or one of
    OPERATIONS. Presentations also use `call` (number is an address).
    """

    op: str
    number: int = 0
    args: tuple["Expr", ...] = ()

    def walk(self) -> Iterator["Expr"]:
        """Every node, in the order of evaluation."""
        for arg in self.args:
            yield from arg.walk()
        yield self


def lift(value: Value) -> Expr:
    return value if isinstance(value, Expr) else Expr("const", value & MASK)


class Line(NamedTuple):
    """`set` (a variable; value), `store` (a table's address; index, value), `jz` (a label;
    condition) or `label`. Presentations also use `poke` (address, value) and `switch`, which goes
    to the label that is its value above `number`, and has the count of labels as a second argument.
    """

    kind: str
    number: int = 0
    args: tuple[Expr, ...] = ()

    @property
    def size(self) -> int:
        return 1 + sum(1 for arg in self.args for _ in arg.walk())


# An interpreter may change these two unasked: after each operation, and at each jump taken.
ECHO, TRAIL = Expr("var", 0), Expr("var", 1)


class Cells(NamedTuple):
    """A table in the floor's memory."""

    address: int

    def __call__(self, index: Value) -> Value:
        return Expr("load", self.address, (lift(index),))


class FloorCode:
    """Collects the lines and the initial memory of one floor."""

    def __init__(self, rng: SeededRandom) -> None:
        self.memory: list[int] = []
        self.stir = draw_odd(rng)  # how ECHO and TRAIL are mixed
        self.addresses: dict[int, int] = {}  # of the labels, in an interpreter's bytecode
        self.work = 0  # the most lines and nodes that a run evaluates, whatever its input
        self._lines: list[Line] = []
        self._repeats = 1
        self._names = count(2)

    def name(self) -> int:
        """For a variable or a label."""
        return next(self._names)

    def add(self, kind: str, number: int = 0, *args: Value) -> None:
        line = Line(kind, number, tuple(map(lift, args)))
        self._lines.append(line)
        self.work += self._repeats * line.size

    def take_lines(self) -> list[Line]:
        lines, self._lines = self._lines, []
        return lines

    def set(self, place: Expr, value: Value) -> None:
        self.add("set" if place.op == "var" else "store", place.number, *place.args, value)

    def let(self, value: Value) -> Value:
        variable = Expr("var", self.name())
        self.set(variable, value)
        return variable

    def table(self, values: Iterable[int]) -> Cells:
        cells = Cells(DATA + 4 * len(self.memory))
        self.memory += values
        return cells

    def echoed(self, echo: Value, result: Value) -> Value:
        return apply("add", rol(echo, 7) * self.stir, result)

    def trailed(self, trail: Value, address: Value) -> Value:
        return apply("add", trail * self.stir, address)

    @contextmanager
    def when(self, condition: Value) -> Iterator[int]:
        """Yields the label that is jumped to if the condition is zero."""
        end = self.name()
        self.add("jz", end, condition)
        yield end
        self.add("label", end)

    @contextmanager
    def loop(self, times: Value, most: int | None = None) -> Iterator[Value]:
        """Yields the counter. `times` is at least 1, and needs `most` unless it is an int."""
        counter, start, outer = self.let(0), self.name(), self._repeats
        self._repeats *= most or times
        self.add("label", start)
        yield counter
        self.set(counter, counter + 1)
        self.add("jz", start, apply("eq", counter, times))
        self._repeats = outer


class Evaluator:
    """Runs lines on a copy of the floor's memory, as an interpreter would."""

    def __init__(self, code: FloorCode, *, echoes: bool = False) -> None:
        self.memory = list(code.memory)
        self.variables = {ECHO.number: 0, TRAIL.number: 0}
        self._code, self.echoes = code, echoes

    def value(self, expr: Expr) -> int:
        if expr.op == "var":
            return self.variables[expr.number]
        if expr.op == "const":
            return expr.number
        if expr.op == "load":
            return self.memory[(expr.number - DATA) // 4 + self.value(expr.args[0])]
        result = OPERATIONS[expr.op].compute(*map(self.value, expr.args)) & MASK
        if self.echoes:
            self.variables[ECHO.number] = self._code.echoed(self.variables[ECHO.number], result)
        return result

    def run(self, lines: list[Line]) -> None:
        labels = {line.number: at for at, line in enumerate(lines) if line.kind == "label"}
        at = 0
        while at < len(lines):
            kind, number, args = lines[at]
            at += 1
            if kind == "set":
                self.variables[number] = self.value(args[0])
            elif kind == "store":
                index = self.value(args[0])
                self.memory[(number - DATA) // 4 + index] = self.value(args[1])
            elif kind == "jz" and not self.value(args[0]):
                at = labels[number]
                address = self._code.addresses.get(number, 0)
                self.variables[TRAIL.number] = self._code.trailed(self.value(TRAIL), address)


def allocate(lines: list[Line]) -> dict[int, int]:
    """A slot for each variable, which it keeps to the end of any loop that it lives into."""
    first: dict[int, int] = {}
    last: dict[int, int] = {}
    labels: dict[int, int] = {}
    for at, line in enumerate(lines):
        for variable in [*variables_read(line), *([line.number] if line.kind == "set" else [])]:
            first.setdefault(variable, at)
            last[variable] = at
        if line.kind == "label":
            labels[line.number] = at
        elif line.kind == "jz" and (start := labels.get(line.number)) is not None:
            last |= {each: at for each in first if first[each] < start <= last[each]}
    slots = {ECHO.number: 0, TRAIL.number: 1}
    busy_until = {0: len(lines), 1: len(lines)}
    for variable in first:
        if variable not in slots:
            slots[variable] = next(s for s in count() if busy_until.get(s, -1) < first[variable])
            busy_until[slots[variable]] = last[variable]
    return slots


def variables_read(line: Line) -> list[int]:
    return [node.number for arg in line.args for node in arg.walk() if node.op == "var"]
