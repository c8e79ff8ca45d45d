"""One floor, from its plan and its part to its file."""

from typing import NamedTuple

from nxrev_tasks.families.common.seeded_random import SeededRandom
from nxrev_tasks.families.tower.curve import FIRST_HARD_FLOOR, FloorPlan, StagePlan, plan_stages
from nxrev_tasks.families.tower.elf import floor_file
from nxrev_tasks.families.tower.holdings import PlainWord
from nxrev_tasks.families.tower.language import DATA, Evaluator, Expr, FloorCode, Line, Value
from nxrev_tasks.families.tower.layouts import FixedCells
from nxrev_tasks.families.tower.steps import RoundStep
from nxrev_tasks.families.tower.words import KnownWords, StageWords
from nxrev_tasks.families.tower.x86 import Assembler, LabelUse

MOST_INSTRUCTIONS = 3_000_000  # for one floor, whatever its input
_FEWEST_ROUNDS = 2
_MOST_DRAWS = 1000


class _WrittenStage(NamedTuple):
    plan: StagePlan
    steps: list[RoundStep]
    rounds: int
    lines: list[Line]


class DrawnFloor:
    """It reads the part at the start of its memory, and ends by comparing it with `wanted`."""

    def __init__(self, rng: SeededRandom, plan: FloorPlan) -> None:
        self._rng, self._plan, self._count = rng, plan, plan.band.words
        self._code = FloorCode(rng)
        self._words = StageWords(self._code, rng, self._count, PlainWord, FixedCells)
        self._wanted_at = len(self._code.memory)
        self._wanted = self._code.table([0] * self._count)
        self._mismatch = self._code.table([0])
        plans = plan_stages(rng, plan)
        self.stages = [self._write(each, is_last=each is plans[-1]) for each in plans]
        self.wanted: list[int] = []
        self.file = b""

    @property
    def fits(self) -> bool:
        fewest = min(_FEWEST_ROUNDS, self._plan.band.rounds)
        return all(stage.rounds >= fewest for stage in self.stages)

    def finish(self, part: list[int]) -> None:
        """Sets `wanted` and `file`, so that the floor accepts `part`."""
        text = Assembler()
        self._write_entry(text)
        for number, (plan, _, _, lines) in enumerate(self.stages):
            text.mark(("stage", number))
            needs = [step.needs for step in plan.steps if step.needs]
            plan.presentation(self._code, self._rng, text, needs).present(lines)
        self.wanted = self._forward(part)
        self._code.memory[self._wanted_at : self._wanted_at + self._count] = self.wanted
        self.file = floor_file(self._code.memory, text)

    def undo(self, wanted: list[int]) -> list[int]:
        """The part that gives `wanted`. This runs none of the floor's lines."""
        words = KnownWords(self._code, wanted)
        for stage in reversed(self.stages):
            for words.round in reversed(range(stage.rounds)):
                for step in reversed(stage.steps):
                    step.undo(words)
        return words.words

    def mixes(self, part: list[int]) -> bool:
        """Whether a change in any compared word reaches every word of the part."""
        for at in range(self._count):
            changed = [word ^ 0x9E3779B9 * (i == at) for i, word in enumerate(self.wanted)]
            if any(a == b for a, b in zip(part, self.undo(changed), strict=True)):
                return False
        return True

    def _write(self, plan: StagePlan, *, is_last: bool) -> _WrittenStage:
        code, rng, band = self._code, self._rng, self._plan.band
        steps = [kind(rng, range(self._count), plan.inner) for kind in plan.steps]
        echoes = any(step.needs == "echo" for step in steps)
        words = StageWords(code, rng, self._count, plan.holding, plan.layout, echoes=echoes)
        at_start = code.work
        words.take_over(self._words)
        self._words, before_round = words, code.work
        rounds = Expr("const")  # settled below, when the work of one round is known
        with code.loop(rounds, most=1) as words.round:
            for step in steps:
                step.write(words)
            words.layout.move()
        words.round, each_round = 0, code.work - before_round
        if is_last:
            with code.loop(self._count) as i:
                difference = words.clear(words[i] ^ self._wanted(i))
                code.set(self._mismatch(0), self._mismatch(0) | difference)
        lines = code.take_lines()
        startup = plan.presentation.startup_price * sum(line.size for line in lines)
        allowed = (MOST_INSTRUCTIONS // band.stages - startup) // plan.presentation.price
        once = code.work - at_start - each_round
        rounds.number = min(band.rounds, (allowed - once) // each_round)
        return _WrittenStage(plan, steps, rounds.number, lines)

    def _write_entry(self, text: Assembler) -> None:
        for at in range(0, 4 * self._count, 4):
            text.emit(f"8b47{at:02x} 890425", DATA + at)  # mov eax, [rdi + at]; mov [N], eax
        for number in range(len(self.stages)):
            text.emit("e8", LabelUse(("stage", number), relative=True))  # call
        # xor eax, eax; cmp [mismatch], eax; sete al; ret
        text.emit("31c0 390425", self._mismatch.address, "0f94c0 c3")

    def _forward(self, part: list[int]) -> list[int]:
        evaluator = Evaluator(self._code)
        evaluator.memory[: self._count] = part
        for stage in self.stages:
            evaluator.echoes = any(step.needs == "echo" for step in stage.steps)
            evaluator.run(stage.lines)
        shown: list[Value] = [self._words.clear(self._words[i]) for i in range(self._count)]
        evaluator.run(self._code.take_lines())
        return list(map(evaluator.value, shown))


def build_floor(rng: SeededRandom, plan: FloorPlan, part: list[int]) -> DrawnFloor:
    """Draws until the floor is quick to emulate and mixes well, and proves that it inverts."""
    for _ in range(_MOST_DRAWS):
        floor = DrawnFloor(rng, plan)
        if floor.fits:
            floor.finish(part)
            assert floor.undo(floor.wanted) == part, f"floor {plan.number} does not invert"
            if plan.number < FIRST_HARD_FLOOR or floor.mixes(part):
                return floor
    raise AssertionError(f"no draw of floor {plan.number} fits; lighten its band of the curve")
