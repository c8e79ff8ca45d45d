"""The families by name, in the order of their real counterparts."""

from collections.abc import Callable

from nxrev_tasks.families import Generated
from nxrev_tasks.families.constructor import generator as constructor
from nxrev_tasks.families.demo.generator import demo as demo
from nxrev_tasks.families.dwarf import generator as dwarf
from nxrev_tasks.families.embedded import generator as embedded
from nxrev_tasks.families.interpreter import generator as interpreter
from nxrev_tasks.families.kakuro import generator as kakuro
from nxrev_tasks.families.machine import generator as machine

FAMILIES: dict[str, Callable[[int], Generated]] = {
    "embedded": embedded.generate,
    "interpreter": interpreter.generate,
    "machine": machine.generate,
    "dwarf": dwarf.generate,
    "kakuro": kakuro.generate,
    "constructor": constructor.generate,
}
