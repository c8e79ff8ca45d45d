"""A folder of tasks, which is a suite of the user's own."""

from pathlib import Path

from nxrev_core.storage.folder import walk
from nxrev_core.taskspec.task import TASK_FILE


def tasks_below(path: Path) -> list[Path]:
    """The tasks' folders in a folder of tasks. A single task, or anything else, has none."""
    found = []
    for folder, below, names in walk(path):
        below[:] = [name for name in below if not name.startswith(".")]
        if TASK_FILE in names:
            below.clear()
            found.append(Path(folder))
    return [] if found == [path] else found
