"""The steps of a round. Each is a permutation of the words, so a floor has exactly one part."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from nxrev_tasks.families.common.seeded_random import SeededRandom
from nxrev_tasks.families.tower.language import Value, apply, draw_odd, rol
from nxrev_tasks.families.tower.words import KnownWords, StageWords

Formula = Callable[[Value, Value, Value], Value]


class RoundStep:
    """`write` emits the step and `undo` inverts it, with no search over words.

    `a` to `d` are distinct roles, `key` and `odd` odd constants, `r` and `t` rotations, and `f` a
    function of three words. `inner` are the kinds of step that this one may contain.
    """

    nests: ClassVar[bool] = False
    # What it needs of an interpreter: "echo" or "trail".
    needs: ClassVar[str | None] = None

    def __init__(
        self, rng: SeededRandom, roles: Sequence[int], inner: Sequence[type["RoundStep"]]
    ) -> None:
        self.roles, self.inner = rng.shuffled(roles), inner
        self.a, self.b, self.c, self.d = self.roles[:4]
        self.key, self.odd = draw_odd(rng), draw_odd(rng)
        self.r, self.t = rng.shuffled(range(3, 29))[:2]
        self.f = draw_formula(rng)
        self.draw(rng)

    def draw(self, rng: SeededRandom) -> None:
        """Makes any further choices."""

    def write(self, s: StageWords) -> None:
        raise NotImplementedError

    def undo(self, s: KnownWords) -> None:
        raise NotImplementedError


def draw_formula(rng: SeededRandom, *, rotates: bool = True) -> Formula:
    """Without rotations, no bit of the result depends on a higher one."""
    choices = (("add", "sub", "xor"), ("and", "or", "mul"), ("add", "xor"))
    first, second, third = map(rng.pick, choices)
    order = rng.shuffled(range(3))
    turns = [rng.between(1, 31) * rotates for _ in range(2)]

    def formula(*values: Value) -> Value:
        x, y, z = (values[i] for i in order)
        mixed = apply(second, apply(first, x, y), z)
        return apply(third, rol(mixed, turns[0]), rol(x, turns[1]))

    return formula
