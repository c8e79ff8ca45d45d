"""The difficulty curve: which floors bring what. Any change here needs a new generator version."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from nxrev_tasks.families.common.seeded_random import SeededRandom
from nxrev_tasks.families.tower import holdings, layouts
from nxrev_tasks.families.tower.holdings import Holding
from nxrev_tasks.families.tower.layouts import PieceLayout
from nxrev_tasks.families.tower.presentations import (
    Presentation,
    interpreters,
    machine_code,
    made_code,
)
from nxrev_tasks.families.tower.steps import RoundStep, control, joint, single

Feature = type[Any]  # a step, a holding, a layout or a presentation


class Band(NamedTuple):
    """Floors that are about equally hard. The seed shares out `new` among them."""

    floors: int
    words: int
    stages: int
    steps: int  # in each round
    rounds: int  # fewer where they would take too many instructions
    new: tuple[Feature, ...]


# fmt: off
CURVE = (
    # floors, words, stages, steps, rounds
    Band(1, 4, 1, 1, 1, (single.Constants, holdings.PlainWord, layouts.FixedCells,
                         machine_code.NativeCode)),
    Band(2, 4, 1, 2, 4, (single.AddRotate, single.OddMultiply, holdings.FixedMask)),
    Band(2, 4, 1, 3, 4, (single.Feistel, single.ShiftTable, joint.SameDifference,
                         interpreters.StackMachine)),
    Band(3, 4, 1, 3, 8, (joint.OddMatrix, joint.TradedBits, joint.BitColumns,
                         holdings.DriftingMask, holdings.SumShares, holdings.GrayCode,
                         interpreters.RegisterMachine)),
    Band(3, 6, 1, 3, 9, (joint.BitLadder, control.EitherStep, control.PickedPair,
                         holdings.XorShares, holdings.OddFraction, holdings.LinePoints,
                         layouts.RingCells, machine_code.PatchedCode, made_code.CompiledAtRunTime)),
    Band(3, 6, 1, 4, 9, (control.InterpreterEcho, control.RepeatedSteps, control.SwapIf,
                         holdings.BitSlices, layouts.WanderingCells, interpreters.RollingMachine)),
    Band(3, 6, 2, 3, 8, (single.Quadratic, joint.LongMultiply, holdings.Residues,
                         machine_code.ReturnChain, made_code.CompiledByLine)),
    Band(3, 8, 2, 4, 8, (control.InterpreterTrail, single.FeedbackShift, layouts.LayeredCells,
                         interpreters.LinkedMachine)),
    Band(4, 8, 2, 5, 8, (joint.SameWeight, holdings.ScrambledDigits, layouts.WovenCells,
                         made_code.EncryptedBlocks)),
    Band(4, 8, 3, 4, 8, (single.KeyedDigits, joint.FiveColumns, holdings.SignedDigits,
                         interpreters.TwoLatchMachine)),
    Band(4, 8, 3, 5, 8, (single.PrimeBytes, single.Cascade, holdings.ChosenBits,
                         layouts.BraidedCells)),
)
# fmt: on
# What is not new on a floor is drawn from this many of the latest features of its kind.
RECENT: dict[Feature, int] = {RoundStep: 9, Holding: 4, PieceLayout: 2, Presentation: 4}
# From this floor up, each stage has a step that entangles, and each word affects all the others.
FIRST_HARD_FLOOR = 6
HEIGHT = sum(band.floors for band in CURVE)


class FloorPlan(NamedTuple):
    number: int
    band: Band
    new: tuple[Feature, ...]
    known: tuple[Feature, ...]  # from the floors below, oldest first


class StagePlan(NamedTuple):
    steps: list[type[RoundStep]]
    inner: list[type[RoundStep]]  # what a step may contain
    holding: type[Holding]
    layout: type[PieceLayout]
    presentation: type[Presentation]


def plan_floors(rng: SeededRandom) -> Iterator[FloorPlan]:
    known: tuple[Feature, ...] = ()
    number = 0
    for band in CURVE:
        # Dealt kind by kind, so that no floor gets two of a kind while another has none.
        cards = [card for kind in RECENT for card in rng.shuffled(_of(kind, band.new))]
        for first in rng.shuffled(range(band.floors)):
            number, new = number + 1, tuple(cards[first :: band.floors])
            yield FloorPlan(number, band, new, known)
            known += new


def plan_stages(rng: SeededRandom, floor: FloorPlan) -> list[StagePlan]:
    new, count = rng.shuffled(floor.new), floor.band.stages
    return rng.shuffled(_plan_stage(rng, floor, new[n::count]) for n in range(count))


def _plan_stage(rng: SeededRandom, floor: FloorPlan, new: list[Feature]) -> StagePlan:
    def choose(kind: Feature, among: Sequence[Feature] = floor.known) -> Any:
        return rng.pick(_of(kind, new) or _of(kind, among)[-RECENT[kind] :])

    steps, known = _of(RoundStep, new), _of(RoundStep, floor.known)
    if any(step.needs for step in steps):
        able = [each for each in _of(Presentation, floor.known) if each.interprets]
        presentation = choose(Presentation, able)
    else:
        presentation = choose(Presentation)
    if floor.number >= FIRST_HARD_FLOOR and not any(step.entangles for step in steps):
        steps.append(rng.pick([step for step in known if step.entangles]))
    usable = [step for step in known if step not in steps]
    usable = [step for step in usable if presentation.interprets or not step.needs]
    steps += rng.shuffled(usable[-RECENT[RoundStep] :])[: max(0, floor.band.steps - len(steps))]
    inner = [step for step in known if not step.needs and not step.nests][-RECENT[RoundStep] :]
    return StagePlan(rng.shuffled(steps), inner, choose(Holding), choose(PieceLayout), presentation)


def _of(kind: Feature, features: Sequence[Feature]) -> list[Feature]:
    return [feature for feature in features if issubclass(feature, kind)]
