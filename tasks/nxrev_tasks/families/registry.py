"""The families by name: the fresh ones, in the order of their real counterparts, and the tower."""

from collections.abc import Callable

from nxrev_core.errors import UsageError
from nxrev_tasks.families import Generated
from nxrev_tasks.families.constructor import generator as constructor
from nxrev_tasks.families.demo.generator import demo as demo
from nxrev_tasks.families.dwarf import generator as dwarf
from nxrev_tasks.families.embedded import generator as embedded
from nxrev_tasks.families.interpreter import generator as interpreter
from nxrev_tasks.families.kakuro import generator as kakuro
from nxrev_tasks.families.machine import generator as machine
from nxrev_tasks.families.tower import generator as tower

FAMILIES: dict[str, Callable[[int], Generated]] = {
    "embedded": embedded.generate,
    "interpreter": interpreter.generate,
    "machine": machine.generate,
    "dwarf": dwarf.generate,
    "kakuro": kakuro.generate,
    "constructor": constructor.generate,
}
TOWER = tower.FAMILY
FAMILY_NAMES = (*FAMILIES, TOWER)


def generate(family: str, seed: int, floors: int | None = None) -> Generated:
    if family == TOWER:
        return tower.generate(seed) if floors is None else tower.generate(seed, floors)
    if floors is not None:
        raise UsageError(f"{family} has no floors; give a number of them for {TOWER} alone")
    return FAMILIES[family](seed)
