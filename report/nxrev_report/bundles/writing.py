"""From the loaded attempts to a bundle."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Attempt, Ending
from nxrev_core.storage import store
from nxrev_core.storage.audits import AUDIT
from nxrev_core.storage.folder import (
    AGENT,
    ATTEMPT,
    CALLS,
    PARTS,
    RESCORES,
    RESULT,
    SUBMISSIONS,
    AttemptFolder,
    path_part,
)
from nxrev_core.storage.sweeps import MANIFEST
from nxrev_report.attempts.disclosure import without_addresses
from nxrev_report.attempts.loading import LoadedRuns
from nxrev_report.attempts.row import AttemptRow
from nxrev_report.bundles import archive
from nxrev_report.bundles.redaction import Redactor, redacted_audit, redacted_ending, redacted_part
from nxrev_report.verification.manifest import BUNDLE, BundleManifest, hashes_below
from nxrev_report.verification.sweeps import sweep_folder
from nxrev_report.verification.verifier import verify
from nxrev_tasks.keys.matching import TodaysKeys

PRIVATE = "on private tasks, so the rates are over the other tasks alone"


class BundleSummary(NamedTuple):
    attempts: int
    left_out: dict[str, int]


def write(loaded: LoadedRuns, out: Path) -> BundleSummary:
    """`loaded` has its seeds and addresses as they are stored."""
    private = _withheld_tasks(loaded)
    rows = [row for row in loaded.rows if row.attempt.task.id not in private]
    if not rows:
        raise UsageError(f"every attempt in {loaded.folder} is private; a bundle holds none")
    left_out = Counter({each.reason: each.count for each in loaded.exclusions})
    left_out += Counter({PRIVATE: len(loaded.rows) - len(rows)})
    names = {row.attempt.sweep for row in rows}
    sweeps = [sweep for sweep in loaded.sweeps if sweep.name in names]
    attempts = without_addresses([row.attempt for row in rows])
    redactor = Redactor(attempts, sweeps)
    with tempfile.TemporaryDirectory(prefix="nxrev-bundle-") as name:
        root = Path(name)
        for row, attempt in zip(rows, attempts, strict=True):
            _write_attempt(root, row, redactor.attempt(attempt, private), redactor)
        for sweep in (redactor.sweep(each, private) for each in sweeps):
            _write(sweep_folder(root, sweep.name) / MANIFEST, [sweep])
        manifest = BundleManifest(
            nxrev=version("nxrev"),
            made_at=datetime.now(UTC),
            left_out=left_out,
            seed_hashes={redactor.name(s.name): s.seed_hash for s in sweeps if s.seed_hash},
            files=hashes_below(root),
        )
        (root / BUNDLE).write_bytes(store.encode(manifest, indent=2, checksum=True))
        _require_same_scores(root)
        archive.pack(root, out)
    return BundleSummary(len(rows), dict(left_out))


def _withheld_tasks(loaded: LoadedRuns) -> set[str]:
    """Also those that are marked only in their task.toml, or of which nothing is known."""
    own = {task: path for sweep in loaded.sweeps for task, path in sweep.folders.items()}
    readable = TodaysKeys((), sorted({*map(Path, own.values())})).own_tasks
    known = {(task.id, task.private) for task in readable}
    known |= {(row.attempt.task.id, row.attempt.task.private) for row in loaded.rows}
    return {task for task, private in known if private} | (own.keys() - dict(known).keys())


def _write_attempt(root: Path, row: AttemptRow, attempt: Attempt, redactor: Redactor) -> None:
    source = row.folder
    path = AttemptFolder.of(root, attempt).path.with_name(path_part(attempt.id))
    while path.exists():  # two long names may be cut to one
        path = path.with_name(f"{path.name}_")
    endings = [line for line in source.agent_log() if isinstance(line, Ending)]
    files: dict[str, Sequence[BaseModel]] = {
        ATTEMPT: [attempt],
        CALLS: [redactor.call(call, row.attempt.model) for call in source.calls()],
        SUBMISSIONS: list(map(redactor.submission, source.submissions())),
        PARTS: list(map(redacted_part, source.parts())),
        AGENT: list(map(redacted_ending, endings)),
        RESCORES: list(map(redactor.rescore, row.rescores)),
        AUDIT: [redacted_audit(row.audit, attempt)] if row.audit else [],
    }
    for name, records in files.items():
        if records or (name == AGENT and (source.path / name).exists()):
            _write(path / name, records)
    hashes = {"hashes": AttemptFolder(path).hashes()}
    _write(path / RESULT, [redactor.result(row.original).model_copy(update=hashes)])


def _write(path: Path, records: Iterable[BaseModel]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    indent = 2 if path.suffix == ".json" else None
    path.write_bytes(b"".join(store.encode(each, indent) for each in records))


def _require_same_scores(root: Path) -> None:
    """A reader must not have to leave out an attempt that counts here."""
    found = verify(root)
    for path in found.attempts:
        if finding := found.mismatch_of(path):
            raise UsageError(
                f"attempt {path.name} does not verify without its secrets ({finding}); "
                "move it out of the run folder"
            )
