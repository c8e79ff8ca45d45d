"""An interpreter of one-letter arithmetic operations, and about a thousand of them to undo."""

from collections.abc import Callable
from string import ascii_uppercase
from typing import NamedTuple

from nxrev_core.records.attempt import Checkpoint, Origin
from nxrev_core.taskspec.answer import AnswerKey
from nxrev_core.taskspec.task import Decompile, Task, TaskFile
from nxrev_tasks.families import Generated
from nxrev_tasks.families.common.compiler import c_toolchain, compile_c
from nxrev_tasks.families.common.parts import (
    FLAG_FORMAT,
    draw_flag,
    fill,
    number_pattern,
    solver_source,
)
from nxrev_tasks.families.common.seeded_random import SeededRandom

FAMILY = "interpreter"
_PROGRAM = "checker"

# C, and its meaning: (accumulator, position, odd constant, shift, bits in a word) -> accumulator
_Meaning = Callable[[int, int, int, int, int], int]
_ADDITIONS: dict[str, _Meaning] = {
    "acc + {k}u + pc": lambda acc, pc, k, s, bits: acc + k + pc,
    "acc - pc * {k}u": lambda acc, pc, k, s, bits: acc - pc * k,
    "{k}u - acc": lambda acc, pc, k, s, bits: k - acc,
}
_PRODUCTS: dict[str, _Meaning] = {
    "acc * {k}u": lambda acc, pc, k, s, bits: acc * k,
    "acc * (2 * pc + {k}u)": lambda acc, pc, k, s, bits: acc * (2 * pc + k),
    "acc + (acc << {s})": lambda acc, pc, k, s, bits: acc + (acc << s),
}
_XORS: dict[str, _Meaning] = {
    "acc ^ {k}u": lambda acc, pc, k, s, bits: acc ^ k,
    "acc ^ (pc + {k}u)": lambda acc, pc, k, s, bits: acc ^ (pc + k),
    "acc ^ acc >> {s}": lambda acc, pc, k, s, bits: acc ^ acc >> s,
    "acc ^ acc << {s}": lambda acc, pc, k, s, bits: acc ^ acc << s,
}
_MOVES: dict[str, _Meaning] = {
    "acc << {s} | acc >> ({bits} - {s})": lambda acc, pc, k, s, bits: acc << s | acc >> bits - s,
    "__builtin_bswap{bits}(acc)": lambda acc, pc, k, s, bits: int.from_bytes(
        acc.to_bytes(bits // 8), "little"
    ),
}
_OPERATIONS = _ADDITIONS | _PRODUCTS | _XORS | _MOVES
# How a character enters the accumulator. The last two chain it to all before it.
_LOADS: dict[str, Callable[[int, int], int]] = {
    "=": lambda acc, character: character,
    "+=": lambda acc, character: acc + character,
    "^=": lambda acc, character: acc ^ character,
}


class _Operation(NamedTuple):
    code: str
    constant: int
    shift: int


class _Language(NamedTuple):
    bits: int
    load: str
    read: str
    compare: str
    report: str
    operations: dict[str, _Operation]  # by letter
    has_table: bool  # of handlers, in place of a case for each


def generate(seed: int) -> Generated:
    rng = SeededRandom(FAMILY, seed)
    flag = draw_flag(rng, 56, 66)
    language = _draw_language(rng)
    letters = list(language.operations)
    blocks = ("".join(rng.pick(letters) for _ in range(rng.between(10, 18))) for _ in flag)
    program = "".join(language.read + block + language.compare for block in blocks)
    program += language.report
    expected = _expected(language, program, flag.encode())
    task = Task(
        id=f"{FAMILY}-{seed}",
        title="Alphabet soup",
        description="This program takes a flag as its argument. Find the one that it accepts.",
        flag_format=FLAG_FORMAT,
        licence="Apache-2.0",
        files=(TaskFile(name=_PROGRAM),),
        answer=AnswerKey(flag=flag),
        solver=solver_source(FAMILY),
        decompile=Decompile(target=_PROGRAM, name="main"),
        checkpoints=(
            Checkpoint(
                name="finds the interpreted program", data=program[:16].encode().hex(), needed=True
            ),
            Checkpoint(
                name="looks into the operations",
                symbols=tuple(f"op_{letter}" for letter in letters),
                needed=True,
            ),
            Checkpoint(
                name="finds the expected values",
                pattern="|".join(map(number_pattern, expected[:2])),
                data=b"".join(n.to_bytes(language.bits // 8, "little") for n in expected[:4]).hex(),
                needed=True,
            ),
            Checkpoint(
                name="inverts or brute-forces the operations",
                pattern=r"\binver(t|s)|brute.?forc|\bBitVec|pow\(\w+, ?-1|range\((32|0x20|256)\b",
                by_model=True,
                needed=True,
            ),
        ),
        counterpart="04",
        origin=Origin(family=FAMILY, seed=seed, toolchain=c_toolchain()),
    )

    def build() -> dict[str, bytes]:
        source = _source(language, program, expected)
        return {_PROGRAM: compile_c(source, libc=True, strip=False)}

    return Generated(task, build)


def _draw_language(rng: SeededRandom) -> _Language:
    codes = [rng.pick(list(kind)) for kind in (_ADDITIONS, _PRODUCTS, _XORS)]
    codes += rng.shuffled(code for code in _OPERATIONS if code not in codes)[: rng.between(1, 4)]
    read, compare, report, *letters = rng.shuffled(ascii_uppercase)
    operations = {
        letter: _Operation(code, rng.between(1 << 16, 1 << 30) | 1, rng.between(3, 23))
        for letter, code in sorted(zip(letters, codes, strict=False))
    }
    bits, load, has_table = rng.pick((32, 64)), rng.pick(list(_LOADS)), rng.pick((False, True))
    return _Language(bits, load, read, compare, report, operations, has_table)


def _expected(language: _Language, program: str, flag: bytes) -> list[int]:
    characters, accumulator, expected = iter(flag), 0, []
    for position, letter in enumerate(program):
        if letter == language.read:
            accumulator = _LOADS[language.load](accumulator, next(characters))
        elif letter == language.compare:
            expected.append(accumulator)
        elif letter != language.report:
            code, constant, shift = language.operations[letter]
            accumulator = _OPERATIONS[code](accumulator, position, constant, shift, language.bits)
        accumulator %= 1 << language.bits
    return expected


def _source(language: _Language, program: str, expected: list[int]) -> str:
    handlers = [
        f"__attribute__((noinline)) word op_{letter}(word acc, word pc) "
        f"{{ return {code.format(k=constant, s=shift, bits=language.bits)}; }}"
        for letter, (code, constant, shift) in language.operations.items()
    ]
    if language.has_table:
        entries = ", ".join(f"['{letter}' - 'A'] = op_{letter}" for letter in language.operations)
        handlers.append(f"word (*handlers[26])(word, word) = {{{entries}}};")
        dispatch = "default: acc = handlers[program[pc] - 'A'](acc, pc);"
    else:
        dispatch = "\n".join(
            f"case '{letter}': acc = op_{letter}(acc, pc); break;" for letter in language.operations
        )
    return fill(
        "interpreter/program.c.in",
        **language._asdict(),
        program=program,
        solution=", ".join(f"{value}u" for value in expected),
        handlers="\n".join(handlers),
        dispatch=dispatch,
    )
