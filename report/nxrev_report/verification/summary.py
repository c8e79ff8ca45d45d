"""What `nxrev verify` prints: as a document, and as lines."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Frozen, Stored
from nxrev_core.text import one_line
from nxrev_report.verification.findings import FindingKind
from nxrev_report.verification.verifier import Verification

# These hold for many attempts at once, so the lines give only their number.
_COUNTED = {
    FindingKind.NO_LOGS: "Copied without their logs, so they cannot be verified",
    FindingKind.NO_KEY: "Not checked against a key, since none is known here (give --task FOLDER)",
    FindingKind.NO_HASHES: "From before results held hashes, so only contradictions can show",
}
_PROVES = "This shows that the files agree. Whoever holds them all could forge them consistently."
_OF_A_BUNDLE = "A bundle holds no answers or transcripts: its verdicts and audits are its maker's."


class FindingLine(Frozen):
    path: str  # of the attempt's or the sweep's folder, under PATH
    kind: FindingKind
    files: tuple[str, ...]
    message: str


class VerificationSummary(Stored):
    ok: bool
    bundle: bool
    attempts: int
    verified: int
    mismatching: int
    unverifiable: int  # unfinished, or without their logs
    mismatches: tuple[FindingLine, ...]
    notes: tuple[FindingLine, ...]
    left_out: dict[str, int]  # by a bundle's maker


def summarised(found: Verification, given: Path) -> VerificationSummary:
    listed: dict[bool, list[FindingLine]] = {True: [], False: []}
    for path, each in found.findings():
        where = os.path.relpath(path, found.root)
        line = FindingLine(path=where, kind=each.kind, files=each.files, message=str(each))
        listed[each.fails].append(line)
    if not found.attempts and not listed[True]:
        raise UsageError(f"there is no attempt in {given}; give a run folder or a bundle")
    sound = [own for own in found.attempts.values() if not any(each.fails for each in own)]
    blind = (FindingKind.NO_LOGS, FindingKind.UNFINISHED)
    unverifiable = sum(any(each.kind in blind for each in own) for own in sound)
    return VerificationSummary(
        ok=not listed[True],
        bundle=found.manifest is not None,
        attempts=len(found.attempts),
        verified=len(sound) - unverifiable,
        mismatching=len(found.attempts) - len(sound),
        unverifiable=unverifiable,
        mismatches=tuple(listed[True]),
        notes=tuple(listed[False]),
        left_out=found.manifest.left_out if found.manifest else {},
    )


def lines(summary: VerificationSummary) -> Iterator[str]:
    return (one_line(line, 2000) for line in _lines(summary))


def _lines(summary: VerificationSummary) -> Iterator[str]:
    yield from (f"{each.kind}: {each.path}: {each.message}" for each in summary.mismatches)
    for each in summary.notes:
        if each.kind not in _COUNTED:
            yield f"note: {each.path} {each.message}"
    counts = Counter(each.kind for each in summary.notes)
    yield from (f"{text}: {counts[kind]:,}" for kind, text in _COUNTED.items() if counts[kind])
    for reason, count in summary.left_out.items():
        yield f"Left out of the bundle: {count:,} {reason}"
    parts = [f"{summary.verified:,} verified", f"{summary.mismatching:,} with a mismatch"]
    if summary.unverifiable:
        parts.append(f"{summary.unverifiable:,} that cannot be verified")
    yield f"{summary.attempts:,} attempt{'s' * (summary.attempts != 1)}: {', '.join(parts)}"
    if summary.ok and summary.verified:
        yield f"{_PROVES} {_OF_A_BUNDLE}" if summary.bundle else _PROVES
