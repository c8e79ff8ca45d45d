"""A review from its first question to its last: the open cases, or the blind sample."""

from collections.abc import Callable
from contextlib import suppress

from nxrev_audit.review import decisions, queue
from nxrev_audit.review.dialogue import Dialogue, blind_agreement
from nxrev_audit.review.queue import ReviewCase
from nxrev_audit.rules import techniques
from nxrev_audit.trace import Trace


def settle(
    dialogue: Dialogue, cases: list[ReviewCase], again: bool, changed: Callable[[Trace], None]
) -> None:
    def waiting(also_settled: bool) -> list[ReviewCase]:
        due = (case for case in cases if queue.reason_to_review(case))
        # Copies of a log share one decision.
        once = {(case.key, case.decisions): case for case in due}.values()
        return [case for case in once if also_settled or not case.decision("settled")]

    def proposed(also_rejected: bool) -> dict[str, list[queue.Use]]:
        rejected = set() if also_rejected else decisions.rejected_techniques()
        return queue.proposals(cases, rejected | techniques.load().by_name.keys())

    runs = waiting(again)
    with suppress(EOFError):
        for number, case in enumerate(runs, 1):
            heading = f"Run {number} of {len(runs)}: {queue.reason_to_review(case)}"
            if trace := dialogue.settle(case, heading):
                changed(trace)
        for technique, uses in proposed(again).items():
            dialogue.rule_on(technique, uses)
    left = len(waiting(False)), len(proposed(False))
    dialogue.show("\nRuns to settle: {}. Proposed techniques: {}.".format(*left))


def judge_blind(dialogue: Dialogue, sample: list[ReviewCase], again: bool) -> None:
    with suppress(EOFError):
        for number, case in enumerate(sample, 1):
            if again or not case.decision("blind"):
                dialogue.judge_blind(case, f"Blind run {number} of {len(sample)}")
    judged = [(case, mine) for case in sample if (mine := case.decision("blind"))]
    dialogue.show(f"\nJudged blind: {len(judged)} of {len(sample)}, a tenth of the solved runs.")
    for line in blind_agreement(judged):
        dialogue.show(line)
