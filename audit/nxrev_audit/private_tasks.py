"""Which tasks are private. An attempt from before the mark gives away as much as a later one."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from nxrev_core.records.attempt import Attempt
from nxrev_core.storage.folder import ATTEMPT, AttemptFolder
from nxrev_core.storage.store import DamagedFileError
from nxrev_core.taskspec.task import load_task
from nxrev_tasks.folders import tasks_below


def names(logs: Iterable[Path], task_folders: Iterable[Path]) -> frozenset[str]:
    """By any attempt among `logs` or in their run folders, scored or not, or by a task.toml."""
    tasks = (each.task for each in _nearby_attempts(logs).values())
    return _declared(task_folders).union(task.family_or_id for task in tasks if task.private)


def mark_attempts(
    logs: Iterable[Path], task_folders: Iterable[Path], say: Callable[[str], None]
) -> None:
    """Mark the attempts, among `logs` or in their run folders, of the tasks that are private."""
    if not (private := _declared(task_folders)):
        return
    marked = 0
    for path, attempt in _nearby_attempts(logs).items():
        if attempt.task.family_or_id in private:
            try:
                AttemptFolder(path).mark_private()
                marked += not attempt.task.private
            except OSError as error:
                say(f"nxrev: cannot mark {path} as private: {error.strerror}; make it writable")
    if marked:
        say(f"earlier attempts that are now marked as private: {marked:,}")


def _declared(task_folders: Iterable[Path]) -> frozenset[str]:
    folders = (each for given in task_folders for each in tasks_below(given) or [given])
    tasks = (load_task(folder, needs_files=False) for folder in folders)
    return frozenset(
        each.origin.family if each.origin else each.id for each in tasks if each.private
    )


def _nearby_attempts(logs: Iterable[Path]) -> dict[Path, Attempt]:
    given = dict(_attempts(Path(os.path.realpath(log)) for log in logs))
    run_folders = {
        path.parents[2]
        for path, attempt in given.items()
        if path.parents[2:] and AttemptFolder.of(path.parents[2], attempt).path == path
    }
    beside = {file.parent for runs in run_folders for file in runs.glob(f"*/*/*/{ATTEMPT}")}
    return given | dict(_attempts(beside - given.keys()))


def _attempts(paths: Iterable[Path]) -> Iterator[tuple[Path, Attempt]]:
    for path in paths:
        with suppress(DamagedFileError):  # or another harness's log
            yield path, AttemptFolder(path).attempt()
