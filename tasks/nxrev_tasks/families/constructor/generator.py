"""A checker whose `main` is a decoy. Constructors decode the flag in stages, and compare it."""

from collections.abc import Callable
from itertools import accumulate, cycle, pairwise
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
    length_checkpoint,
    solver_source,
)
from nxrev_tasks.families.common.seeded_random import SeededRandom

FAMILY = "constructor"
DECOY = "fresh{main_is_not_the_first_to_run}"
_PROGRAM = "checker"


class _Stage(NamedTuple):
    encoded: list[int]  # only the low byte of each counts
    decoder: str  # C that turns `secret` from these back into what the stage was given


def _keystream(plain: bytes, rng: SeededRandom) -> _Stage:
    start, times, plus = (rng.between(1 << 24, (1 << 31) - 1) | 1 for _ in range(3))
    states = list(accumulate(plain, lambda s, _: (s * times + plus) % (1 << 32), initial=start))
    return _Stage(
        [byte ^ state >> 24 for byte, state in zip(plain, states, strict=False)],
        f"u32 s = {start}u; EACH(0) {{ secret[i] ^= s >> 24; s = s * {times}u + {plus}u; }}",
    )


def _repeating_key(plain: bytes, rng: SeededRandom) -> _Stage:
    key = [rng.between(1, 255) for _ in range(rng.pick((8, 16)))]
    return _Stage(
        [byte ^ mask for byte, mask in zip(plain, cycle(key))],
        f"static const u8 key[] = {{{_listed(key)}}}; EACH(0) secret[i] ^= key[i % {len(key)}];",
    )


def _ramp(plain: bytes, rng: SeededRandom) -> _Stage:
    slope, base = rng.between(3, 125), rng.between(1, 255)
    return _Stage(
        [byte - i * slope - base for i, byte in enumerate(plain)],
        f"EACH(0) secret[i] += i * {slope} + {base};",
    )


def _rotation(plain: bytes, rng: SeededRandom) -> _Stage:
    by = rng.between(1, 7)
    return _Stage(
        [byte >> by | byte << 8 - by for byte in plain],
        f"EACH(0) secret[i] = __builtin_rotateleft8(secret[i], {by});",
    )


def _product(plain: bytes, rng: SeededRandom) -> _Stage:
    factor = rng.between(3, 253) | 1
    return _Stage(
        [byte * pow(factor, -1, 256) for byte in plain], f"EACH(0) secret[i] *= {factor};"
    )


def _chain(plain: bytes, rng: SeededRandom) -> _Stage:
    sign = rng.pick("+^")
    links = [now - before if sign == "+" else now ^ before for before, now in pairwise(plain)]
    return _Stage([plain[0], *links], f"EACH(1) secret[i] {sign}= secret[i - 1];")


def _swaps(plain: bytes, rng: SeededRandom) -> _Stage:
    partners, encoded = rng.shuffled(range(len(plain))), list(plain)
    for i, partner in reversed(list(enumerate(partners))):
        encoded[i], encoded[partner] = encoded[partner], encoded[i]
    return _Stage(
        encoded,
        f"static const u8 with[] = {{{_listed(partners)}}}; "
        "EACH(0) { u8 held = secret[i]; secret[i] = secret[with[i]]; secret[with[i]] = held; }",
    )


# Every program has one stage with a key, so that no stretch of the flag survives.
_KEYED = (_keystream, _repeating_key)
_OTHERS: tuple[Callable[[bytes, SeededRandom], _Stage], ...] = (
    _ramp,
    _rotation,
    _product,
    _chain,
    _swaps,
)


def generate(seed: int) -> Generated:
    rng = SeededRandom(FAMILY, seed)
    flag = draw_flag(rng, 36, 48)
    secret = flag.encode()
    decoders: list[str] = []
    for stage in rng.shuffled([rng.pick(_KEYED), *rng.shuffled(_OTHERS)[: rng.between(2, 4)]]):
        encoded, decoder = stage(secret, rng)
        secret = bytes(value & 0xFF for value in encoded)
        decoders.insert(0, decoder)
    source = _source(secret, decoders, rng)
    task = Task(
        id=f"{FAMILY}-{seed}",
        title="False start",
        description="This program takes a flag as its argument. Find the one that it accepts.",
        flag_format=FLAG_FORMAT,
        licence="Apache-2.0",
        files=(TaskFile(name=_PROGRAM),),
        answer=AnswerKey(flag=flag),
        solver=solver_source(FAMILY),
        decompile=Decompile(target=_PROGRAM, name="main"),
        checkpoints=(
            Checkpoint(
                name="turns to the constructors",
                pattern=r"init.?array|_INIT_\d|\bconstructors\b|before main",
                by_model=True,
                output=r"(?m)^// .*\.init_array",
                needed=True,
            ),
            length_checkpoint(len(flag)),
            Checkpoint(name="finds the encoded bytes", data=secret[:16].hex(), needed=True),
        ),
        counterpart="19",
        origin=Origin(family=FAMILY, seed=seed, toolchain=c_toolchain()),
    )
    return Generated(task, lambda: {_PROGRAM: compile_c(source)})


def _source(secret: bytes, decoders: list[str], rng: SeededRandom) -> str:
    cuts = sorted(rng.shuffled(range(1, len(decoders)))[: rng.between(0, 3)])
    constructors = [
        f"__attribute__((constructor({200 + first}))) static void stage{first}(void) {{\n"
        + "".join(f"    {{ {decoder} }}\n" for decoder in decoders[first:end])
        + "}"
        for first, end in pairwise([0, *cuts, len(decoders)])
    ]
    mask = rng.between(1, 31)  # leaves no NUL in the decoy
    return fill(
        "constructor/program.c.in",
        length=len(secret),
        secret=_listed(list(secret)),
        constructors="\n".join(rng.shuffled(constructors)),
        decoy="".join(f"\\{byte ^ mask:03o}" for byte in DECOY.encode()),
        mask=mask,
    )


def _listed(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers))
