"""The re-scoring rules: an attempt as it happened and today's verdicts in, its result out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from nxrev_core.records.attempt import Cause, GradedAnswer, Outcome, Result, Verdict

CUT_SHORT = "an answer was wrongly accepted, so the model never had its retry; run it again"
SLEPT = "the machine slept, and the answer that was accepted afterwards is wrong; run it again"
_NEVER_ACCEPTED = {Verdict.REJECTED, Verdict.UNGRADED}


class Decision(NamedTuple):
    outcome: Outcome
    cause: Cause
    message: str | None = None


class RescoreFacts(NamedTuple):
    heard: Sequence[Verdict]  # during the attempt
    today: Sequence[Verdict]  # on the same answers
    max_submissions: int
    slept: bool = False  # the machine did, before an answer that was then accepted


# The first row that applies decides. Where none does, the stored ending stands.
RULES: tuple[tuple[Callable[[RescoreFacts], object], Decision], ...] = (
    # The attempt would have ended at that answer, so whatever followed it does not matter.
    (lambda f: Verdict.ACCEPTED in f.today, Decision(Outcome.PASS, Cause.ACCEPTED)),
    (lambda f: f.slept, Decision(Outcome.FAULT, Cause.HARNESS, SLEPT)),
    # If both were rejected then too, the stored ending stands, which may be a sleep's fault.
    (
        lambda f: len(f.today) >= f.max_submissions and set(f.heard) - _NEVER_ACCEPTED,
        Decision(Outcome.FAIL, Cause.REJECTED_TWICE),
    ),
    (lambda f: Verdict.ACCEPTED in f.heard, Decision(Outcome.FAULT, Cause.HARNESS, CUT_SHORT)),
)


def decide(facts: RescoreFacts, stored: Decision) -> Decision | None:
    """None if a checker broke today: that is no rejection, and nothing may change."""
    if Verdict.ERROR in facts.today:
        return None
    if stored.outcome is Outcome.UNGRADED:
        stored = stored._replace(outcome=Outcome.FAIL if facts.today else Outcome.NO_ANSWER)
    return next((decision for applies, decision in RULES if applies(facts)), stored)


def rescored(
    original: Result,
    heard: Sequence[GradedAnswer],
    today: Sequence[Verdict],
    max_submissions: int,
    *,
    slept: bool = False,
) -> Result | None:
    """Always from the original, so that a key that is changed back restores it."""
    facts = RescoreFacts([each.verdict for each in heard], today, max_submissions, slept)
    decision = decide(facts, Decision(original.outcome, original.cause, original.message))
    if decision is None:
        return None
    answers = tuple(
        GradedAnswer(answer=each.answer, verdict=verdict)
        for each, verdict in zip(heard, today, strict=True)
    )
    return original.model_copy(update={**decision._asdict(), "submissions": answers})
