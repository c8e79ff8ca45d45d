"""Steps that change one word at a time, by others that stay as they are."""

from nxrev_tasks.families.common.seeded_random import SeededRandom
from nxrev_tasks.families.tower.language import Value, apply, draw_odd, inverse, rol
from nxrev_tasks.families.tower.operations import MASK
from nxrev_tasks.families.tower.steps import RoundStep
from nxrev_tasks.families.tower.words import KnownWords, StageWords

_OPPOSITE = {"xor": "xor", "add": "sub", "sub": "add"}


class Constants(RoundStep):
    """Combines each word with a constant of its own."""

    def draw(self, rng: SeededRandom) -> None:
        self._changes = [(role, rng.pick(list(_OPPOSITE)), draw_odd(rng)) for role in self.roles]

    def write(self, s: StageWords) -> None:
        for role, op, constant in self._changes:
            s[role] = apply(op, s[role], constant)

    def undo(self, s: KnownWords) -> None:
        for role, op, constant in self._changes:
            s[role] = apply(_OPPOSITE[op], s[role], constant)


class AddRotate(RoundStep):
    def write(self, s: StageWords) -> None:
        s[self.a] = rol(s[self.a] + s[self.b], self.r) ^ s.key(self.key)

    def undo(self, s: KnownWords) -> None:
        s[self.a] = rol(s[self.a] ^ s.key(self.key), -self.r) - s[self.b]


class OddMultiply(RoundStep):
    def write(self, s: StageWords) -> None:
        s[self.a] = (s[self.a] ^ s[self.b] >> self.r) * self.odd + s.key(self.key)

    def undo(self, s: KnownWords) -> None:
        s[self.a] = (s[self.a] - s.key(self.key)) * inverse(self.odd) ^ s[self.b] >> self.r


class Feistel(RoundStep):
    def write(self, s: StageWords) -> None:
        s[self.a] ^= self.f(s[self.b], s[self.c], s.key(self.key))

    def undo(self, s: KnownWords) -> None:
        s[self.a] ^= self.f(s[self.b], s[self.c], s.key(self.key))


class ShiftTable(RoundStep):
    """Shifts a word out through a table whose top bytes all differ, as a CRC does."""

    def draw(self, rng: SeededRandom) -> None:
        self._rows = [top << 24 | rng.between(0, 0xFFFFFF) for top in rng.shuffled(range(256))]
        self._row_with_top = {row >> 24: index for index, row in enumerate(self._rows)}

    def write(self, s: StageWords) -> None:
        word, row = s.clear(s[self.a] + s[self.b]), s.code.table(self._rows)
        with s.code.loop(3):
            s.code.set(word, word >> 8 ^ row(word & 255))
        s[self.a] = word

    def undo(self, s: KnownWords) -> None:
        for _ in range(3):
            index = self._row_with_top[s[self.a] >> 24]
            s[self.a] = (s[self.a] ^ self._rows[index]) << 8 | index
        s[self.a] -= s[self.b]


class Quadratic(RoundStep):
    """A polynomial in which each bit depends on itself and on lower bits alone."""

    def write(self, s: StageWords) -> None:
        word = s[self.a]
        s[self.a] = rol(word * (word + word + (s[self.b] | 1)), self.r)

    def undo(self, s: KnownWords) -> None:
        wanted, word = rol(s[self.a], -self.r), 0
        for bit in range(32):
            word |= (word * (2 * word + (s[self.b] | 1)) ^ wanted) & 1 << bit
        s[self.a] = word


class FeedbackShift(RoundStep):
    """Clocks a shift register as often as another word says."""

    def write(self, s: StageWords) -> None:
        word = s.clear(s[self.a] ^ s[self.c])
        with s.code.loop(s.clear((s[self.b] >> self.r & 7) + 3), most=10):
            s.code.set(word, word << 1 ^ (word >> 31) * self.odd)
        s[self.a] = word

    def undo(self, s: KnownWords) -> None:
        for _ in range((s[self.b] >> self.r & 7) + 3):
            top = s[self.a] & 1
            s[self.a] = (s[self.a] ^ top * self.odd) >> 1 | top << 31
        s[self.a] ^= s[self.c]


class KeyedDigits(RoundStep):
    """Replaces the hex digits of a word through a table that another word has shuffled."""

    def write(self, s: StageWords) -> None:
        code, table = s.code, s.code.table([0] * 16)
        word, choices = s.clear(s[self.a]), s.clear(s[self.b])
        with code.loop(16) as i:
            code.set(table(i), i * (self.odd & 15) + self.r & 15)
        with code.loop(8) as i:
            other = table(code.let(choices >> (i << 2) & 15))
            old = code.let(other)
            code.set(other, table(i))
            code.set(table(i), old)
        with code.loop(8):
            code.set(word, word >> 4 | table(word & 15) << 28)
        s[self.a] = rol(word, self.t)

    def undo(self, s: KnownWords) -> None:
        table = [i * self.odd + self.r & 15 for i in range(16)]
        for i in range(8):
            j = s[self.b] >> 4 * i & 15
            table[i], table[j] = table[j], table[i]
        word = rol(s[self.a], -self.t)
        s[self.a] = sum(table.index(word >> at & 15) << at for at in range(0, 32, 4))


class PrimeBytes(RoundStep):
    """Multiplies the bytes of a word by those of another, modulo 257."""

    def write(self, s: StageWords) -> None:
        word, factors = s.clear(s[self.a]), s.clear(s[self.b] ^ s.key(self.key))
        with s.code.loop(4) as i:
            product = ((word & 255) + 1) * ((factors >> (i << 3) & 255) + 1) % 257
            s.code.set(word, word >> 8 | product - 1 << 24)
        s[self.a] = rol(word, self.r)

    def undo(self, s: KnownWords) -> None:
        products = rol(s[self.a], -self.r).to_bytes(4)
        factors = (s[self.b] ^ s.key(self.key)).to_bytes(4)
        pairs = zip(products, factors, strict=True)
        s[self.a] = int.from_bytes(bytes((x + 1) * pow(y + 1, -1, 257) % 257 - 1 for x, y in pairs))


class Cascade(RoundStep):
    """Runs down all the words with a sum of those that it has passed, as they were before."""

    def write(self, s: StageWords) -> None:
        role, carried = s.code.table(self.roles), s.code.let(s.key(self.key))
        with s.code.loop(len(self.roles)) as i:
            word = s[role(i)]
            s[role(i)] = word ^ carried
            s.code.set(carried, self._carry(carried, s.clear(word)))

    def undo(self, s: KnownWords) -> None:
        carried = s.key(self.key)
        for role in self.roles:
            s[role] ^= carried
            carried = self._carry(carried, s[role]) & MASK

    def _carry(self, carried: Value, word: Value) -> Value:
        return rol(carried + word, self.r) * self.odd
