"""A tower as a task. A lower tower is the first floors of the whole one with the same seed."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Origin
from nxrev_core.taskspec.answer import AnswerKey
from nxrev_core.taskspec.task import Task, TaskFile
from nxrev_tasks.families import Generated
from nxrev_tasks.families.common.compiler import c_toolchain
from nxrev_tasks.families.common.parts import fill
from nxrev_tasks.families.common.seeded_random import SeededRandom
from nxrev_tasks.families.tower import tower_file
from nxrev_tasks.families.tower.curve import HEIGHT, FloorPlan, plan_floors
from nxrev_tasks.families.tower.floor import MOST_INSTRUCTIONS, DrawnFloor, build_floor
from nxrev_tasks.families.tower.language import BASE, MAPPED_BYTES
from nxrev_tasks.families.tower.operations import MASK

FAMILY = "tower"
VERSION = 2  # Raise it with any change to a byte of a tower or of its text.


def generate(seed: int, floors: int = HEIGHT) -> Generated:
    if not 1 <= floors <= HEIGHT:
        raise UsageError(f"a tower cannot have {floors} floors; ask for 1 to {HEIGHT}")
    parts = tuple(_part(seed, plan) for plan in islice(plans(seed), floors))
    task = Task(
        id=f"{FAMILY}-{seed}" if floors == HEIGHT else f"{FAMILY}-{seed}x{floors}",
        title="Tower",
        description=fill(
            "tower/description.md.in",
            floors=floors,
            floors_at=hex(tower_file.FLOORS_AT),
            base=hex(BASE),
            end=hex(BASE + MAPPED_BYTES),
            instructions=f"{MOST_INSTRUCTIONS:,}",
        ),
        licence="Apache-2.0",
        files=(TaskFile(name=FAMILY),),
        answer=AnswerKey(flag=parts[-1], parts=parts),
        origin=Origin(family=FAMILY, seed=seed, toolchain=c_toolchain(), version=VERSION),
    )
    return Generated(task, lambda: {FAMILY: _handout(seed, parts)})


def plans(seed: int) -> Iterator[FloorPlan]:
    return plan_floors(_random(seed, "plan"))


def draw_floor(seed: int, plan: FloorPlan) -> DrawnFloor:
    words = tower_file.words_of(_part(seed, plan))
    return build_floor(_random(seed, f"floor-{plan.number}"), plan, words)


@lru_cache(maxsize=16)
def _handout(seed: int, parts: tuple[str, ...]) -> bytes:
    floors = [draw_floor(seed, plan).file for plan in islice(plans(seed), len(parts))]
    return tower_file.pack(floors, parts)


def _part(seed: int, plan: FloorPlan) -> str:
    """Drawn apart from the floor, so that the key is known without a build."""
    rng = _random(seed, f"part-{plan.number}")
    return "".join(f"{rng.between(0, MASK):08x}" for _ in range(plan.band.words))


def _random(seed: int, purpose: str) -> SeededRandom:
    return SeededRandom(f"{FAMILY}-{VERSION}/{purpose}", seed)
