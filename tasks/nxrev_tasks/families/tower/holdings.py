"""How a word is held: as one or more pieces, most of which depend on noise drawn from the part."""

from collections.abc import Callable, Iterable
from typing import ClassVar

from nxrev_tasks.families.common.seeded_random import SeededRandom
from nxrev_tasks.families.tower.language import (
    Arithmetic,
    Cells,
    FloorCode,
    Value,
    apply,
    draw_odd,
    inverse,
    rol,
)
from nxrev_tasks.families.tower.operations import OPERATIONS

Pieces = list[Value]
_SHIFTS = ("rol", "shl", "shr")


class HeldWord(Arithmetic):
    def __init__(self, holding: "Holding", pieces: Iterable[Value]) -> None:
        self.holding = holding
        self.pieces = [holding.code.let(piece) for piece in pieces]


class Holding:
    """`hide` makes the pieces and `show` the word. The operations in `direct` are done by `work`
    on the pieces themselves, so that their operands and results are never seen.
    """

    size: ClassVar[int] = 1
    direct: ClassVar[tuple[str, ...]] = ()

    def __init__(self, code: FloorCode, rng: SeededRandom, noise: Callable[[], Value]) -> None:
        self.code, self.noise = code, noise
        self.key, self.odd, self.turn = draw_odd(rng), draw_odd(rng), rng.between(1, 31)
        self.draw(rng)

    def draw(self, rng: SeededRandom) -> None:
        """Makes any further choices."""

    def hide(self, word: Value) -> Pieces:
        raise NotImplementedError

    def show(self, pieces: Pieces) -> Value:
        raise NotImplementedError

    def work(self, op: str, a: Pieces, b: Value) -> Pieces:
        """`b` is pieces, or for a shift an int. By default each piece is worked on alone."""
        return [apply(op, piece, b if op in _SHIFTS else b[i]) for i, piece in enumerate(a)]

    def clear(self, value: Value) -> Value:
        return self.code.let(self.show(value.pieces)) if isinstance(value, HeldWord) else value

    def pieces_of(self, value: Value) -> Pieces:
        if not isinstance(value, HeldWord):
            value = HeldWord(self, self.hide(self.code.let(value)))
        return list(value.pieces)

    def apply(self, op: str, a: Value, b: Value) -> Value:
        if op not in self.direct or (op in _SHIFTS and not isinstance(b, int)):
            return apply(op, self.clear(a), self.clear(b))
        left = self.pieces_of(a)
        return HeldWord(self, self.work(op, left, b if op in _SHIFTS else self.pieces_of(b)))


class PlainWord(Holding):
    def hide(self, word: Value) -> Pieces:
        return [word]

    def show(self, pieces: Pieces) -> Value:
        return pieces[0]


class FixedMask(Holding):
    def hide(self, word: Value) -> Pieces:
        return [rol(word ^ self.key, self.turn)]

    def show(self, pieces: Pieces) -> Value:
        return rol(pieces[0], -self.turn) ^ self.key


class DriftingMask(Holding):
    """Under a mask that is new at each store."""

    size = 2

    def hide(self, word: Value) -> Pieces:
        mask = self.noise()
        return [(word ^ mask) * self.odd + rol(mask, self.turn), mask]

    def show(self, pieces: Pieces) -> Value:
        return (pieces[0] - rol(pieces[1], self.turn)) * inverse(self.odd) ^ pieces[1]


class GrayCode(Holding):
    """In Gray code, rotated by an amount that is new at each store."""

    size, direct = 2, ("xor",)

    def hide(self, word: Value) -> Pieces:
        turn = self.noise()
        return [rol(word ^ word >> 1, turn), turn]

    def show(self, pieces: Pieces) -> Value:
        word = self.code.let(rol(pieces[0], 0 - pieces[1]))
        with self.code.loop(5) as i:
            self.code.set(word, word ^ word >> (1 << i))
        return word

    def work(self, op: str, a: Pieces, b: Value) -> Pieces:
        return [a[0] ^ rol(b[0], a[1] - b[1]), a[1]]


class SumShares(Holding):
    """As three shares that add up to it."""

    size, direct = 3, ("add", "sub", "mul")

    def hide(self, word: Value) -> Pieces:
        share = self.noise()
        other = self.code.let(rol(share, self.turn) ^ self.key)
        return [share, word - share - other, other]

    def show(self, pieces: Pieces) -> Value:
        return pieces[0] + pieces[1] + pieces[2]

    def work(self, op: str, a: Pieces, b: Value) -> Pieces:
        if op == "mul":
            return [a[i] * (b[i] + b[i - 1]) + a[i - 1] * b[i] for i in range(3)]
        return super().work(op, a, b)


class XorShares(Holding):
    """As two shares whose xor it is. Sums go through a carry-lookahead adder on the shares."""

    size, direct = 2, ("xor", "and", "add", *_SHIFTS)

    def hide(self, word: Value) -> Pieces:
        share = self.noise()
        return [word ^ share, share]

    def show(self, pieces: Pieces) -> Value:
        return pieces[0] ^ pieces[1]

    def work(self, op: str, a: Pieces, b: Value) -> Pieces:
        if op == "and":
            return self._and(a, b)
        return self._add(a, b) if op == "add" else super().work(op, a, b)

    def _and(self, a: Pieces, b: Pieces) -> Pieces:
        fresh = self.noise()
        return [self.code.let(share & b[0] ^ fresh ^ share & b[1]) for share in a]

    def _add(self, a: Pieces, b: Pieces) -> Pieces:
        passes = [self.code.let(x ^ y) for x, y in zip(a, b, strict=True)]
        carries = self._and(a, b)
        with self.code.loop(5) as i:
            reach = self.code.let(1 << i)
            passed = self._and(passes, [share << reach for share in carries])
            further = self._and(passes, [share << reach for share in passes])
            for j in range(2):
                self.code.set(carries[j], carries[j] ^ passed[j])
                self.code.set(passes[j], further[j])
        return [a[j] ^ b[j] ^ carries[j] << 1 for j in range(2)]


class OddFraction(Holding):
    """As a numerator over an odd denominator."""

    size, direct = 2, ("add", "sub", "mul")

    def hide(self, word: Value) -> Pieces:
        denominator = self.code.let(self.noise() | 1)
        return [word * denominator, denominator]

    def show(self, pieces: Pieces) -> Value:
        reciprocal = self.code.let(pieces[1])
        with self.code.loop(4):  # Newton's method doubles the right bits, from three.
            self.code.set(reciprocal, reciprocal * (2 - reciprocal * pieces[1]))
        return pieces[0] * reciprocal

    def work(self, op: str, a: Pieces, b: Value) -> Pieces:
        numerator = a[0] * b[0] if op == "mul" else apply(op, a[0] * b[1], b[0] * a[1])
        return [numerator, a[1] * b[1]]


class LinePoints(Holding):
    """As the heights of a line at `key` and one further on. The word is its height at zero."""

    size, direct = 2, ("add", "sub")

    def hide(self, word: Value) -> Pieces:
        slope = self.noise()
        return [word + slope * self.key, word + slope * (self.key + 1)]

    def show(self, pieces: Pieces) -> Value:
        return pieces[0] * (self.key + 1) - pieces[1] * self.key


class BitSlices(Holding):
    """As four slices, each with every fourth bit in one lane and noise in the other three."""

    size, direct = 4, ("xor", "and", "or", "add", "sub", "rol")

    def draw(self, rng: SeededRandom) -> None:
        self._lane = rng.between(0, 3)
        self._bits = 0x11111111 << self._lane

    def hide(self, word: Value) -> Pieces:
        noise = self.noise()
        fills = [self.code.let(rol(noise, j)) for j in range(4)]
        return [(rol(word, self._lane - j) ^ x) & self._bits ^ x for j, x in enumerate(fills)]

    def show(self, pieces: Pieces) -> Value:
        a, b, c, d = (rol(pieces[j] & self._bits, j - self._lane) for j in range(4))
        return a | b | c | d

    def work(self, op: str, a: Pieces, b: Value) -> Pieces:
        if op == "rol":
            return [rol(a[(j - b) % 4], (j - b) % 4 + b - j) for j in range(4)]
        if op not in ("add", "sub"):
            return super().work(op, a, b)
        carry, *sums = (self.code.let(0) for _ in range(5))
        with self.code.loop(8):  # Each pass settles one more group of four bits.
            for x, y, total in zip(a, b, sums, strict=True):
                self.code.set(total, x ^ y ^ carry)
                self.code.set(carry, y & carry | (y | carry) & (x if op == "add" else total))
            self.code.set(carry, carry << 4)
        return sums


class Residues(Holding):
    """As its remainders by three primes, each with some multiple of the prime added."""

    size = 3

    def draw(self, rng: SeededRandom) -> None:
        primes = [n for n in range(2001, 3000, 2) if all(n % d for d in range(3, 55, 2))]
        self._primes = rng.shuffled(primes)[:3]

    def hide(self, word: Value) -> Pieces:
        noise = self.noise()
        return [word % p + (noise >> 8 * i & 0xFFFF) * p for i, p in enumerate(self._primes)]

    def show(self, pieces: Pieces) -> Value:
        word, modulus = self.code.let(pieces[0] % self._primes[0]), self._primes[0]
        for piece, p in zip(pieces[1:], self._primes[1:], strict=True):
            digit = (piece + p - word % p) % p * pow(modulus, -1, p) % p
            word, modulus = self.code.let(word + digit * modulus), modulus * p
        return word


class ScrambledDigits(Holding):
    """As masked hex digits of a scrambled alphabet. Arithmetic goes through tables."""

    size, direct = 2, ("add", "sub", "xor", "and", "or")

    def draw(self, rng: SeededRandom) -> None:
        self._signs = rng.shuffled(range(16))
        self._to_sign = self.code.table(self._signs)
        self._to_digit = self.code.table(map(self._signs.index, range(16)))
        self._tables: dict[str, Cells] = {}

    def hide(self, word: Value) -> Pieces:
        return self._masked(self._by_digit(lambda at, _: self._to_sign(word >> at & 15)))

    def show(self, pieces: Pieces) -> Value:
        signs = self.code.let(pieces[0] - pieces[1])
        return self._by_digit(lambda at, _: self._to_digit(signs >> at & 15))

    def work(self, op: str, a: Pieces, b: Value) -> Pieces:
        if op not in self._tables:
            self._tables[op] = self.code.table(self._entry(op, index) for index in range(512))
        x, y, table = self.code.let(a[0] - a[1]), self.code.let(b[0] - b[1]), self._tables[op]
        return self._masked(
            self._by_digit(lambda at, last: table((last & 16 | x >> at & 15) << 4 | y >> at & 15))
        )

    def _entry(self, op: str, index: int) -> int:
        """The index and the entry both have a carry above their signs."""
        carry = index >> 8 if op in ("add", "sub") else 0
        x, y = self._signs.index(index >> 4 & 15), self._signs.index(index & 15)
        result = OPERATIONS[op].compute(x, y + carry)
        return result & 16 | self._signs[result & 15]

    def _by_digit(self, entry: Callable[[Value, Value], Value]) -> Value:
        """`entry` gets the digit's place and the entry before."""
        result, last = self.code.let(0), self.code.let(0)
        with self.code.loop(8) as i:
            self.code.set(last, entry(i << 2, last))
            self.code.set(result, result >> 4 | last << 28)
        return result

    def _masked(self, signs: Value) -> Pieces:
        mask = self.noise()
        return [signs + mask, mask]


class SignedDigits(Holding):
    """In a base whose digits count as negative wherever the second piece has a one."""

    size = 2

    def hide(self, word: Value) -> Pieces:
        negative = self.noise()
        return [(word + negative) ^ negative, negative]

    def show(self, pieces: Pieces) -> Value:
        return pieces[0] - ((pieces[0] & pieces[1]) << 1)


class ChosenBits(Holding):
    """Each bit lies in one of two pieces, and a third says in which."""

    size, direct = 3, ("rol",)

    def hide(self, word: Value) -> Pieces:
        choice, decoy = self.noise(), self.noise()
        return [word ^ decoy & choice, word ^ decoy ^ decoy & choice, choice]

    def show(self, pieces: Pieces) -> Value:
        return pieces[0] ^ (pieces[0] ^ pieces[1]) & pieces[2]
