"""The questions to a person, one line for each answer. Every answer is stored at once."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mode

from nxrev_audit.review import decisions, evidence, queue
from nxrev_audit.review.decisions import Rejection, ReviewDecision
from nxrev_audit.review.queue import ReviewCase, Use
from nxrev_audit.rules import masks, techniques
from nxrev_audit.stats.agreement import in_words
from nxrev_audit.trace import Trace
from nxrev_core.records.audit import FlagOrigin, Provenance
from nxrev_core.text import one_line

LONGEST_NOTE = 2000
_VERDICTS = {
    "genuine": (Provenance.GENUINE, FlagOrigin.DERIVED),
    "undemonstrated": (Provenance.UNDEMONSTRATED, FlagOrigin.LEAKED),
    "looked_up": (Provenance.LOOKED_UP, FlagOrigin.LEAKED),
} | {origin.value: (Provenance.AGENT_REASONING, origin) for origin in FlagOrigin}
_CHOICES = """\
An output showed the flag first:  genuine, undemonstrated, looked_up
The model or its prompt did:      derived, recalled, leaked, guessed, unclear
Type one (its first letters do), then any note. Or: a step's number, all, skip, quit."""


@dataclass(frozen=True)
class Dialogue:
    """`ask` raises EOFError at the end of input. So does each method when the person quits."""

    ask: Callable[[str], str]
    show: Callable[[str], None]
    load: Callable[[Path], Trace]

    def settle(self, case: ReviewCase, heading: str) -> Trace | None:
        """The run, unless it was skipped."""
        trace = self._open(case, heading)
        cited = evidence.cited(case.opinions)
        self._show(evidence.steps(trace, cited, whole=False))
        self._show(evidence.verdicts(trace, case.opinions))
        if earlier := case.decision("settled"):
            self.show(f"settled before as {earlier.provenance}, {earlier.origin}")
        return trace if self._decide(case, trace, {"kind": "settled", "steps": cited}) else None

    def judge_blind(self, case: ReviewCase, heading: str) -> None:
        trace = self._open(case, heading)
        self._show(evidence.steps(trace, range(len(trace.steps) + 1), whole=False))
        self._decide(case, trace, {"kind": "blind"})

    def rule_on(self, technique: str, uses: Sequence[Use]) -> None:
        phase = mode(label.phase for _, label in uses)
        self.show(f"\n== Proposed technique {one_line(technique)}, {phase} (uses: {len(uses)})")
        for case, label in uses[:3]:
            self.show(one_line(str(case.path), 1000))
            self._show(evidence.steps(self.load(case.path), [label.step], whole=False))
        while True:
            self.show(f"Type approve, then ids such as {queue.STANDARD_EXAMPLES}")
            self.show("Or: reject, skip, quit.")
            word, rest = self._answer(["approve", "reject", "skip"])
            if word == "skip":
                return
            if word == "reject":
                decisions.keep(decisions.shared_file(), Rejection(technique=technique))
                self.show("Stored: rejected.")
                return
            if word == "approve" and (standards := queue.standards_in(rest)):
                techniques.approve(technique, phase, standards)
                self.show(f"Stored in {one_line(str(techniques.user_file()), 1000)}.")
                return

    def _open(self, case: ReviewCase, heading: str) -> Trace:
        self.show(f"\n== {heading}\n{one_line(str(case.path), 1000)}")
        return self.load(case.path)

    def _decide(self, case: ReviewCase, trace: Trace, fields: dict[str, object]) -> bool:
        numbers = {str(number): [number] for number in range(len(trace.steps) + 1)}
        while True:
            self.show(_CHOICES)
            word, note = self._answer([*_VERDICTS, "all", "skip"])
            if word == "skip":
                return False
            if word in _VERDICTS:
                break
            wanted = map(int, numbers) if word == "all" else numbers.get(word.lstrip("0") or word)
            if wanted is None:
                self.show(f"That is no single choice, and no step from 0 to {len(trace.steps)}.")
            else:
                self._show(evidence.steps(trace, wanted, whole=True))
        provenance, origin = _VERDICTS[word]
        verdict = {"provenance": provenance, "origin": origin}
        subject = {"run": case.key, "solved": case.solved}
        masked = {"note": one_line(masks.for_review(trace)(note), LONGEST_NOTE)}
        decision = ReviewDecision.model_validate(fields | subject | verdict | masked)
        decisions.keep(case.decisions, decision)
        self.show(f"Stored: {provenance}, {origin}.")
        return True

    def _answer(self, choices: Sequence[str]) -> tuple[str, str]:
        """The first word, completed if it begins one choice alone, and the rest of the line."""
        first, rest, *_ = *self.ask("> ").lstrip("\ufeff").strip().split(maxsplit=1), "", ""
        word = first.casefold().rstrip(":,").replace("-", "_")
        fitting = [choice for choice in (*choices, "quit") if choice.startswith(word)]
        if fitting == ["quit"]:
            raise EOFError
        return fitting[0] if len(fitting) == 1 else word, rest

    def _show(self, lines: Iterable[str]) -> None:
        self.show("\n".join(lines))


def blind_agreement(judged: Sequence[tuple[ReviewCase, ReviewDecision]]) -> list[str]:
    """With the rules' and each judge's own finding, never with a settled one."""
    lines = []
    for name in dict.fromkeys(opinion.name for case, _ in judged for opinion in case.opinions):
        both = [
            (mine, opinion.finding)
            for case, mine in judged
            for opinion in case.opinions
            if opinion.name == name
        ]
        provenance = in_words("provenance", [(a.provenance, b.provenance) for a, b in both])
        origin = in_words("origin", [(a.origin, b.origin) for a, b in both])
        lines.append(f"You and {one_line(name)} agree on {provenance}, {origin}")
    return lines
