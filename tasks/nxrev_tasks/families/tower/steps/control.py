"""Steps in which the words choose what runs, or in which the interpreter takes part."""

from nxrev_tasks.families.common.seeded_random import SeededRandom
from nxrev_tasks.families.tower.language import ECHO, TRAIL, Evaluator, Value, lift, rol
from nxrev_tasks.families.tower.steps import RoundStep
from nxrev_tasks.families.tower.words import KnownWords, StageWords


class PickedPair(RoundStep):
    """One word chooses which two of the others are mixed."""

    def write(self, s: StageWords) -> None:
        role = s.code.table(self.roles[1:])
        i, j = (s.keep(role(place)) for place in self._places(s.clear(s[self.a])))
        x, y = s[i], s[j]
        s[i], s[j] = rol(y, self.r) + x, x ^ s.key(self.key)

    def undo(self, s: KnownWords) -> None:
        i, j = (self.roles[1 + place] for place in self._places(s[self.a]))
        x = s[j] ^ s.key(self.key)
        s[i], s[j] = x, rol(s[i] - x, -self.r)

    def _places(self, word: Value) -> tuple[Value, Value]:
        others = len(self.roles) - 1
        return word % others, (word % others + 1 + (word >> self.t) % (others - 1)) % others


class SwapIf(RoundStep):
    """Swaps two words if a test holds that gives the same answer after the swap."""

    def write(self, s: StageWords) -> None:
        a, b = s[self.a], s[self.b]
        with s.code.when(s.clear(self._test(s.keep(a + b), s.keep(a ^ b), s[self.c]))):
            s[self.a], s[self.b] = b, a
        s[self.a] += s.key(self.key)

    def undo(self, s: KnownWords) -> None:
        s[self.a] -= s.key(self.key)
        a, b = s[self.a], s[self.b]
        if self._test(a + b, a ^ b, s[self.c]):
            s[self.a], s[self.b] = b, a

    def _test(self, *values: Value) -> Value:
        return self.f(*values) >> self.r & 1


class _Nesting(RoundStep):
    """Has two steps on all the words but `a`."""

    nests = True

    def draw(self, rng: SeededRandom) -> None:
        kinds = rng.shuffled(self.inner)[:2]
        self.first, self.second = (kind(rng, self.roles[1:], ()) for kind in kinds)


class EitherStep(_Nesting):
    """A bit of one word chooses between two steps."""

    def write(self, s: StageWords) -> None:
        bit = s.clear(s[self.a] >> self.r & 1)
        for condition, step in ((bit, self.first), (bit ^ 1, self.second)):
            with s.code.when(condition):
                step.write(s)

    def undo(self, s: KnownWords) -> None:
        (self.first if s[self.a] >> self.r & 1 else self.second).undo(s)


class RepeatedSteps(_Nesting):
    """One word says how often two steps run."""

    def write(self, s: StageWords) -> None:
        with s.code.loop(s.clear(s[self.a] % 3 + 1), most=3):
            self.first.write(s)
            self.second.write(s)

    def undo(self, s: KnownWords) -> None:
        for _ in range(s[self.a] % 3 + 1):
            self.second.undo(s)
            self.first.undo(s)


class InterpreterEcho(RoundStep):
    """Changes one word by a formula, and another by what the interpreter kept of its working."""

    needs = "echo"

    def write(self, s: StageWords) -> None:
        working = self.f(s.clear(s[self.c]), s.clear(s[self.d]), s.key(self.key))
        s.code.set(ECHO, self.odd)
        result, echo = s.code.let(working), s.code.let(ECHO)
        s[self.a] ^= result
        s[self.b] += echo

    def undo(self, s: KnownWords) -> None:
        evaluator = Evaluator(s.code, echoes=True)
        evaluator.variables[ECHO.number] = self.odd
        s[self.a] ^= evaluator.value(self.f(*map(lift, (s[self.c], s[self.d], s.key(self.key)))))
        s[self.b] -= evaluator.value(ECHO)


class InterpreterTrail(RoundStep):
    """Changes two words by the interpreter's record of the jumps that a third one caused."""

    needs = "trail"

    def draw(self, rng: SeededRandom) -> None:
        self._bits = [1 << at for at in rng.shuffled(range(32))[:8]]
        self._labels: list[int] = []

    def write(self, s: StageWords) -> None:
        word = s.clear(s[self.c])
        s.code.set(TRAIL, s.key(self.key))
        for bit in self._bits:
            with s.code.when(word & bit) as label:
                self._labels.append(label)
                s.noise()
        trail = s.code.let(TRAIL)
        s[self.a] += trail
        s[self.b] ^= rol(trail, self.r)

    def undo(self, s: KnownWords) -> None:
        trail = s.key(self.key)
        for bit, label in zip(self._bits, self._labels, strict=True):
            if not s[self.c] & bit:
                trail = s.code.trailed(trail, s.code.addresses[label])
        s[self.a] -= trail
        s[self.b] ^= rol(trail, self.r)
