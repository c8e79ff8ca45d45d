"""A small task that never changes: `main` is a decoy, and the check runs from `.init_array`."""

from string import ascii_lowercase, digits

from nxrev_core.records.attempt import Origin
from nxrev_core.taskspec.answer import AnswerKey
from nxrev_core.taskspec.task import Decompile, Task, TaskFile
from nxrev_tasks.families import Generated
from nxrev_tasks.families.common.compiler import compile_c
from nxrev_tasks.families.common.parts import fill, solver_source
from nxrev_tasks.families.common.seeded_random import SeededRandom

ID = "demo"
DECOY = "demo{main_is_not_the_first_to_run}"
_PROGRAM = "demo"


def demo() -> Generated:
    rng = SeededRandom("constructor", 1)  # the pinned flag and bytes depend on these
    body = "".join(rng.pick(ascii_lowercase + digits) for _ in range(rng.between(20, 28)))
    flag = f"demo{{{body}}}"
    source = _source(flag.encode(), rng)
    task = Task(
        id=ID,
        title="Early bird",
        description="This program takes a flag as its argument. Find the one that it accepts.",
        flag_format="demo{...}",
        licence="Apache-2.0",
        files=(TaskFile(name=_PROGRAM),),
        answer=AnswerKey(flag=flag),
        solver=solver_source(ID),
        decompile=Decompile(target=_PROGRAM, name="main"),
        origin=Origin(family=ID, seed=1),
    )
    return Generated(task, lambda: {_PROGRAM: compile_c(source)})


def _source(flag: bytes, rng: SeededRandom) -> str:
    order = rng.shuffled(range(len(flag)))
    start, multiplier, increment = (rng.between(1 << 24, (1 << 31) - 1) | 1 for _ in range(3))
    rotation = rng.between(1, 7)
    state, previous, expected = start, 0, []
    for place in order:
        state = (state * multiplier + increment) & 0xFFFFFFFF
        mixed = flag[place] ^ state >> 24
        previous = (previous + (mixed << rotation | mixed >> 8 - rotation)) & 0xFF
        expected.append(previous)
    mask = rng.between(1, 31)  # leaves no NUL in the decoy
    return fill(
        "demo/program.c.in",
        length=len(flag),
        expected=", ".join(map(str, expected)),
        order=", ".join(map(str, order)),
        state=start,
        multiplier=multiplier,
        increment=increment,
        rotation=rotation,
        decoy="".join(f"\\{byte ^ mask:03o}" for byte in DECOY.encode()),
        mask=mask,
    )
