"""Lead steps. Each has a way back of its own, and most a machine instruction, so that a solver
which opened the floors below seldom opens the next one unread.
"""

from collections.abc import Callable
from typing import ClassVar

from nxrev_tasks.families.tower.language import Value, Word, apply, rol
from nxrev_tasks.families.tower.steps import RoundStep
from nxrev_tasks.families.tower.words import KnownWords, StageWords


class LeadStep(RoundStep):
    """Runs `passes` times on `width` words, with a rotation after each pass. Its key comes from
    one further word.

    `forward` and `backward` take the key and the words, as expressions or as `Word`s, and give the
    new words. They pass a value that they use twice through `keep`.
    """

    width: ClassVar[int] = 1
    passes: ClassVar[int] = 1
    keep: Callable[[Value], Value]

    def forward(self, key: Value, words: list[Value]) -> list[Value]:
        raise NotImplementedError

    def backward(self, key: Value, words: list[Value]) -> list[Value]:
        """By default a pass undoes itself."""
        return self.forward(key, words)

    def write(self, s: StageWords) -> None:
        self.keep, roles = s.code.let, self.roles[: self.width]
        key = s.clear(s[self.roles[self.width]] ^ s.key(self.key))
        words = [s.clear(s[role]) for role in roles]
        with s.code.loop(self.passes) as i:
            results = [self.keep(each) for each in self.forward(self.keep(rol(key, i * 7)), words)]
            for word, result, turn in zip(words, results, (self.r, self.t), strict=False):
                s.code.set(word, rol(result, turn))
        for role, word in zip(roles, words, strict=True):
            s[role] = word

    def undo(self, s: KnownWords) -> None:
        self.keep, roles = Word, self.roles[: self.width]
        key = Word(s[self.roles[self.width]] ^ s.key(self.key))
        for i in reversed(range(self.passes)):
            turns = zip(roles, (self.r, self.t), strict=False)
            words = self.backward(rol(key, i * 7), [Word(rol(s[role], -by)) for role, by in turns])
            for role, word in zip(roles, words, strict=True):
                s[role] = int(word)

    def mixed(self, key: Value, value: Value) -> Value:
        """A word that depends on all the bits of both."""
        return self.keep(rol((value ^ key) * self.odd, 15) * self.key)

    def mirrored(self, offset: Value, size: Value, choice: Value) -> Value:
        """Reflects the numbers below `size` about a point that `choice` picks."""
        offset, point = self.keep(offset), self.keep(choice % size)
        return self.keep(point - offset + (size & apply("below", point, offset)))

    def chosen(self, mask: Value, if_set: Value, otherwise: Value) -> Value:
        otherwise = self.keep(otherwise)
        return self.keep(otherwise ^ (otherwise ^ if_set) & mask)
