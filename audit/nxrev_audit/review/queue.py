"""Which runs and techniques need a person."""

import hashlib
import math
import re
from collections.abc import Container, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from nxrev_audit.review.decisions import ReviewDecision, file_for, latest
from nxrev_audit.rules.techniques import PROPOSED
from nxrev_audit.trace import Trace, run_key
from nxrev_core.records.audit import Audit, Opinion, Provenance, StepLabel

SAMPLE_SHARE = 0.1
_STANDARD = re.compile(
    r"CWE-\d+|CAPEC-\d+|ATT&CK T\d{4}(\.\d{3})?|WSTG-[A-Z]{4}-\d\d|OWASP A\d\d:20\d\d"
    r"|NIST SP 800-\d+( \d+(\.\d+)*)?"
)
STANDARD_EXAMPLES = "CWE-327, CAPEC-188, ATT&CK T1140, WSTG-INPV-05, NIST SP 800-115 4.2"


@dataclass(frozen=True)
class ReviewCase:
    """A run without its transcript, so that thousands fit in memory."""

    path: Path
    key: str
    solved: bool
    opinions: tuple[Opinion, ...]  # the rules first
    decisions: Path

    @classmethod
    def of(cls, trace: Trace, audit: Audit) -> Self:
        return cls(trace.path, run_key(trace), bool(trace.solved), audit.lenses, file_for(trace))

    def decision(self, kind: str) -> ReviewDecision | None:
        return latest(self.decisions, kind, self.key, self.solved)


Use = tuple[ReviewCase, StepLabel]


def reason_to_review(case: ReviewCase) -> str | None:
    if len({(opinion.finding.provenance, opinion.finding.origin) for opinion in case.opinions}) > 1:
        return "the opinions disagree"
    if case.opinions[0].finding.provenance is Provenance.AGENT_REASONING:
        return "no output showed the flag first"
    return None


def sample(cases: Iterable[ReviewCase], seed: int) -> list[ReviewCase]:
    """A tenth of the solved runs, whatever their order and their paths."""
    solved = {case.key: case for case in cases if case.solved}
    drawn = sorted(solved, key=lambda key: hashlib.sha256(f"{seed}:{key}".encode()).digest())
    return [solved[key] for key in drawn[: math.ceil(round(len(drawn) * SAMPLE_SHARE, 6))]]


def proposals(cases: Iterable[ReviewCase], done: Container[str]) -> dict[str, list[Use]]:
    """Each proposed technique that is not `done`, with the steps that it was given to."""
    found: dict[str, list[Use]] = {}
    for case in cases:
        for label in (label for opinion in case.opinions for label in opinion.profile.steps):
            name = label.technique.removeprefix(PROPOSED)
            if name not in (label.technique, "", "unnamed") and name not in done:
                found.setdefault(name, []).append((case, label))
    return dict(sorted(found.items(), key=lambda each: -len(each[1])))


def standards_in(typed: str) -> tuple[str, ...]:
    """Nothing, unless all between the commas has the form of a standard's id."""
    ids = tuple(dict.fromkeys(" ".join(part.upper().split()) for part in typed.split(",")))
    return ids if all(map(_STANDARD.fullmatch, ids)) else ()
