"""Lead steps that move words by a function of something that the move leaves as it is."""

from nxrev_tasks.families.tower.language import Value, apply, rol
from nxrev_tasks.families.tower.operations import MASK
from nxrev_tasks.families.tower.steps.lead import LeadStep

_HALF_ONES = 0x00010001


class SameByteSums(LeadStep):
    width = 2

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        a, b = words
        amount = self.mixed(key, apply("add_bytes", a, b))
        return [apply("add_bytes", a, amount), apply("sub_bytes", b, amount)]

    def backward(self, key: Value, words: list[Value]) -> list[Value]:
        return self.forward(key, words[::-1])[::-1]


class SameProducts(LeadStep):
    """Multiplies the halves of one word by 1 + x, and those of the other by its inverse."""

    width = 2

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        a, b = words
        x = self.keep(self.mixed(key, apply("mul_halves", a, b)) & 0xFFF0FFF0)
        # The fourth power of x is zero, so (1 + x)(1 - x)(1 + x * x) is one.
        b = apply("mul_halves", b, apply("sub_halves", _HALF_ONES, x))
        b = apply("mul_halves", b, apply("mul_halves", x, x) | _HALF_ONES)
        return [apply("mul_halves", a, x | _HALF_ONES), b]

    def backward(self, key: Value, words: list[Value]) -> list[Value]:
        return self.forward(key, words[::-1])[::-1]


class SameDotProduct(LeadStep):
    """Shears two pairs of halves in opposite ways."""

    width, passes = 2, 2

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        return self._sheared(words, self._slope(key, words))

    def backward(self, key: Value, words: list[Value]) -> list[Value]:
        return self._sheared(words, 0 - self._slope(key, words))

    def _slope(self, key: Value, words: list[Value]) -> Value:
        return self.mixed(key, apply("dot_halves", *words) & 0xFFFF)

    def _sheared(self, words: list[Value], slope: Value) -> list[Value]:
        a, b = words[0], self.keep(rol(words[1], 16))
        return [a + (a * slope << 16), rol(b - (b * slope << 16), 16)]


class SameChecksum(LeadStep):
    width = 2

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        a, b = words
        amount = self.mixed(key, apply("crc", apply("crc", key, a), b))
        return [a ^ amount, b ^ apply("crc", amount, 0)]


class SameExtremes(LeadStep):
    """Trades whole bytes, by the smaller and the larger of each pair."""

    width, passes = 2, 3

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        a, b = words
        choice = self.mixed(key + apply("min_bytes", a, b), apply("max_bytes", a, b))
        traded = self.keep((a ^ b) & (choice >> 7 & 0x01010101) * 255)
        return [a ^ traded, b ^ traded]


class SameMagnitudes(LeadStep):
    """Negates some bytes, by the magnitudes of all."""

    passes = 4

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        [a] = words
        signs = self.mixed(key, apply("sign_bytes", a, a)) | 0x01010101
        return [apply("sign_bytes", a, signs)]


class SameCount(LeadStep):
    """Trades bits, by how many of them are set."""

    width, passes = 2, 2

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        a, b = words
        choice = self.mixed(key, apply("count_ones", a, b))
        traded = self.keep((a ^ rol(b, choice)) & choice)
        return [a ^ traded, b ^ rol(traded, 0 - choice)]


class SameHalfSum(LeadStep):
    """Moves an amount from one low half to the other, so that neither overflows."""

    width, passes = 2, 2

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        a, b = words
        least = self.keep(apply("sub_capped", a, b ^ MASK))
        most = self.keep(apply("add_capped", a, b))
        size, offset = self.keep((most - least & 0xFFFF) + 1), self.keep(a - least & 0xFFFF)
        amount = self.keep(self.mirrored(offset, size, self.mixed(key + least, most)) - offset)
        return [a + amount, b - amount]


class SameSmaller(LeadStep):
    """Moves the larger of two signed words among the numbers above the smaller."""

    width = 2

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        smaller = self.keep(apply("min_signed", *words))
        above = self.keep(0x7FFFFFFF - smaller)
        size, offset = self.keep(above + apply("eq", above, 0)), words[0] + words[1] - 2 * smaller
        larger = self.keep(smaller + 1 + self.mirrored(offset - 1, size, self.mixed(key, smaller)))
        return [self.chosen(apply("eq", word, smaller) - 1, larger, word) for word in words]


class SameQuotient(LeadStep):
    """Changes the remainder of a word. The last run of remainders is shorter."""

    passes = 2

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        [a], divisor = words, self.keep(key >> 14 | 0x10000)
        start = self.keep(apply("quotient", a, divisor) * divisor)
        size = self.chosen(apply("below", start ^ MASK, divisor), 0 - start, divisor)
        return [start + self.mirrored(a - start, size, self.mixed(key, start))]


class SameRoot(LeadStep):
    """Moves a word among the numbers between two squares."""

    passes = 2

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        [a] = words
        root = self.keep(apply("root_of_sum", a, 0))
        square, size = self.keep(root * root), self.keep(root + root + 1)
        return [square + self.mirrored(a - square, size, self.mixed(key, root))]


class SameLength(LeadStep):
    """Moves a word among those with the same highest bit."""

    passes = 3

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        [a] = words
        top = self.keep(apply("top_bit", a, 1))
        return [self.chosen((1 << top) - 1, self.mixed(key, top) - a, a)]
