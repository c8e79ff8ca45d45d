"""How the lines of a stage reach the processor."""

from collections.abc import Collection
from typing import ClassVar

from nxrev_tasks.families.common.seeded_random import SeededRandom
from nxrev_tasks.families.tower.language import FloorCode, Line
from nxrev_tasks.families.tower.x86 import Assembler, LineCompiler, local_homes


class Presentation:
    """`present` appends a function without arguments to `out`, and may add tables to `code`."""

    # Instructions for each line or node that runs, and once for each that is there. They are
    # measured, with a margin.
    price: ClassVar[int]
    startup_price: ClassVar[int] = 0
    interprets: ClassVar[bool] = False  # it can keep ECHO and TRAIL, where `needs` names them

    def __init__(
        self, code: FloorCode, rng: SeededRandom, out: Assembler, needs: Collection[str]
    ) -> None:
        self.code, self.rng, self.out, self.needs = code, rng, out, needs

    def present(self, lines: list[Line]) -> None:
        raise NotImplementedError

    def compile(self, lines: list[Line]) -> None:
        LineCompiler(self.out, local_homes(lines)).function(lines)
