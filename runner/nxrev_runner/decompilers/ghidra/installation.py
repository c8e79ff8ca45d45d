"""Ghidra's folder: the user's own, or the pinned release in the cache."""

import hashlib
import io
import os
import platform
import re
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from nxrev_core.errors import UsageError
from nxrev_core.storage.cache import cache_dir
from nxrev_core.storage.folder import lock_folder
from nxrev_core.storage.places import chosen_by
from nxrev_tasks.handouts import download

VARIABLE = "GHIDRA_INSTALL_DIR"


class Release(NamedTuple):
    version: str
    java: int  # the oldest that runs it
    url: str
    sha256: str


PINNED = Release(
    "12.2",
    25,
    "https://github.com/NationalSecurityAgency/ghidra/releases/download/"
    "Ghidra_12.2_build/ghidra_12.2_PUBLIC_20261016.zip",
    "2c2cd776db3c1f6a097ba418922378ac3649cadd5e844a6f5f088ae628a7be67",
)
_OLDEST = 12  # that pyghidra drives
_MAX_DOWNLOAD = 1 << 30
_PLATFORMS = {"x86_64": "linux_x86_64", "aarch64": "linux_arm_64"}
_RELEASED_FOR = "x86_64"


def find() -> Path | None:
    """None if it has to be downloaded. Raises `UsageError` if that would not help."""
    if sys.platform != "linux":
        raise UsageError("the full Ghidra needs a Linux host, also on Docker; run nxrev on one")
    if chosen := chosen_by(VARIABLE):
        return _checked(Path(os.path.realpath(chosen)))
    if platform.machine() != _RELEASED_FOR:
        raise UsageError(
            f"Ghidra's release has no decompiler for {platform.machine()}; "
            f"build its native components, and set {VARIABLE}"
        )
    return _cached().resolve() if _cached().is_dir() else None


def java_needed() -> int:
    home = find()
    return _major(home, "java.min") if home else PINNED.java


def ensure(say: Callable[[str], None]) -> Path:
    if home := find():
        return home
    try:
        _cached().parent.mkdir(parents=True, exist_ok=True)
        with lock_folder(_cached().parent, wait=True):
            if not _cached().is_dir():  # else another command was quicker
                _unpack(_download(say), _cached())
    except OSError as error:
        raise UsageError(
            f"cannot put Ghidra into {cache_dir()}: {error.strerror or error}; "
            "make room, or set NXREV_CACHE to another folder"
        ) from None
    return _cached().resolve()


def _cached() -> Path:
    return cache_dir() / "ghidra" / f"{PINNED.version}-{PINNED.sha256[:12]}"


def _checked(home: Path) -> Path:
    fix = f"set it to an unpacked release, or unset it to download {PINNED.version}"
    if not (version := _major(home, "version")) or not (home / "support").is_dir():
        raise UsageError(f"{VARIABLE} is {home}, which is no installation of Ghidra; {fix}")
    if version < _OLDEST:
        raise UsageError(f"{VARIABLE} has Ghidra {version}, and {_OLDEST} is the oldest; {fix}")
    program = f"os/{_PLATFORMS.get(platform.machine())}/decompile"
    module = home / "Ghidra/Features/Decompiler"
    if not any(os.access(folder / program, os.X_OK) for folder in (module, module / "build")):
        raise UsageError(
            f"{module / program} is missing or cannot be run; "
            "unpack Ghidra again with unzip, or build its native components"
        )
    return home


def _major(home: Path, key: str) -> int:
    """The whole number that a property starts with, or 0."""
    try:
        properties = (home / "Ghidra/application.properties").read_text(errors="replace")
    except OSError:
        return 0
    stated = re.search(rf"(?m)^application\.{key}=(\d+)", properties)
    return int(stated[1]) if stated else 0


def _download(say: Callable[[str], None]) -> bytes:
    fix = f"try again, or unpack Ghidra yourself and set {VARIABLE}"
    try:
        archive = download.get(PINNED.url, say, _MAX_DOWNLOAD)
    except download.TransferError as error:
        raise UsageError(f"cannot download Ghidra {PINNED.version}: {error}; {fix}") from None
    if (found := hashlib.sha256(archive).hexdigest()) != PINNED.sha256:
        raise UsageError(f"Ghidra's download has the SHA-256 {found}, not {PINNED.sha256}; {fix}")
    return archive


def _unpack(archive: bytes, home: Path) -> None:
    """The folder appears whole or not at all."""
    with (
        tempfile.TemporaryDirectory(dir=home.parent) as scratch,
        zipfile.ZipFile(io.BytesIO(archive)) as zipped,
    ):
        for member in zipped.infolist():
            path = Path(zipped.extract(member, scratch))
            if not member.is_dir():
                path.chmod(0o755 if member.external_attr >> 16 & 0o111 else 0o644)
                # Ghidra compiles a processor's specification again if its source looks newer.
                os.utime(path, (time.mktime((*member.date_time, 0, 0, -1)),) * 2)
        (top,) = Path(scratch).iterdir()
        for folder, _, _ in os.walk(top):  # a container's user is not ours
            Path(folder).chmod(0o755)
        top.rename(home)
