"""Close the records of attempts whose runner died."""

from collections.abc import Iterator
from pathlib import Path

from nxrev_core.records.attempt import Result
from nxrev_core.storage.folder import ATTEMPT, AttemptFolder
from nxrev_core.storage.store import DamagedFileError
from nxrev_runner.attempt.live_status import StatusFile


def close_orphans(runs: Path) -> Iterator[Result]:
    """Costs one `stat` for each finished attempt. Damaged and read-only folders are left alone."""
    for path in runs.glob("*/*/*"):
        folder = AttemptFolder(path)
        try:
            # A runner takes the lock before it writes this file, so a new folder is safe from us.
            if folder.finished or not (path / ATTEMPT).exists():
                continue
            with folder.lock() as free:
                result = folder.close() if free and not folder.finished else None
        except (DamagedFileError, OSError):
            continue
        if result:
            StatusFile(path).remove()
            yield result
