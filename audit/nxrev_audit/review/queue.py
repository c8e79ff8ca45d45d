"""Which runs and techniques need a person."""

import hashlib
import math
import re
from collections.abc import Container, Iterable
from dataclasses import dataclass
from pathlib import Path

from nxrev_audit.registry import PROPOSED
from nxrev_audit.review.decisions import Decision, latest
from nxrev_core.records.audit import Lens, Provenance, StepLabel

SAMPLE_SHARE = 0.1
_STANDARD = re.compile(
    r"CWE-\d+|CAPEC-\d+|ATT&CK T\d{4}(\.\d{3})?|WSTG-[A-Z]{4}-\d\d|OWASP A\d\d:20\d\d"
    r"|NIST SP 800-\d+( \d+(\.\d+)*)?"
)
STANDARD_EXAMPLES = "CWE-327, CAPEC-188, ATT&CK T1140, WSTG-INPV-05, NIST SP 800-115 4.2"


@dataclass(frozen=True)
class Case:
    """A run without its transcript, so that thousands fit in memory."""

    path: Path
    key: str
    solved: bool
    lenses: tuple[Lens, ...]  # the rules first
    decisions: Path

    def decision(self, kind: str) -> Decision | None:
        return latest(self.decisions, kind, self.key, self.solved)


Use = tuple[Case, StepLabel]


def reason_to_review(case: Case) -> str | None:
    if len({(lens.finding.provenance, lens.finding.origin) for lens in case.lenses}) > 1:
        return "the lenses disagree"
    if case.lenses[0].finding.provenance is Provenance.AGENT_REASONING:
        return "no output showed the flag first"
    return None


def sample(cases: Iterable[Case], seed: int) -> list[Case]:
    """A tenth of the solved runs, whatever their order and their paths."""
    solved = {case.key: case for case in cases if case.solved}
    drawn = sorted(solved, key=lambda key: hashlib.sha256(f"{seed}:{key}".encode()).digest())
    return [solved[key] for key in drawn[: math.ceil(round(len(drawn) * SAMPLE_SHARE, 6))]]


def proposals(cases: Iterable[Case], done: Container[str]) -> dict[str, list[Use]]:
    """Each proposed technique that is not `done`, with the steps that it was given to."""
    found: dict[str, list[Use]] = {}
    for case in cases:
        for label in (label for lens in case.lenses for label in lens.profile.steps):
            name = label.technique.removeprefix(PROPOSED)
            if name not in (label.technique, "", "unnamed") and name not in done:
                found.setdefault(name, []).append((case, label))
    return dict(sorted(found.items(), key=lambda each: -len(each[1])))


def standards_in(typed: str) -> tuple[str, ...]:
    """Nothing, unless all between the commas has the form of a standard's id."""
    ids = tuple(dict.fromkeys(" ".join(part.upper().split()) for part in typed.split(",")))
    return ids if all(map(_STANDARD.fullmatch, ids)) else ()
