"""Where in memory the pieces of the words lie."""

from collections.abc import Callable
from typing import ClassVar

from nxrev_tasks.families.common.seeded_random import SeededRandom
from nxrev_tasks.families.tower.language import FloorCode, Value, draw_odd
from nxrev_tasks.families.tower.operations import MASK


class PieceLayout:
    """Keeps up to 32 pieces. `move` runs after every round."""

    cells: ClassVar[int] = 32

    def __init__(
        self, code: FloorCode, rng: SeededRandom, noise: Callable[[], Value], pieces: int
    ) -> None:
        self.code, self.noise, self.pieces = code, noise, pieces
        self.cell = code.table(rng.between(0, MASK) for _ in range(self.cells))
        self.odd = draw_odd(rng)
        self.draw(rng)

    def draw(self, rng: SeededRandom) -> None:
        """Makes any further choices."""

    def load(self, index: Value) -> Value:
        raise NotImplementedError

    def store(self, index: Value, piece: Value) -> None:
        self.code.set(self.load(index), piece)

    def move(self) -> None:
        pass


class FixedCells(PieceLayout):
    def load(self, index: Value) -> Value:
        return self.cell(index)


class RingCells(PieceLayout):
    """The pieces hop around a ring, by distances that depend on the part."""

    cells = 128

    def draw(self, rng: SeededRandom) -> None:
        self._start = self.code.table([rng.between(0, 127)])(0)

    def load(self, index: Value) -> Value:
        return self.cell((self._start + index) * (self.odd & 127) & 127)

    def move(self) -> None:
        hop = self.code.let((self.noise() >> 26) + 32)
        with self.code.loop(self.pieces) as i:
            self.store(i + hop, self.load(i))
        self.code.set(self._start, self._start + hop)


class WanderingCells(PieceLayout):
    """Each store takes a spare cell that its value chooses, and leaves the old value behind."""

    cells = 64

    def draw(self, rng: SeededRandom) -> None:
        self._where = self.code.table(rng.shuffled(range(64)))

    def load(self, index: Value) -> Value:
        return self.cell(self._where(index))

    def store(self, index: Value, piece: Value) -> None:
        spare = self._where(self.code.let((piece * self.odd >> 27) + 32))
        old = self.code.let(self._where(index))
        self.code.set(self._where(index), spare)
        self.code.set(spare, old)
        super().store(index, piece)


class LayeredCells(PieceLayout):
    """A piece is the sum of its own cell and one of four shared ones, which keep changing."""

    cells = 36

    def load(self, index: Value) -> Value:
        return self.cell(index) + self._shared(index)

    def store(self, index: Value, piece: Value) -> None:
        self.code.set(self.cell(index), piece - self._shared(index))

    def move(self) -> None:
        amount = self.noise()
        group = self.code.let(amount >> 30)
        self.code.set(self._shared(group), self._shared(group) + amount)
        with self.code.loop(8) as i:
            own = self.cell(self.code.let(i * 4 + group))
            self.code.set(own, own - amount)

    def _shared(self, index: Value) -> Value:
        return self.cell((index & 3) + 32)


class WovenCells(PieceLayout):
    """The bits of a piece lie in two cells, and which cells pair up keeps changing."""

    def draw(self, rng: SeededRandom) -> None:
        self._gap = self.code.table([rng.between(0, 31)])(0)

    def strands(self, index: Value) -> list[tuple[Value, int]]:
        """Each cell of a piece, with the bits of it that count."""
        return [(self.cell(index), self.odd), (self.cell(index ^ self._gap), self.odd ^ MASK)]

    def load(self, index: Value) -> Value:
        first, *others = (cell & bits for cell, bits in self.strands(index))
        return sum(others, first)

    def store(self, index: Value, piece: Value) -> None:
        for cell, bits in self.strands(index):
            self.code.set(cell, cell ^ (cell ^ piece) & bits)

    def move(self) -> None:
        hop = self.code.let(self.noise() >> 28 | 16)
        with self.code.loop(16) as i:
            traded = self.code.let((self.cell(i) ^ self.cell(i ^ hop)) & (self.odd ^ MASK))
            for cell in (self.cell(i), self.cell(i ^ hop)):
                self.code.set(cell, cell ^ traded)
        self.code.set(self._gap, self._gap ^ hop)


class BraidedCells(WovenCells):
    """Woven from three cells: the first strand is split again, across a fixed distance."""

    def draw(self, rng: SeededRandom) -> None:
        super().draw(rng)
        self._split, self._distance = draw_odd(rng), rng.between(1, 31)

    def strands(self, index: Value) -> list[tuple[Value, int]]:
        (near, bits), moving = super().strands(index)
        far = self.cell(index + self._distance & 31)
        return [(near, bits & self._split), (far, bits & ~self._split), moving]
