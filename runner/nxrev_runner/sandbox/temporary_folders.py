"""Folders that last as long as one command."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nxrev_core.storage.cache import cache_dir
from nxrev_core.storage.folder import lock_folder

_PREFIX = "nxrev-sockets-"
_MAX_PARENT = 50  # a socket's whole path must fit in about 100 bytes


@contextmanager
def socket_folder() -> Iterator[Path]:
    """A private one. This also removes those that killed commands have left."""
    parent = Path(tempfile.gettempdir()).resolve()
    if len(os.fsencode(parent)) > _MAX_PARENT:
        parent = Path("/tmp")
    for other in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError), lock_folder(other) as abandoned:
            if abandoned and any(other.iterdir()):  # an empty one may be about to be locked
                shutil.rmtree(other)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    with lock_folder(folder, wait=True):
        try:
            (folder / "held").touch()  # an empty folder is never taken for abandoned
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def empty_runs_folder() -> Iterator[Path]:
    """For services that log nothing. It is in the cache, since Docker Desktop shares no /tmp."""
    cache_dir().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_dir()) as runs:
        yield Path(runs).resolve()
