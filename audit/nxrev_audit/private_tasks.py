"""Which tasks are private. An attempt from before the mark gives away as much as a later one."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from nxrev_core.records.attempt import Attempt
from nxrev_core.storage.folder import AttemptFolder, find_attempts
from nxrev_core.storage.privacy import mark_earlier_attempts
from nxrev_core.storage.store import DamagedFileError
from nxrev_core.taskspec.task import Task


def names(logs: Iterable[Path], tasks: Iterable[Task]) -> frozenset[str]:
    """By any attempt among `logs` or in their run folders, scored or not, or by a task.toml."""
    folders = (each.path for runs in _run_folders(logs) for each in find_attempts(runs))
    stored = [each.task.family_or_id for _, each in _attempts(folders) if each.task.private]
    declared = [each.origin.family if each.origin else each.id for each in tasks if each.private]
    return frozenset(stored + declared)


def mark_attempts(logs: Iterable[Path], tasks: Sequence[Task]) -> int:
    """Mark those at the private `tasks`, among `logs` or in their run folders. Count new marks."""
    folders = _run_folders(logs) if any(task.private for task in tasks) else ()
    return sum(mark_earlier_attempts(runs, tasks) for runs in folders)


def _run_folders(logs: Iterable[Path]) -> set[Path]:
    """An attempt that was moved out of its run folder stands for itself."""
    found = set()
    for path, attempt in _attempts(Path(os.path.realpath(log)) for log in logs):
        in_place = path.parents[2:] and AttemptFolder.of(path.parents[2], attempt).path == path
        found.add(path.parents[2] if in_place else path)
    return found


def _attempts(paths: Iterable[Path]) -> Iterator[tuple[Path, Attempt]]:
    for path in paths:
        with suppress(DamagedFileError):  # or another harness's log
            yield path, AttemptFolder(path).attempt()
