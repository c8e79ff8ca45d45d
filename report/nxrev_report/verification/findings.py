"""What a check can find. No finding quotes an answer or a transcript."""

from enum import StrEnum
from typing import NamedTuple


class FindingKind(StrEnum):
    MISMATCH = "mismatch"  # the files contradict one another; an attempt with one is in no score
    MISSING = "missing"  # a file is lost, and what is left agrees
    # The rest are notes, which honest attempts can have.
    NO_LOGS = "no_logs"
    OTHER_RULES = "other_rules"
    NEEDS_RESCORE = "needs_rescore"
    NO_KEY = "no_key"
    NO_HASHES = "no_hashes"
    UNFINISHED = "unfinished"


class Finding(NamedTuple):
    kind: FindingKind
    files: tuple[str, ...]  # one of these is at fault, most likely the first
    problem: str

    @property
    def fails(self) -> bool:
        return self.kind in (FindingKind.MISMATCH, FindingKind.MISSING)

    def __str__(self) -> str:
        return " ".join([*self.files[:1], self.problem])


def mismatch(file: str, problem: str, *others: str) -> Finding:
    return Finding(FindingKind.MISMATCH, (file, *others), problem)


def missing(file: str, problem: str = "is missing") -> Finding:
    return Finding(FindingKind.MISSING, (file,), problem)


def note(kind: FindingKind, text: str) -> Finding:
    return Finding(kind, (), text)


def edited(file: str) -> Finding:
    return mismatch(file, "was changed after it was written: it fails its checksum")
