"""What `nxrev verify --json` prints."""

import os
from collections.abc import Callable
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Frozen, Stored
from nxrev_report.verification.findings import FindingKind
from nxrev_report.verification.verifier import Verification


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


def summarised(found: Verification, given: Path, hide: Callable[[str], str]) -> VerificationSummary:
    listed: dict[bool, list[FindingLine]] = {True: [], False: []}
    for path, each in found.findings():
        where = hide(os.path.relpath(path, found.root))
        line = FindingLine(path=where, kind=each.kind, files=each.files, message=hide(str(each)))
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
