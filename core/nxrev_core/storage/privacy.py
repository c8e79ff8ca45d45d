"""An attempt from before its task was marked private gives away as much as a later one."""

from collections.abc import Iterable
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.storage.folder import find_attempts
from nxrev_core.storage.store import DamagedFileError
from nxrev_core.taskspec.task import Task


def mark_earlier_attempts(runs: Path, tasks: Iterable[Task]) -> int:
    """Mark the attempts at those of `tasks` that are private, and return how many were not yet.

    They go by the id alone, since another version of the task has much the same solution.
    """
    private, marked = {task.id for task in tasks if task.private}, 0
    for folder in find_attempts(runs) if private else ():
        try:
            stored = folder.attempt().task
            if stored.id in private:
                folder.mark_private()
                marked += not stored.private
        except DamagedFileError:
            continue  # nothing shows or exports an attempt that cannot be read
        except OSError as error:
            problem = f"cannot mark {folder.path} as private: {error.strerror}"
            raise UsageError(f"{problem}; run this as its owner") from None
    return marked
