"""Lead steps that treat a word as a pattern of bits or bytes."""

from nxrev_tasks.families.common.seeded_random import SeededRandom
from nxrev_tasks.families.tower import fields
from nxrev_tasks.families.tower.language import Value, apply
from nxrev_tasks.families.tower.operations import MASK
from nxrev_tasks.families.tower.steps.lead import LeadStep


class AesColumn(LeadStep):
    passes = 2

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        return [apply("aes", words[0], key)]

    def backward(self, key: Value, words: list[Value]) -> list[Value]:
        return [fields.undo_aes_column(int(words[0]), int(key))]


class SplitBits(LeadStep):
    """The bits that the key selects, read as one number, move by a function of the others."""

    passes = 3

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        [a], others = words, self.keep(key ^ MASK)
        moved = self.mixed(key, apply("extract", a, others)) - apply("extract", a, key)
        return [a & others | apply("deposit", moved, key)]


class TradedBytes(LeadStep):
    """Trades the bytes of a word in pairs, which their sum chooses."""

    passes = 4

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        choice = self.mixed(key, apply("distance", words[0], 0)) >> 30
        return [apply("shuffle", words[0], choice * 0x01010101 ^ 0x03020100)]


class NextPattern(LeadStep):
    """Goes to the next larger word with as many ones, and from the largest to the smallest."""

    passes = 6

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        return [self._next(self.keep(words[0] ^ key))]

    def backward(self, key: Value, words: list[Value]) -> list[Value]:
        return [self._next(words[0] ^ MASK) ^ MASK ^ key]

    def _next(self, word: Value) -> Value:
        carried = self.keep(word + (word & 0 - word))
        ones = (word ^ carried) >> apply("low_bit", word, 1 << 31)
        return carried | ones >> (apply("below", 0, carried) & 2)


class AntWalk(LeadStep):
    """An ant walks round one word, flips each bit, and turns at a one. Six bits of another word
    hold its place and its direction.
    """

    width = 2
    _MOVES = 10

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        board, place, back = self._read(words)
        for _ in range(self._MOVES):
            back = self.keep(back ^ apply("bit", board, place))
            board = self.keep(apply("flip", board, place))
            place = self.keep(place + self._stride(key, back))
        return self._written(words, board, place, back)

    def backward(self, key: Value, words: list[Value]) -> list[Value]:
        board, place, back = self._read(words)
        for _ in range(self._MOVES):
            place -= self._stride(key, back)
            board = apply("flip", board, place)
            back ^= apply("bit", board, place)
        return self._written(words, board, place, back)

    def _stride(self, key: Value, back: Value) -> Value:
        return (key | 1) ^ back & 30

    def _read(self, words: list[Value]) -> tuple[Value, Value, Value]:
        return words[0], words[1], apply("bit", words[1], 5)

    def _written(self, words: list[Value], board: Value, place: Value, back: Value) -> list[Value]:
        return [board, words[1] & 0xFFFFFFC0 | back & 32 | place & 31]


class MoveToFront(LeadStep):
    """Replaces each pair of bits by its place in a list of four, and moves it to the front."""

    def draw(self, rng: SeededRandom) -> None:
        self._list = int.from_bytes(bytes(rng.shuffled(range(4, 8))))

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        word, order = self.keep(words[0] + key), self.keep(self._list)
        for _ in range(16):
            symbol = self.keep(word & 3 | 4)
            place = self.keep(apply("find_byte", symbol, order))
            word, order = self.keep(word >> 2 | place << 30), self._moved(order, place, symbol)
        return [word]

    def backward(self, key: Value, words: list[Value]) -> list[Value]:
        word, order = words[0], self.keep(self._list)
        for _ in range(16):
            place = word & 3
            symbol = order >> place * 8 & 255
            word, order = word >> 2 | symbol << 30, self._moved(order, place, symbol)
        return [word - key]

    def _moved(self, order: Value, place: Value, symbol: Value) -> Value:
        return self.chosen((256 << place * 8) - 1, order << 8 | symbol, order)
