"""Which tasks are private. An attempt from before the mark gives away as much as a later one."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from nxrev_core.records.attempt import Attempt
from nxrev_core.storage.folder import ATTEMPT, AttemptFolder
from nxrev_core.storage.store import DamagedFileError
from nxrev_core.taskspec.task import load_task


def private_tasks(logs: Iterable[Path], task_folders: Iterable[Path]) -> frozenset[str]:
    """By any attempt among `logs` or in their run folders, scored or not, or by a task.toml."""
    given = dict(_attempts(Path(os.path.realpath(log)) for log in logs))
    run_folders = {
        path.parents[2]
        for path, attempt in given.items()
        if path.parents[2:] and AttemptFolder.of(path.parents[2], attempt).path == path
    }
    beside = {file.parent for runs in run_folders for file in runs.glob(f"*/*/*/{ATTEMPT}")}
    attempts = given | dict(_attempts(beside - given.keys()))
    tasks = (load_task(folder, needs_files=False) for folder in task_folders)
    return frozenset(
        [each.task.family_or_id for each in attempts.values() if each.task.private]
        + [task.origin.family if task.origin else task.id for task in tasks if task.private]
    )


def _attempts(paths: Iterable[Path]) -> Iterator[tuple[Path, Attempt]]:
    for path in paths:
        with suppress(DamagedFileError):  # or another harness's log
            yield path, AttemptFolder(path).attempt()
