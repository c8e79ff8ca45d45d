"""`status.json`: how a running attempt is going, for `nxrev watch`. It is removed at the end.

The runner locks each version before it puts it in place, so the kernel tells whether the writer
lives. Readers try that lock alone: taking the folder's lock would hide that a runner has died.
"""

import fcntl
import os
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path

from nxrev_core.records.attempt import Floors, Stored
from nxrev_core.records.control import ProxyStatus
from nxrev_core.storage import store

STATUS = "status.json"
_PARTIAL = f".{STATUS}.partial"


class LiveStatus(Stored):
    id: str
    model: str
    scripted: bool
    task: str
    started_at: datetime
    written_at: datetime
    proxy: ProxyStatus
    floors: Floors | None = None


class StatusFile:
    """It raises nothing: a view that cannot be written is no reason to lose an attempt."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held = ExitStack()

    def replace(self, status: LiveStatus) -> None:
        partial = self._folder / _PARTIAL
        with suppress(OSError), ExitStack() as opened:
            file = opened.enter_context(partial.open("wb"))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            file.write(store.encode(status))
            file.flush()
            partial.replace(self._folder / STATUS)
            self._held.close()
            self._held = opened.pop_all()

    def remove(self) -> None:
        for name in (STATUS, _PARTIAL):
            with suppress(OSError):
                (self._folder / name).unlink()
        with suppress(OSError):
            self._held.close()


def read_status(folder: Path) -> LiveStatus | None:
    """None unless a living runner has the attempt."""
    path = folder / STATUS
    with suppress(OSError, ValueError):
        while True:
            with path.open("rb") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return store.decode(file.read(), LiveStatus)
                if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    break  # else it was replaced just now
    return None
