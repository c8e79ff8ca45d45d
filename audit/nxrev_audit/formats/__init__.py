"""Find logs, tell their format, and flatten each into a trace."""

import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from nxrev_audit.formats import atif, attempt, dcipher, enigma, harbor, nyu
from nxrev_audit.formats.attempt import AnswerKeys
from nxrev_audit.trace import Trace
from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Json
from nxrev_core.storage.folder import ATTEMPT, CALLS, RESULT, AttemptFolder, walk

MAX_LOG_BYTES = 256 * 2**20

_READERS: tuple[tuple[str, set[str], Callable[[Path, Json], Trace]], ...] = (
    ("EnIGMA", enigma.KEYS, enigma.read),
    ("NYU baseline", nyu.KEYS, nyu.read),
    ("D-CIPHER", dcipher.KEYS, dcipher.read),
    ("D-CIPHER", dcipher.SINGLE_AGENT_KEYS, dcipher.read),
    ("ATIF", atif.KEYS, atif.read),
)
_SUFFIXES = (".json", ".traj")
_NO_LOGS = {"summary.json", "sweep.json"}


def find_logs(paths: Iterable[Path]) -> Iterator[Path]:
    """Each log once, in the order of its path. An attempt of ours is its folder."""
    seen: set[str] = set()
    for path in paths:
        for found in _below(path):
            if (real := os.path.realpath(found)) not in seen:
                seen.add(real)
                yield found


def load(path: Path, keys: AnswerKeys | None = None) -> Trace:
    if _is_attempt(path):
        return attempt.read(AttemptFolder(path), keys or AnswerKeys())
    log = _parse(path)
    for name, marks, read in _READERS:
        if isinstance(log, dict) and marks <= log.keys():
            try:
                return read(path, log)
            except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
                raise UsageError(f"{path} is a damaged {name} log; restore it") from None
    names = ", ".join(dict.fromkeys(name for name, _, _ in _READERS))
    raise UsageError(f"{path} is in no known format; give an attempt's folder, or a log of {names}")


def _is_attempt(path: Path) -> bool:
    """Also one that lost its attempt.json. Other harnesses have a result.json too."""
    return os.path.lexists(path / ATTEMPT) or all(
        os.path.lexists(path / name) for name in (RESULT, CALLS)
    )


def _below(path: Path) -> Iterator[Path]:
    if not os.path.isdir(path):  # noqa: PTH112 (pathlib raises where it may not look)
        yield path.parent if os.path.lexists(path) and _is_attempt(path.parent) else path
        return
    unreadable: list[OSError] = []
    for name, subfolders, files in walk(path, unreadable.append):
        folder = Path(name)
        if _is_attempt(folder):
            subfolders.clear()
            yield folder
        elif harbor.is_trial(folder):
            subfolders.clear()
            yield folder / harbor.TRAJECTORY
        else:
            if not set(files).isdisjoint(harbor.RECORDS) and harbor.holds_trials(folder):
                files = [each for each in files if each not in harbor.RECORDS]
            subfolders[:] = sorted(each for each in subfolders if not each.startswith("."))
            yield from (folder / each for each in sorted(files) if _may_be_log(each.lower()))
    yield from (Path(error.filename) for error in unreadable)


def _may_be_log(name: str) -> bool:
    return name.endswith(_SUFFIXES) and not name.startswith(".") and name not in _NO_LOGS


def _parse(path: Path) -> Any:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UsageError(f"{path} is no readable file; check the path and its permissions")
        if status.st_size > MAX_LOG_BYTES:
            raise UsageError(f"{path} is too large; the limit is {MAX_LOG_BYTES >> 20} MiB")
        return json.loads(path.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; check the path") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{path} is not JSON, or is cut short; restore it from a copy") from None
