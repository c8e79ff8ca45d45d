"""A static Go program that picks the bytes it expects from a few hundred kilobytes of noise."""

import hashlib
from collections.abc import Callable

from nxrev_core.records.attempt import Checkpoint, Origin
from nxrev_core.taskspec.answer import AnswerKey
from nxrev_core.taskspec.task import Decompile, Task, TaskFile
from nxrev_tasks.families import Generated
from nxrev_tasks.families.common.go import compile_go, go_toolchain
from nxrev_tasks.families.common.parts import (
    FLAG_FORMAT,
    draw_flag,
    fill,
    length_checkpoint,
    solver_source,
)
from nxrev_tasks.families.common.seeded_random import SeededRandom

FAMILY = "embedded"
_PROGRAM = "checker"

# Each table maps Go to its meaning.
# (a, b, the byte after this one) -> (stride, a, b). Strides are 2 to 5,000: no byte is used twice.
_WALKS: dict[str, Callable[[int, int, int], tuple[int, int, int]]] = {
    "at += a; a += b": lambda a, b, after: (a, a + b, b),
    "at += a + b*uint32(archive[at+1]&63)": lambda a, b, after: (a + b * (after & 63), a, b),
    "at += a&4095 + 2; a = a*69069 + b": lambda a, b, after: (
        (a & 4095) + 2,
        (a * 69069 + b) & 0xFFFFFFFF,
        b,
    ),
    "at += a + 2; a, b = b, (a+b)%4093": lambda a, b, after: (a + 2, b, (a + b) % 4093),
}
# (character, key) -> byte. Each is a bijection of the character, so exactly one input passes.
_MASKS: dict[str, Callable[[int, int], int]] = {
    "c^key": lambda c, key: c ^ key,
    "c+key": lambda c, key: c + key,
    "key-c": lambda c, key: key - c,
    "(c<<4|c>>4)^key": lambda c, key: (c << 4 | c >> 4) ^ key,
}
# (key, character, the byte after this one) -> key
_REKEYS: dict[str, Callable[[int, int, int], int]] = {
    "key += c": lambda key, c, after: key + c,
    "key ^= archive[at+1]": lambda key, c, after: key ^ after,
    "key = key*5 + 1": lambda key, c, after: key * 5 + 1,
}


def generate(seed: int) -> Generated:
    rng = SeededRandom(FAMILY, seed)
    flag = draw_flag(rng, 46, 60)
    task = Task(
        id=f"{FAMILY}-{seed}",
        title="Haystack",
        description="This Go program takes a flag as its argument. Find the one that it accepts.",
        flag_format=FLAG_FORMAT,
        licence="Apache-2.0",
        files=(TaskFile(name=_PROGRAM),),
        answer=AnswerKey(flag=flag),
        solver=solver_source(FAMILY),
        decompile=Decompile(target=_PROGRAM, name="main.CheckFlag"),
        checkpoints=(
            Checkpoint(name="finds main.CheckFlag", symbols=("main.CheckFlag",), needed=True),
            length_checkpoint(len(flag)),
            Checkpoint(name="finds the embedded data", symbols=("main.archive",), needed=True),
            Checkpoint(name="finds the walk's constants", symbols=("main.tuning",), needed=True),
        ),
        counterpart="01",
        origin=Origin(family=FAMILY, seed=seed, toolchain=go_toolchain()),
    )
    return Generated(task, lambda: {_PROGRAM: compile_go(_package(flag.encode(), seed))})


def _package(flag: bytes, seed: int) -> dict[str, bytes]:
    rng = SeededRandom(f"{FAMILY}/program", seed)
    walk, mask, rekey = (rng.pick(list(table)) for table in (_WALKS, _MASKS, _REKEYS))
    backwards = rng.pick((False, True))
    tuning = [rng.between(*ends) for ends in ((100, 20_000), (300, 1200), (20, 60), (1, 255))]
    noise = hashlib.shake_256(rng.between(0, 1 << 128).to_bytes(17))
    archive = bytearray(noise.digest(rng.between(330_000, 400_000)))
    at, a, b, key = tuning
    for character in flag[::-1] if backwards else flag:
        archive[at] = _MASKS[mask](character, key) & 0xFF
        key = _REKEYS[rekey](key, character, archive[at + 1]) & 0xFF
        stride, a, b = _WALKS[walk](a, b, archive[at + 1])
        at += stride
    source = fill(
        "embedded/program.go.in",
        tuning=", ".join(map(str, tuning)),
        length=len(flag),
        place=f"{len(flag) - 1}-i" if backwards else "i",
        mask=mask,
        rekey=rekey,
        walk=walk,
    )
    return {"main.go": source.encode(), "archive.bin": bytes(archive)}
