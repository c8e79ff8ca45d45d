"""Where the attempts' views go: into the page, or into script files beside it."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Json
from nxrev_report.attempts.row import AttemptRow
from nxrev_report.html.attempt_view import attempt_view

MOST_EMBEDDED = 200
MOST_EMBEDDED_BYTES = 4_000_000

# A script, because a page on file:// may load one and may not fetch.
_OPENING = b"/* nxrev transcript */ openAttempt.receive("
_FILE_NAME = re.compile(r"[0-9a-f]{16}\.js")


def folder_of(out: Path) -> Path:
    return out.with_name(f"{out.stem}-transcripts")


def bundle(rows: Sequence[AttemptRow], out: Path, show_flags: bool) -> Json:
    """What the page at `out` embeds: the views by attempt id, or the names of their files."""
    remove_files(out)
    views = (attempt_view(row, show_flags) for row in rows)
    held: list[Json] = []
    size = 0
    for view in views:
        held.append(view)
        size += len(json.dumps(view))
        if len(rows) > MOST_EMBEDDED or size > MOST_EMBEDDED_BYTES:
            folder = folder_of(out)
            return {"folder": folder.name, "files": _write(chain(held, views), folder)}
    return {"views": {view["id"]: view for view in held}}


def remove_files(out: Path) -> None:
    """Take away what an earlier report left beside `out`, since it may show more than this one."""
    folder = folder_of(out)
    if not folder.is_dir():
        return
    try:
        ours = list(filter(_is_ours, folder.iterdir()))
        for path in ours:
            path.unlink()
    except OSError as error:
        raise UsageError(
            f"cannot remove the old transcripts in {folder}: {error.strerror}; "
            "remove them or choose another --out"
        ) from None
    if ours:
        with suppress(OSError):  # it holds someone else's files too
            folder.rmdir()


def _is_ours(path: Path) -> bool:
    if not _FILE_NAME.fullmatch(path.name) or path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_OPENING)) == _OPENING


def _write(views: Iterable[Json], folder: Path) -> dict[str, str]:
    names: dict[str, str] = {}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for view in views:
            data = json.dumps(view, separators=(",", ":")).encode()
            # Named by content: a browser's cache can never show an older, unmasked version.
            name = hashlib.sha256(data).hexdigest()[:16]
            if names.get(view["id"]) != name:
                _create(folder / f"{name}.js", _OPENING + data + b");\n")
            names[view["id"]] = name
    except OSError as error:
        raise UsageError(
            f"cannot write transcripts to {error.filename or folder}: {error.strerror}; "
            "choose another --out, or pass --no-transcripts"
        ) from None
    return names


def _create(path: Path, data: bytes) -> None:
    file = path.open("xb")
    try:
        with file:
            file.write(data)
    except BaseException:  # a file without its opening could not be told from a stranger's
        path.unlink()
        raise
