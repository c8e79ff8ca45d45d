"""The words as a step sees them: while it writes its code, and while it undoes itself.

A step names words by role, and every role moves on by one word each round.
"""

from nxrev_tasks.families.common.seeded_random import SeededRandom
from nxrev_tasks.families.tower.holdings import HeldWord, Holding
from nxrev_tasks.families.tower.language import ECHO, Expr, FloorCode, Value, draw_odd, rol
from nxrev_tasks.families.tower.layouts import PieceLayout
from nxrev_tasks.families.tower.operations import MASK


class StageWords:
    """Reading or assigning a role writes the code that does so."""

    def __init__(
        self,
        code: FloorCode,
        rng: SeededRandom,
        count: int,
        holding: type[Holding],
        layout: type[PieceLayout],
        *,
        echoes: bool = False,
    ) -> None:
        self.code, self.count = code, count
        self.round: Value = 0
        self.layout = layout(code, rng, self.noise, count * holding.size)
        self.holding = holding(code, rng, self.noise)
        self._stir, self._echoes = draw_odd(rng), echoes
        self._pool: Value = None

    def take_over(self, before: "StageWords") -> None:
        """Copies the words one at a time. All of them feed the noise, which hides them."""
        self._pool = self.code.let(self._stir)
        if self.holding.size > 1:
            with self.code.loop(before.layout.pieces) as i:
                self.code.set(self._pool, rol(self._pool, 9) * self._stir ^ before.layout.load(i))
        with self.code.loop(self.count) as i:
            self[i] = before.clear(before[i])

    def noise(self) -> Value:
        self.code.set(self._pool, rol(self._pool, 13) * self._stir + (ECHO if self._echoes else 1))
        return self.code.let(self._pool)

    def key(self, constant: int) -> Value:
        return self.keep((self.round + 1) * constant)

    def keep(self, value: Value) -> Value:
        """For a value that is used twice."""
        return self.code.let(value) if isinstance(value, Expr) else value

    def clear(self, value: Value) -> Value:
        """The value itself, in a new variable."""
        return self.code.let(self.holding.clear(value))

    def __getitem__(self, role: Value) -> Value:
        first = self._first_piece(role)
        pieces = (self.layout.load(first + j) for j in range(self.holding.size))
        word = HeldWord(self.holding, pieces)
        return word if self.holding.direct else self.holding.clear(word)

    def __setitem__(self, role: Value, value: Value) -> None:
        first = self._first_piece(role)
        for j, piece in enumerate(self.holding.pieces_of(value)):
            self.layout.store(first + j, piece)

    def _first_piece(self, role: Value) -> Value:
        word = role if self.round == 0 else (self.round + role) % self.count
        return self.keep(word * self.holding.size)


class KnownWords:
    """Plain numbers."""

    def __init__(self, code: FloorCode, words: list[int]) -> None:
        self.code, self.words, self.round = code, list(words), 0

    def key(self, constant: int) -> int:
        return (self.round + 1) * constant & MASK

    def __getitem__(self, role: int) -> int:
        return self.words[(role + self.round) % len(self.words)]

    def __setitem__(self, role: int, value: int) -> None:
        self.words[(role + self.round) % len(self.words)] = value & MASK
