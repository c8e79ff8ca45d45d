"""All the checks, over a run folder or an unpacked bundle."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from nxrev_audit.review.decisions import REVIEWS
from nxrev_core.records.attempt import Attempt, Ending, Outcome
from nxrev_core.storage.audits import AUDIT
from nxrev_core.storage.folder import ATTEMPT, CALLS, RESCORES, RESULT, AttemptFolder, find_attempts
from nxrev_core.storage.store import DamagedFileError
from nxrev_core.storage.sweeps import MANIFEST, SWEEPS
from nxrev_report.verification.audits import audit_again, check_audit, check_reviews
from nxrev_report.verification.files import AttemptFiles, read_files
from nxrev_report.verification.findings import Finding, FindingKind, mismatch, missing, note
from nxrev_report.verification.keys import KeyChecker, check_revisions
from nxrev_report.verification.manifest import BundleManifest, check_manifest, read_manifest
from nxrev_report.verification.results import check_result
from nxrev_report.verification.sweeps import check_sweep, sweep_folder


class Verification(NamedTuple):
    root: Path
    manifest: BundleManifest | None  # None for a run folder
    attempts: dict[Path, list[Finding]]  # every attempt, also those with no finding
    others: dict[Path, list[Finding]]  # sweeps, and what a bundle has lost
    copies: set[Path]  # attempts whose only fault is that another folder has them too

    def mismatch_of(self, attempt: Path) -> Finding | None:
        """Why the attempt is in no score. Of exact copies, a reader counts one."""
        return None if attempt in self.copies else _first_mismatch(self.attempts.get(attempt, ()))

    def has(self, attempt: Path, kind: FindingKind) -> bool:
        return any(each.kind is kind for each in self.attempts.get(attempt, ()))

    def was_running(self, attempt: Path) -> bool:
        """It may have ended since, but it was not checked."""
        return attempt not in self.attempts or self.has(attempt, FindingKind.UNFINISHED)

    def findings(self) -> Iterator[tuple[Path, Finding]]:
        for folder, own in (self.attempts | self.others).items():
            yield from ((folder, finding) for finding in own)


def verify(root: Path, tasks: Sequence[Path] = (), *, thorough: bool = True) -> Verification:
    """Without `thorough`, no checker is started and no attempt is audited again."""
    manifest = read_manifest(root)
    verifier = _Verifier(root, tasks, is_bundle=manifest is not None, thorough=thorough)
    found = Verification(root, manifest, {}, defaultdict(list), set())
    listed: dict[Path, list[Finding]] = defaultdict(list)
    for path, finding in check_manifest(root, manifest) if manifest else ():
        listed[path].append(finding)
    for folder in find_attempts(root, also_damaged=True) if os.path.isdir(root) else ():  # noqa: PTH112 (never raises)
        files, own = verifier.check(folder)
        found.attempts[folder.path] = own = listed.pop(folder.path, []) + own
        if files and not found.mismatch_of(folder.path):
            verifier.count(files, found)
    found.others.update(listed)
    stored = {path.parent for runs in verifier.keys for path in runs.glob(f"{SWEEPS}/*/{MANIFEST}")}
    for path in sorted(stored | verifier.scored.keys()):
        if path.parent.is_dir():  # else the attempts were copied without any manifest
            found.others[path] += check_sweep(path, verifier.scored[path])
    return found


def mismatches_among(root: Path, folders: Iterable[AttemptFolder]) -> dict[Path, Finding]:
    """For some attempts of a run folder, each by itself, as quickly as a report checks them."""
    verifier = _Verifier(root.absolute(), (), is_bundle=False, thorough=False)
    found = {each.path: _first_mismatch(verifier.check(each)[1]) for each in folders}
    return {path: finding for path, finding in found.items() if finding}


def _first_mismatch(findings: Iterable[Finding]) -> Finding | None:
    return next((each for each in findings if each.kind is FindingKind.MISMATCH), None)


class _Verifier:
    def __init__(self, root: Path, tasks: Sequence[Path], is_bundle: bool, thorough: bool) -> None:
        self._root, self._tasks, self._is_bundle, self._thorough = root, tasks, is_bundle, thorough
        self.keys: dict[Path, KeyChecker] = {}  # for each run folder
        self._keys_of(root)
        self._by_id: dict[tuple[str, str, str], Path] = {}
        self._by_calls: dict[tuple[datetime, str], Path] = {}
        self.scored: dict[Path, list[Attempt]] = defaultdict(list)  # by their sweep's folder

    def check(self, folder: AttemptFolder) -> tuple[AttemptFiles | None, list[Finding]]:
        try:
            if not folder.finished:
                return None, [_without_result(folder)]
            files, findings = read_files(folder.path)
            if files:
                named = {each.files for each in findings}  # a damaged file is not also missing
                findings += [each for each in self._checks(files) if each.files not in named]
        except OSError as error:
            return None, [mismatch(ATTEMPT, f"cannot be read: {error.strerror}")]
        except (TypeError, ValueError, ArithmeticError):  # such as a time without a zone
            return None, [mismatch(RESULT, "cannot be derived from what its logs hold", CALLS)]
        return files, findings

    def _checks(self, files: AttemptFiles) -> Iterator[Finding]:
        yield from check_result(files)
        yield from check_audit(files)
        # A bundle has no answers, transcripts or reviews, and no folder that it names is opened.
        if not self._is_bundle:
            yield from check_reviews(files)
            yield from check_revisions(files)
            yield from self._keys_of(self._run_folder(files)).check(files)
            if self._thorough:
                yield from audit_again(files)

    def _keys_of(self, runs: Path) -> KeyChecker:
        if runs not in self.keys:
            self.keys[runs] = KeyChecker(runs, self._tasks, thorough=self._thorough)
        return self.keys[runs]

    def _run_folder(self, files: AttemptFiles) -> Path:
        return AttemptFolder(files.path).run_folder(self._root)

    def count(self, files: AttemptFiles, found: Verification) -> None:
        """Name an attempt that was seen before, under its own id or another."""
        attempt, path = files.attempt, files.path
        first = self._by_id.setdefault((attempt.id, attempt.model.id, attempt.task.id), path)
        if first != path:
            found.copies.add(path)
        elif calls := files.result.hashes.get(CALLS) or files.hashes.get(CALLS):
            first = self._by_calls.setdefault((attempt.started_at, calls), path)
        if first != path:
            problem = f"is that of a copy of the attempt in {first.relative_to(self._root)}"
            found.attempts[path].append(mismatch(ATTEMPT, problem))
        elif attempt.sweep and files.latest.outcome is not Outcome.FAULT:
            sweep = sweep_folder(self._run_folder(files), attempt.sweep)
            self.scored[sweep].append(attempt.model_copy(update={"prompt": ""}))


def _without_result(folder: AttemptFolder) -> Finding:
    try:
        has_ended = any(isinstance(line, Ending) for line in folder.agent_log())
    except DamagedFileError:
        has_ended = False
    later = (folder.path / name for name in (RESCORES, AUDIT, REVIEWS))
    if has_ended or any(path.exists() for path in later):
        return missing(RESULT, "is missing, though the attempt has ended")
    return note(FindingKind.UNFINISHED, "is running or unfinished")
