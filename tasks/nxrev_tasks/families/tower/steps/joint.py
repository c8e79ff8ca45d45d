"""Steps that change several words at once."""

from nxrev_tasks.families.common.seeded_random import SeededRandom
from nxrev_tasks.families.tower.language import Value, inverse, rol
from nxrev_tasks.families.tower.operations import MASK
from nxrev_tasks.families.tower.steps import RoundStep, draw_formula
from nxrev_tasks.families.tower.words import KnownWords, StageWords


class SameDifference(RoundStep):
    """Adds to two words a function of their difference."""

    def write(self, s: StageWords) -> None:
        a, b = s[self.a], s[self.b]
        amount = s.keep(self.f(s.keep(a - b), s[self.c], s.key(self.key)) * self.odd)
        s[self.a], s[self.b] = a + amount, rol(b + amount, self.r)

    def undo(self, s: KnownWords) -> None:
        a, b = s[self.a], rol(s[self.b], -self.r)
        amount = self.f(a - b, s[self.c], s.key(self.key)) * self.odd
        s[self.a], s[self.b] = a - amount, b - amount


class OddMatrix(RoundStep):
    """Multiplies two words by a matrix that is made from a third and has an odd determinant."""

    def write(self, s: StageWords) -> None:
        a, b = s[self.a], s[self.b]
        s[self.a], s[self.b] = rol(a * self.odd + b * s[self.c], self.r), a * (self.key - 1) + b

    def undo(self, s: KnownWords) -> None:
        a, b, c, even = rol(s[self.a], -self.r), s[self.b], s[self.c], self.key - 1
        scale = inverse(self.odd - c * even)
        s[self.a], s[self.b] = (a - b * c) * scale, (b * self.odd - a * even) * scale


class TradedBits(RoundStep):
    """Two words trade the bits that two others select."""

    def write(self, s: StageWords) -> None:
        a, b = s[self.a], s[self.b]
        traded = s.keep((a ^ rol(b, self.r)) & self.f(s[self.c], s[self.d], s.key(self.key)))
        s[self.a], s[self.b] = a ^ traded, b ^ rol(traded, -self.r)

    def undo(self, s: KnownWords) -> None:
        a, b = s[self.a], s[self.b]
        traded = (a ^ rol(b, self.r)) & self.f(s[self.c], s[self.d], s.key(self.key))
        s[self.a], s[self.b] = a ^ traded, b ^ rol(traded, -self.r)


class BitColumns(RoundStep):
    """Permutes each of the 32 columns of bits in some rotated words."""

    height = 3

    def box(self, words: list[Value]) -> list[Value]:
        a, b, c = words
        return [a ^ (b & c), a ^ b ^ (a & c), c ^ (a | b)]

    def draw(self, rng: SeededRandom) -> None:
        self._turns = {role: rng.between(0, 31) for role in self.roles[: self.height]}
        columns = [[n >> i & 1 for i in range(self.height)] for n in range(1 << self.height)]
        self._source = {tuple(self.box(column)): column for column in columns}

    def write(self, s: StageWords) -> None:
        words = [s.keep(rol(s[role], turn)) for role, turn in self._turns.items()]
        for role, word in zip(self._turns, self.box(words), strict=True):
            s[role] = word

    def undo(self, s: KnownWords) -> None:
        words = [s[role] for role in self._turns]
        columns = [self._source[tuple(word >> at & 1 for word in words)] for at in range(32)]
        for i, (role, turn) in enumerate(self._turns.items()):
            s[role] = rol(sum(column[i] << at for at, column in enumerate(columns)), -turn)


class FiveColumns(BitColumns):
    height = 5

    def box(self, words: list[Value]) -> list[Value]:
        return [word ^ words[i - 1] ^ (words[i - 1] & words[i - 2]) for i, word in enumerate(words)]


class BitLadder(RoundStep):
    """Changes two words by functions of both, in which a bit depends on lower bits alone."""

    def draw(self, rng: SeededRandom) -> None:
        self.f, self._g = (draw_formula(rng, rotates=False) for _ in range(2))

    def write(self, s: StageWords) -> None:
        a, b = s[self.a], s[self.b]
        s[self.a] = rol(a ^ self.f(a, b, s.key(self.key)) << 1, self.r)
        s[self.b] = b + (self._g(a, b, s[self.c]) << 1)

    def undo(self, s: KnownWords) -> None:
        a, b = x, y = rol(s[self.a], -self.r), s[self.b]
        for _ in range(32):
            a, b = x ^ self.f(a, b, s.key(self.key)) << 1, y - (self._g(a, b, s[self.c]) << 1)
        s[self.a], s[self.b] = a, b


class LongMultiply(RoundStep):
    """Multiplies two words, as one number of four 16-bit digits, by an odd digit of a third."""

    def write(self, s: StageWords) -> None:
        factor, carry = s.clear(s[self.c] >> 16 | 1), s.code.let(0)
        for role in (self.a, self.b):
            word = s.clear(s[role])
            with s.code.loop(2):
                s.code.set(carry, (word & 0xFFFF) * factor + (carry >> 16))
                s.code.set(word, word >> 16 | carry << 16)
            s[role] = rol(word, self.r)

    def undo(self, s: KnownWords) -> None:
        product = rol(s[self.b], -self.r) << 32 | rol(s[self.a], -self.r)
        number = product * pow(s[self.c] >> 16 | 1, -1, 1 << 64)
        s[self.a], s[self.b] = number, number >> 32


class SameWeight(RoundStep):
    """Moves three words in a direction that keeps a weighted sum, by a function of that sum."""

    def write(self, s: StageWords) -> None:
        a, b, c = s[self.a], s[self.b], s[self.c]
        amount = s.keep(self.f(s.keep(a * self.odd + b - c), s[self.d], s.key(self.key)))
        s[self.a], s[self.b] = a + amount, b + amount * self.key
        s[self.c] = rol(c + amount * (self.odd + self.key & MASK), self.r)

    def undo(self, s: KnownWords) -> None:
        a, b, c = s[self.a], s[self.b], rol(s[self.c], -self.r)
        amount = self.f(a * self.odd + b - c, s[self.d], s.key(self.key))
        s[self.a], s[self.b] = a - amount, b - amount * self.key
        s[self.c] = c - amount * (self.odd + self.key)
