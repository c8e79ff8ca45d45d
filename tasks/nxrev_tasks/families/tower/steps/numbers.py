"""Lead steps that treat a word as a number."""

import math
import struct
from typing import ClassVar

from nxrev_tasks.families.common.seeded_random import SeededRandom
from nxrev_tasks.families.tower.language import Value, apply
from nxrev_tasks.families.tower.operations import MASK, PRIME
from nxrev_tasks.families.tower.steps.lead import LeadStep

_WORDS = 1 << 32


class WrappedProduct(LeadStep):
    """Multiplies modulo 2**32 - 1, by adding the high word of the product to the low one."""

    def draw(self, rng: SeededRandom) -> None:
        self._factor = next(n for n in range(self.odd, 0, -1) if math.gcd(n, MASK) == 1)

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        return [apply("mul_wrapped", words[0] ^ key, self._factor)]

    def backward(self, key: Value, words: list[Value]) -> list[Value]:
        return [apply("mul_wrapped", words[0], pow(self._factor, -1, MASK)) ^ key]


class FieldPower(LeadStep):
    """Raises a word to a small power in the field of 2**32 elements."""

    product: ClassVar[str] = "mul_field"
    units: ClassVar[int] = MASK

    def draw(self, rng: SeededRandom) -> None:
        self._exponent = rng.pick([n for n in range(3, 15) if math.gcd(n, self.units) == 1])

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        return [self.power(self.keep(words[0] + key), self._exponent)]

    def backward(self, key: Value, words: list[Value]) -> list[Value]:
        return [self.power(words[0], pow(self._exponent, -1, self.units)) - key]

    def power(self, base: Value, exponent: int) -> Value:
        result = base
        for bit in f"{exponent:b}"[1:]:
            result = self.keep(apply(self.product, result, result))
            if bit == "1":
                result = self.keep(apply(self.product, result, base))
        return result


class PrimePower(FieldPower):
    """The same modulo a prime. The few words above it stay."""

    product, units = "mul_prime", PRIME - 1

    def power(self, base: Value, exponent: int) -> Value:
        return self.chosen(apply("below", base, PRIME), super().power(base, exponent), base)


class ReversedDigits(LeadStep):
    """Reverses the low digits of a word in some base. Words that this could overflow stay."""

    def draw(self, rng: SeededRandom) -> None:
        self._base, self._digits = rng.pick([(7, 10), (10, 8), (11, 8), (13, 7), (15, 7)])

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        span, rest, low = self._base**self._digits, words[0], 0
        for _ in range(self._digits):
            low = self.keep(low * self._base + rest % self._base)
            rest = self.keep(apply("div", rest, self._base))
        fits = apply("below", rest, _WORDS // span)
        return [self.chosen(fits, rest * span + low, words[0])]


class ReversedFibonacci(LeadStep):
    """Writes a remainder as a sum of Fibonacci numbers, and reads that in the opposite order."""

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        sizes = [1, 2]
        while len(sizes) < 30:
            sizes.append(sizes[-1] + sizes[-2])
        span, [a] = sizes.pop(), words
        rest = self.keep(a % span)
        total = self.keep(a - rest)
        for size, opposite in zip(reversed(sizes), sizes, strict=True):
            skipped = self.keep(apply("below", rest, size))
            rest = self.keep(rest - apply("and_not", size, skipped))
            total = self.keep(total + apply("and_not", opposite, skipped))
        return [self.chosen(apply("below", a, _WORDS // span * span), total, a)]


class PairedHalves(LeadStep):
    """Numbers the pairs of halves square by square."""

    passes = 2

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        x, y = self.keep(words[0] >> 16), self.keep(words[0] & 0xFFFF)
        side = self.keep(apply("max_halves", x, y))
        return [side * side + side + x - y ^ key]

    def backward(self, key: Value, words: list[Value]) -> list[Value]:
        number = int(words[0] ^ key)
        side = math.isqrt(number)
        difference = number - side * side - side
        return [side + min(difference, 0) << 16 | side - max(difference, 0)]


class Riffle(LeadStep):
    """Cuts the range of words in two, and interleaves the parts evenly."""

    passes = 2

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        [a], cut = words, self.keep(self._cut(key))
        is_low = self.keep(apply("below", a, cut))
        place, size = (a - cut) ^ is_low, self.chosen(is_low, cut, 0 - cut)
        return [apply("fraction", place, size) ^ is_low]

    def backward(self, key: Value, words: list[Value]) -> list[Value]:
        place, cut = int(words[0]), int(self._cut(key))
        low_before = place * cut >> 32
        is_low = (place + 1) * cut >> 32 > low_before
        return [low_before if is_low else cut + place - low_before]

    def _cut(self, key: Value) -> Value:
        return (key >> 1) + 0x40000000


class ExchangedIntervals(LeadStep):
    """Cuts the range of words in three, and lays the parts in the opposite order."""

    passes = 3

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        [a], (low, high) = words, self._cuts(key)
        return [a - (low & apply("below", a, high)) - high + (high & apply("below", a, low))]

    def backward(self, key: Value, words: list[Value]) -> list[Value]:
        [a], (low, high) = words, map(int, self._cuts(key))
        return [a + low * (a >= _WORDS - high) + high * (a < _WORDS - low)]

    def _cuts(self, key: Value) -> list[Value]:
        other = self.keep(key * self.odd)
        return [self.keep(apply(op, key, other)) for op in ("min", "max")]


class RoundedRotation(LeadStep):
    """Rotates a point by three shears, each rounded as a float is."""

    width = 2

    def draw(self, rng: SeededRandom) -> None:
        tangent = rng.between(200, 800) / 1000  # of half the angle
        slopes = (-tangent, 2 * tangent / (1 + tangent * tangent))
        self._across, self._up = struct.unpack("2I", struct.pack("2f", *slopes))

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        a, b = words
        a = self.keep(a + apply("scale", b, self._across))
        b = self.keep(b + apply("scale", a, self._up))
        return [a + apply("scale", b, self._across), b ^ key]

    def backward(self, key: Value, words: list[Value]) -> list[Value]:
        a, b = words[0], words[1] ^ key
        a -= apply("scale", b, self._across)
        b -= apply("scale", a, self._up)
        return [a - apply("scale", b, self._across), b]
