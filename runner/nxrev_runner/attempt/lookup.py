"""Find the attempt that a person names, and the attempts that are running."""

import os
from pathlib import Path

from nxrev_core.errors import UsageError, did_you_mean
from nxrev_core.storage.folder import ATTEMPT, RESULT, AttemptFolder, find_attempts, walk
from nxrev_core.storage.places import expanded
from nxrev_runner.attempt.live_status import LiveStatus, read_status


def find_attempt(name: str, runs: Path) -> AttemptFolder:
    """By its folder, a file in it, a folder above it alone, or its id."""
    path = expanded(name)
    if os.path.isfile(path):  # noqa: PTH113 (Path's own raises on a name that is too long)
        if not (path.parent / ATTEMPT).is_file():
            raise UsageError(f"{name} is not in an attempt's folder; give one that has {ATTEMPT}")
        return AttemptFolder(path.parent)
    found, known = list(find_attempts(path)), []
    if not found:
        known = list(find_attempts(runs))
        found = [folder for folder in known if folder.path.name.casefold() == name.casefold()]
    if not found:
        near = did_you_mean(name, (folder.path.name for folder in known))
        raise UsageError(f"no attempt '{name}'{near}; give its folder, or its id under {runs}/")
    if len(found) > 1:
        latest = max(found, key=lambda folder: folder.path.name)
        raise UsageError(f"{name} has {len(found)} attempts; name one, such as {latest.path}")
    return found[0]


class RunningAttempts:
    """Remembers finished attempts, so that a long history is read only once."""

    def __init__(self, root: Path) -> None:
        if not os.access(root, os.R_OK) or not root.is_dir():
            raise UsageError(
                f"{root} is no folder that can be read; give the one that --runs names"
            )
        self._root = root
        self._finished: set[str] = set()

    def now(self) -> list[LiveStatus]:
        found = []
        for directory, below, files in walk(self._root):
            if ATTEMPT not in files:
                below[:] = [name for name in below if f"{directory}/{name}" not in self._finished]
            elif RESULT in files:
                self._finished.add(directory)
            elif status := read_status(Path(directory)):
                found.append(status)
        return sorted(found, key=lambda status: (status.started_at, status.id))
