"""Seeded choices. `random` promises no stable results between Python versions; SHA-256 does."""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import count
from typing import TypeVar

Item = TypeVar("Item")


class SeededRandom:
    def __init__(self, family: str, seed: int) -> None:
        self._digests = (hashlib.sha256(f"{family}/{seed}/{n}".encode()).digest() for n in count())

    def between(self, low: int, high: int) -> int:
        """Both ends included."""
        return low + int.from_bytes(next(self._digests)) % (high - low + 1)

    def pick(self, items: Sequence[Item]) -> Item:
        return items[self.between(0, len(items) - 1)]

    def shuffled(self, items: Iterable[Item]) -> list[Item]:
        return sorted(items, key=lambda _: next(self._digests))
