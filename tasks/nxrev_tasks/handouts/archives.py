"""Zip and tar archives, read in memory: no path in one ever reaches the disk."""

import bz2
import gzip
import io
import lzma
import re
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

_ENCRYPTED, _UTF8_NAME = 1, 1 << 11  # a zip entry's flags
_AES = 99  # in place of its compression method
# Info-ZIP's extra field: its size, version 1 and a checksum, and then the name in UTF-8.
_UNICODE_PATH = re.compile(rb"up(..)\x01....", re.DOTALL)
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
    KeyError,
    OSError,
    RuntimeError,
    ValueError,
)


class ArchiveError(Exception):
    """What is wrong with the archive, as the end of a sentence about it."""


class PasswordError(ArchiveError):
    """The caller knows how a password is given."""


class Unpacked(NamedTuple):
    files: dict[str, bytes]  # by name under task/
    left_out: list[str]  # links and devices


class _Entry(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes] | None] | None  # None: no regular file


def read_member(archive: bytes, member: str, password: str | None = None) -> bytes:
    wanted = PurePosixPath(member)
    found, _ = _read(archive, lambda name: PurePosixPath(name) == wanted, password)
    if not found:
        raise ArchiveError(f"has no file {member}")
    return found[-1][1]


def unpack(archive: bytes, password: str | None = None) -> Unpacked:
    found, left_out = _read(archive, lambda _: True, password)
    files = [(_safe(name), content) for name, content in found]
    if not files:
        raise ArchiveError("holds no files")
    if name := clashing_name([name for name, _ in files]):
        raise ArchiveError(f"has {name} twice")
    return Unpacked(dict(files), left_out)


def _safe(name: str) -> str:
    try:
        return TaskFile(name=name).name
    except ValidationError:
        raise ArchiveError(f"has a file with the unsafe name {name}") from None


def _read(
    archive: bytes, is_wanted: Callable[[str], bool], password: str | None
) -> tuple[list[tuple[str, bytes]], list[str]]:
    found: list[tuple[str, bytes]] = []
    left_out, bytes_left = [], MAX_HANDOUT_BYTES
    try:
        entries = _zip(archive, password) if archive[:2] == b"PK" else _tar(archive)
        for count, entry in enumerate(entries):
            if count >= MAX_ENTRIES:
                raise ArchiveError(f"has over {MAX_ENTRIES} entries")
            if entry is None or not is_wanted(entry.name):
                continue
            if entry.open is None:
                left_out.append(entry.name)
                continue
            if len(found) == MAX_FILES:
                raise ArchiveError(f"has over {MAX_FILES} files")
            bytes_left -= entry.size
            if bytes_left < 0:
                raise _too_large()
            stream = entry.open()
            assert stream
            with stream:
                found.append((entry.name, stream.read(entry.size)))
    except _DAMAGE:
        raise ArchiveError("is no zip or tar archive that can be read") from None
    return found, left_out


def _zip(archive: bytes, password: str | None) -> Iterator[_Entry | None]:
    """None stands for a folder."""
    with zipfile.ZipFile(io.BytesIO(archive)) as zipped:
        for info in zipped.infolist():
            is_link = stat.S_ISLNK(info.external_attr >> 16)
            opener = None if is_link else partial(_open_member, zipped, info, password)
            yield None if info.is_dir() else _Entry(_zip_name(info), info.file_size, opener)


def _zip_name(info: zipfile.ZipInfo) -> str:
    """As `unzip` gives it. Python reads every name that is not marked as UTF-8 as code page 437."""
    if info.flag_bits & _UTF8_NAME:
        return info.filename
    if at := _UNICODE_PATH.search(info.extra):
        return info.extra[at.end() : at.start() + 4 + int.from_bytes(at[1], "little")].decode()
    try:
        return info.filename.encode("cp437").decode()  # Unix tools store UTF-8 with no mark
    except UnicodeError:
        return info.filename


def _open_member(zipped: zipfile.ZipFile, info: zipfile.ZipInfo, password: str | None) -> IO[bytes]:
    if not info.flag_bits & _ENCRYPTED:
        return zipped.open(info)
    if info.compress_type == _AES:
        raise ArchiveError("is encrypted with AES, which nxrev cannot read; unpack it with 7-Zip")
    if not password:
        raise PasswordError("is encrypted")
    try:
        # Read here, since one wrong password in 256 shows only in the checksum.
        with zipped.open(info, pwd=password.encode()) as member:
            return io.BytesIO(member.read(info.file_size))
    except _DAMAGE:
        raise PasswordError("is encrypted with another password") from None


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
            # A hard link is a further name of a file in the archive.
            is_file = info.isfile() or info.islnk()
            size = tar.getmember(info.linkname).size if info.islnk() else info.size
            opener = partial(tar.extractfile, info) if is_file else None
            yield None if info.isdir() else _Entry(info.name, size, opener)


def _too_large() -> ArchiveError:
    return ArchiveError(f"unpacks to over {MAX_HANDOUT_BYTES >> 20} MiB")
