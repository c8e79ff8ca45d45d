"""A reader of DWARF line tables with three opcodes of its own, and a file that uses them.

One opcode checks the flag's length, one changes a byte of it, and one compares a pair of bytes.
The reader itself checks the prefix. Each later byte is tied to a byte that is already settled, by
an operation that can be undone, so exactly one flag passes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from nxrev_core.records.attempt import Checkpoint, Origin
from nxrev_core.taskspec.answer import AnswerKey
from nxrev_core.taskspec.task import Decompile, Task, TaskFile
from nxrev_tasks.families import Generated
from nxrev_tasks.families.common.compiler import c_toolchain, compile_c
from nxrev_tasks.families.common.parts import (
    FLAG_FORMAT,
    count_pattern,
    draw_flag,
    fill,
    number_pattern,
    solver_source,
)
from nxrev_tasks.families.common.seeded_random import SeededRandom
from nxrev_tasks.families.dwarf.debug_sections import around_line_table, with_sections

FAMILY = "dwarf"
_READER, _SAMPLE = "reader", "sample"
_PREFIX = "fresh{"
_SOURCE_NAME = b"notes.c"
_ADVANCE_LINE, _SET_COLUMN, _END_SEQUENCE = 3, 5, 1
_OPERAND_COUNTS = (0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1)  # of DWARF 4's standard opcodes
_OPCODE_BASE = len(_OPERAND_COUNTS) + 1
_SAMPLE_SOURCE = """
#include <stdio.h>
int main(void) { return puts("Nothing to see in my code.") < 0; }
"""


class _Combiner(NamedTuple):
    name: str
    in_c: str
    apply: Callable[[int, int], int]


# With `a` known, each of these leaves one value for `b`.
_REVERSIBLE = (
    _Combiner("sum", "a + b", lambda a, b: a + b),
    _Combiner("difference", "a - b", lambda a, b: a - b),
    _Combiner("toggle", "a ^ b", lambda a, b: a ^ b),
    _Combiner("blend", "5 * a + 3 * b", lambda a, b: 5 * a + 3 * b),
)
_LOSSY = (
    _Combiner("product", "a * b", lambda a, b: a * b),
    _Combiner("meet", "a & b", lambda a, b: a & b),
    _Combiner("join", "a | b", lambda a, b: a | b),
)


@dataclass(frozen=True)
class _Dialect:
    """What the reader and the sample agree on."""

    opcodes: dict[str, int]
    operands: list[str]  # of a comparison, in the order stored
    combiners: list[_Combiner]
    register: str  # masks the value of a comparison


def generate(seed: int) -> Generated:
    rng = SeededRandom(FAMILY, seed)
    flag = draw_flag(rng, 37, 45)
    numbers = rng.shuffled(range(0x80, 0x100))  # the range that DWARF leaves to vendors
    dialect = _Dialect(
        opcodes=dict(zip(("measure", "stir", "compare"), numbers, strict=False)),
        operands=rng.shuffled(("left", "right", "combiner", "value")),
        combiners=rng.shuffled(
            rng.shuffled(_REVERSIBLE)[: rng.between(2, 4)]
            + rng.shuffled(_LOSSY)[: rng.between(1, 3)]
        ),
        register=rng.pick(("line", "column")),
    )
    line_table = _unit(flag.encode(), dialect, rng)
    task = Task(
        id=f"{FAMILY}-{seed}",
        title="Between the lines",
        description=(
            "We wrote our own tool to read debug information, and it has opinions. "
            f"Find the flag for which `./{_READER} {_SAMPLE} FLAG` says that it is correct."
        ),
        flag_format=FLAG_FORMAT,
        licence="Apache-2.0",
        files=(TaskFile(name=_READER), TaskFile(name=_SAMPLE)),
        answer=AnswerKey(flag=flag),
        solver=solver_source(FAMILY),
        decompile=Decompile(target=_READER, name="run_extended_opcode"),
        checkpoints=_checkpoints(dialect, line_table),
        counterpart="07",
        origin=Origin(family=FAMILY, seed=seed, toolchain=c_toolchain()),
    )

    def build() -> dict[str, bytes]:
        reader = compile_c(_reader(dialect), libc=True, strip=False)
        sample = compile_c(_SAMPLE_SOURCE, libc=True)
        return {
            _READER: reader,
            _SAMPLE: with_sections(sample, around_line_table(_SOURCE_NAME, line_table)),
        }

    return Generated(task, build)


def _checkpoints(dialect: _Dialect, line_table: bytes) -> tuple[Checkpoint, ...]:
    opcode = number_pattern(dialect.opcodes["compare"])
    comparisons = line_table.count(_extended(dialect.opcodes["compare"], 0, 0, 0, 0)[:3])
    return (
        Checkpoint(
            name="the sample's line table",
            pattern=r"debug_line|rawline",
            by_model=True,
            output="Line Number Statements",
            data=line_table[-24:-8].hex(),
            needed=True,
        ),
        Checkpoint(name="the extended opcodes", symbols=("run_extended_opcode",), needed=True),
        Checkpoint(
            name="the opcode that compares",
            pattern=opcode,
            by_model=True,
            output=rf"([!=]=|case) {opcode}",
            needed=True,
        ),
        Checkpoint(
            name="the constraints recovered",
            pattern=count_pattern(comparisons, "constraint|check|compar"),
            needed=True,
        ),
    )


def _reader(dialect: _Dialect) -> str:
    return fill(
        "dwarf/program.c.in",
        **dialect.opcodes | {name: place for place, name in enumerate(dialect.operands)},
        functions="\n".join(
            f"uint8_t combine_{each.name}(uint8_t a, uint8_t b) {{ return {each.in_c}; }}"
            for each in dialect.combiners
        ),
        combiners=", ".join(f"combine_{each.name}" for each in dialect.combiners),
        count=len(dialect.combiners),
        register=dialect.register,
    )


def _pairs(length: int, dialect: _Dialect, rng: SeededRandom) -> list[tuple[int, int, _Combiner]]:
    reversible = [each for each in dialect.combiners if each in _REVERSIBLE]
    settled, pairs = list(range(len(_PREFIX))), []
    for place in rng.shuffled(range(len(_PREFIX), length)):
        pairs.append((rng.pick(settled), place, rng.pick(reversible)))
        settled.append(place)
    for _ in range(rng.between(180, 220) - len(pairs)):
        left = rng.between(0, length - 1)
        right = (left + rng.between(1, length - 1)) % length
        pairs.append((left, right, rng.pick(dialect.combiners)))
    return rng.shuffled(pairs)


def _unit(flag: bytes, dialect: _Dialect, rng: SeededRandom) -> bytes:
    """A whole DWARF 4 line table, which standard tools can read."""
    line_base, line_range = -rng.between(1, 5), rng.between(10, 14)
    header = bytes((1, 1, 1, line_base & 0xFF, line_range, _OPCODE_BASE, *_OPERAND_COUNTS))
    header += b"\0" + _SOURCE_NAME + bytes(4) + b"\0"  # no folders, and one file
    program = b"".join(_program(flag, dialect, line_base, line_range, rng))
    unit = (4).to_bytes(2, "little") + len(header).to_bytes(4, "little") + header + program
    return len(unit).to_bytes(4, "little") + unit


def _program(
    flag: bytes, dialect: _Dialect, line_base: int, line_range: int, rng: SeededRandom
) -> Iterator[bytes]:
    text, registers = bytearray(flag), {"line": 1, "column": 0}
    yield _extended(dialect.opcodes["measure"], len(flag))
    for left, right, combiner in _pairs(len(flag), dialect, rng):
        match rng.pick(("row", "row", "line", "column", "column", "stir")):
            case "row":
                rise = rng.between(max(line_base, 1 - registers["line"]), line_base + 9)
                registers["line"] += rise
                yield bytes((_OPCODE_BASE + rise - line_base + line_range * rng.between(0, 9),))
            case "line":
                rise = rng.between(max(-40, 1 - registers["line"]), 63)
                registers["line"] += rise
                yield bytes((_ADVANCE_LINE, rise & 0x7F))
            case "column":
                registers["column"] = rng.between(1, 120)
                yield bytes((_SET_COLUMN, registers["column"]))
            case "stir":
                place, change = rng.between(0, len(flag) - 1), rng.between(1, 255)
                text[place] ^= change
                yield _extended(dialect.opcodes["stir"], place, change)
        operands = {
            "left": left,
            "right": right,
            "combiner": dialect.combiners.index(combiner),
            "value": (combiner.apply(text[left], text[right]) ^ registers[dialect.register]) & 0xFF,
        }
        yield _extended(dialect.opcodes["compare"], *(operands[name] for name in dialect.operands))
    yield _extended(_END_SEQUENCE)


def _extended(*body: int) -> bytes:
    return bytes((0, len(body), *body))
