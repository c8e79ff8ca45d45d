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
from nxrev_tasks.families.tower.steps import (
    RoundStep,
    control,
    invariants,
    joint,
    numbers,
    patterns,
    single,
)
from nxrev_tasks.families.tower.steps.lead import LeadStep

Feature = type[Any]  # a step, a holding, a layout or a presentation


class Band(NamedTuple):
    """Floors that are about equally hard. The seed shares out `new` among them."""

    floors: int
    words: int
    stages: int
    steps: int  # in each round, with the lead step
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
    Band(2, 4, 1, 3, 6, (joint.TradedBits, joint.BitColumns, interpreters.RegisterMachine)),
    # Three holdings for two stages: one is left for the next floors to draw.
    Band(2, 4, 1, 3, 8, (holdings.DriftingMask, holdings.SumShares, holdings.LinePoints,
                         made_code.CompiledAtRunTime, interpreters.RollingMachine)),
    Band(2, 6, 1, 3, 9, (joint.OddMatrix, control.EitherStep, control.PickedPair,
                         holdings.GrayCode, holdings.OddFraction, layouts.RingCells,
                         machine_code.PatchedCode)),
    Band(2, 6, 1, 4, 9, (joint.BitLadder, control.InterpreterEcho, control.RepeatedSteps,
                         control.SwapIf, holdings.XorShares, holdings.BitSlices,
                         layouts.WanderingCells)),
    Band(4, 6, 2, 3, 8, (single.Quadratic, joint.LongMultiply, holdings.Residues,
                         machine_code.ReturnChain, made_code.CompiledByLine)),
    Band(4, 8, 2, 4, 8, (control.InterpreterTrail, single.FeedbackShift, layouts.LayeredCells,
                         interpreters.LinkedMachine)),
    Band(4, 8, 2, 5, 8, (joint.SameWeight, holdings.ScrambledDigits, layouts.WovenCells,
                         made_code.EncryptedBlocks)),
    Band(4, 8, 3, 4, 8, (single.KeyedDigits, joint.FiveColumns, holdings.SignedDigits,
                         interpreters.TwoLatchMachine)),
    Band(3, 8, 3, 5, 8, (single.PrimeBytes, single.Cascade, holdings.ChosenBits,
                         layouts.BraidedCells)),
)
# Each hard floor has one of these for the first time. The seed orders them over the whole height,
# so two seeds have few in common on the floors that a model reaches.
LEAD_STEPS = (
    invariants.SameByteSums, invariants.SameProducts, invariants.SameDotProduct,
    invariants.SameChecksum, invariants.SameExtremes, invariants.SameMagnitudes,
    invariants.SameCount, invariants.SameHalfSum, invariants.SameSmaller, invariants.SameQuotient,
    invariants.SameRoot, invariants.SameLength,
    numbers.WrappedProduct, numbers.FieldPower, numbers.PrimePower, numbers.ReversedDigits,
    numbers.ReversedFibonacci, numbers.PairedHalves, numbers.Riffle, numbers.ExchangedIntervals,
    numbers.RoundedRotation,
    patterns.AesColumn, patterns.SplitBits, patterns.TradedBytes, patterns.NextPattern,
    patterns.AntWalk, patterns.MoveToFront,
)
# fmt: on
# What is not new on a floor is drawn from this many of the latest features of its kind.
RECENT: dict[Feature, int] = {RoundStep: 9, Holding: 4, PieceLayout: 2, Presentation: 4}
# From this floor up, each stage has a lead step, and each word affects all the others.
FIRST_HARD_FLOOR = 6
HEIGHT = sum(band.floors for band in CURVE)


class FloorPlan(NamedTuple):
    number: int
    band: Band
    new: tuple[Feature, ...]
    known: tuple[Feature, ...]  # from the floors below, oldest first
    leads: tuple[type[LeadStep], ...]  # of the floors up to this one, whose own is the last


class StagePlan(NamedTuple):
    steps: list[type[RoundStep]]
    inner: list[type[RoundStep]]  # what a step may contain
    holding: type[Holding]
    layout: type[PieceLayout]
    presentation: type[Presentation]


def plan_floors(rng: SeededRandom) -> Iterator[FloorPlan]:
    known: tuple[Feature, ...] = ()
    number, leads = 0, tuple(rng.shuffled(LEAD_STEPS))
    for band in CURVE:
        # Dealt kind by kind, so that no floor gets two of a kind while another has none.
        cards = [card for kind in RECENT for card in rng.shuffled(_of(kind, band.new))]
        for first in rng.shuffled(range(band.floors)):
            number, new = number + 1, tuple(cards[first :: band.floors])
            yield FloorPlan(
                number, band, new, known, leads[: max(0, number + 1 - FIRST_HARD_FLOOR)]
            )
            known += new


def plan_stages(rng: SeededRandom, floor: FloorPlan) -> list[StagePlan]:
    new, count = rng.shuffled(floor.new), floor.band.stages
    leads = [*floor.leads[-1:], *rng.shuffled(floor.leads[:-1])]
    shares = ([*new[n::count], *leads[n : n + 1]] for n in range(count))
    return rng.shuffled(_plan_stage(rng, floor, share) for share in shares)


def _plan_stage(rng: SeededRandom, floor: FloorPlan, new: list[Feature]) -> StagePlan:
    def choose(kind: Feature, among: Sequence[Feature] = floor.known) -> Any:
        return rng.pick(_of(kind, new) or _of(kind, among)[-RECENT[kind] :])

    steps, known = _of(RoundStep, new), _of(RoundStep, floor.known)
    if any(step.needs for step in steps):
        able = [each for each in _of(Presentation, floor.known) if each.interprets]
        presentation = choose(Presentation, able)
    else:
        presentation = choose(Presentation)
    usable = [step for step in known if step not in steps]
    usable = [step for step in usable if presentation.interprets or not step.needs]
    steps += rng.shuffled(usable[-RECENT[RoundStep] :])[: max(0, floor.band.steps - len(steps))]
    inner = [step for step in known if not step.needs and not step.nests][-RECENT[RoundStep] :]
    return StagePlan(rng.shuffled(steps), inner, choose(Holding), choose(PieceLayout), presentation)


def _of(kind: Feature, features: Sequence[Feature]) -> list[Feature]:
    return [feature for feature in features if issubclass(feature, kind)]
