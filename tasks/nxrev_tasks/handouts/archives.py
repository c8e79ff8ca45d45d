"""Zip and tar archives, read in memory: no path in one ever reaches the disk."""

import bz2
import gzip
import io
import lzma
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple

from pydantic import ValidationError

from nxrev_core.taskspec.task import MAX_FILES, MAX_HANDOUT_BYTES, TaskFile, clashing_name

MAX_ENTRIES = 20_000  # with folders, links and files that are not asked for

_COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    b"BZh": bz2.open,
}
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
)


class ArchiveError(Exception):
    """What is wrong with the archive, as the end of a sentence about it."""


class _Entry(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes] | None]


def read_member(archive: bytes, member: str) -> bytes:
    wanted = PurePosixPath(member)
    found = _read(archive, lambda name: PurePosixPath(name) == wanted)
    if not found:
        raise ArchiveError(f"has no file {member}")
    return found[-1][1]


def unpack(archive: bytes) -> dict[str, bytes]:
    """Every regular file, by its name under task/. Links and devices are left out."""
    files = [(_safe(name), content) for name, content in _read(archive, lambda _: True)]
    if not files:
        raise ArchiveError("holds no files")
    if name := clashing_name([name for name, _ in files]):
        raise ArchiveError(f"has {name} twice")
    return dict(files)


def _safe(name: str) -> str:
    try:
        return TaskFile(name=name).name
    except ValidationError:
        raise ArchiveError(f"has a file with the unsafe name {name}") from None


def _read(archive: bytes, is_wanted: Callable[[str], bool]) -> list[tuple[str, bytes]]:
    found: list[tuple[str, bytes]] = []
    room = MAX_HANDOUT_BYTES
    try:
        for count, entry in enumerate(_zip(archive) if archive[:2] == b"PK" else _tar(archive)):
            if count >= MAX_ENTRIES:
                raise ArchiveError(f"has over {MAX_ENTRIES} entries")
            if entry and is_wanted(entry.name):
                if len(found) == MAX_FILES:
                    raise ArchiveError(f"has over {MAX_FILES} files")
                room -= entry.size
                if room < 0:
                    raise _too_large()
                stream = entry.open()
                assert stream
                with stream:
                    found.append((entry.name, stream.read(entry.size)))
    except _DAMAGE:
        raise ArchiveError("is no zip or tar archive that can be read") from None
    return found


def _zip(archive: bytes) -> Iterator[_Entry | None]:
    with zipfile.ZipFile(io.BytesIO(archive)) as zipped:
        for info in zipped.infolist():
            is_file = not info.is_dir() and not stat.S_ISLNK(info.external_attr >> 16)
            entry = _Entry(info.filename, info.file_size, partial(zipped.open, info))
            yield entry if is_file else None


def _tar(archive: bytes) -> Iterator[_Entry | None]:
    # Expanded beforehand, so that the limit also covers headers and files that are passed over.
    for magic, expand in _COMPRESSIONS.items():
        if archive.startswith(magic):
            archive = expand(io.BytesIO(archive)).read(MAX_HANDOUT_BYTES + 1)
            break
    if len(archive) > MAX_HANDOUT_BYTES:
        raise _too_large()
    with tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as tar:
        for info in tar:
            entry = _Entry(info.name, info.size, partial(tar.extractfile, info))
            yield entry if info.isfile() else None


def _too_large() -> ArchiveError:
    return ArchiveError(f"unpacks to over {MAX_HANDOUT_BYTES >> 20} MiB")
