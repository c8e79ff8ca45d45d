"""The cache of handouts, and the two ways into it: a download, or a search on the user's disk.

A file is kept under its hash and written atomically, so commands need no lock between them.
Where only a commit pins a file, a note under its url holds the hash that it arrived with.
"""

import hashlib
import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from nxrev_core.errors import UsageError
from nxrev_core.storage import store
from nxrev_core.storage.cache import cache_dir
from nxrev_core.taskspec.task import MAX_HANDOUT_BYTES, TaskFile
from nxrev_core.text import one_line
from nxrev_tasks.handouts import archives
from nxrev_tasks.handouts.download import TransferError, get

_BY_NAME = "found by name"
# What arrives in place of a file.
_STAND_INS = {
    "is empty": rb"\s*\Z",
    "is a web page, such as a login or a preview": rb"\s*(<!doctype html|<html)",
    "is a Git LFS pointer, and not the file itself": rb"\s*version https://git-lfs",
}


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def expected_hash(file: TaskFile) -> str | None:
    """The pinned hash, or else the one that the download had when it entered the cache."""
    return file.sha256 or _note(file)[:64] or None


def cached_path(file: TaskFile) -> Path:
    return cache_dir() / "handouts" / (expected_hash(file) or "absent") / _base_name(file.name)


def is_cached(file: TaskFile) -> bool:
    try:
        return sha256_of(cached_path(file)) == expected_hash(file)
    except OSError:
        return False


def is_settled(file: TaskFile) -> bool:
    """Cached, and not merely on the strength of its name, which a later search may correct."""
    return is_cached(file) and (bool(file.sha256) or _BY_NAME not in _note(file))


def keep(name: str, content: bytes) -> Path:
    file = TaskFile(name=name, sha256=digest_of(content))
    if not is_cached(file):
        _write(cached_path(file), content)
    return cached_path(file)


def download(files: Sequence[TaskFile], say: Callable[[str], None]) -> None:
    for url in dict.fromkeys(file.url for file in files if file.url):
        content = get(url, say)
        digest = digest_of(content)
        for file in (file for file in files if file.url == url):
            if not file.sha256:
                if problem := _implausible(content, file):
                    raise TransferError(f"what the server sent for {file.name} {problem}")
                _keep_unhashed(content, file, "downloaded")
            elif digest == (file.archive_sha256 or file.sha256):
                _keep_from(content, digest, file)
            else:
                problem = _stand_in(content) or "has another hash"
                raise TransferError(f"what the server sent for {file.name} {problem}")


def search(folder: Path, files: Sequence[TaskFile], say: Callable[[str], None]) -> None:
    """Keep each of `files` that lies below `folder`, loose or in its archive.

    A file with a hash may have any name. One without must have the name that its url ends in.
    """
    missing = [file for file in files if file.sha256]
    namesakes: dict[TaskFile, list[Path]] = {file: [] for file in files if not file.sha256}
    for path, size in _regular_files(folder):
        if not missing and not namesakes:
            break
        if size > MAX_HANDOUT_BYTES:
            continue
        for file, paths in namesakes.items():
            if _folded(path.name) == _folded(published_name(file)):
                paths.append(path)
        if any(_may_have_size(file, size) for file in missing) and (content := _read(path)):
            digest = digest_of(content)
            for file in [file for file in missing if digest in (file.sha256, file.archive_sha256)]:
                _keep_from(content, digest, file)
                missing.remove(file)
    for file, paths in namesakes.items():
        _take_namesake(file, paths, say)


def with_password_hint(error: archives.ArchiveError) -> str:
    hint = ' (its entry in task.toml takes password = "...")'
    return f"{error}{hint if isinstance(error, archives.PasswordError) else ''}"


def published_name(file: TaskFile) -> str:
    return _base_name(unquote(urlsplit(file.url or file.name).path))


def _take_namesake(file: TaskFile, paths: list[Path], say: Callable[[str], None]) -> None:
    versions: dict[bytes, Path] = {}
    for path in sorted(paths):
        content = _read(path)
        if problem := _implausible(content, file):
            say(one_line(f"passing over {path}, which {problem}", 1000))
        else:
            versions.setdefault(content, path)
    if len(versions) > 1:
        first, second, *_ = versions.values()
        say(one_line(f"{first} and {second} differ; give --from the right one", 1000))
    elif versions:
        [(content, path)] = versions.items()
        _keep_unhashed(content, file, _BY_NAME)
        say(one_line(f"took {path} by its name alone, since no hash of it is known", 1000))


def _stand_in(content: bytes) -> str | None:
    found = (what for what, start in _STAND_INS.items() if re.match(start, content, re.IGNORECASE))
    return next(found, None)


def _implausible(content: bytes, file: TaskFile) -> str | None:
    """All that can be checked without a hash."""
    if problem := _stand_in(content):
        return problem
    if file.unpack:
        try:
            archives.unpack(content, file.password)
        except archives.ArchiveError as error:
            return with_password_hint(error)
    return None


def _note_path(file: TaskFile) -> Path:
    assert file.url
    return cache_dir() / "handouts" / "seen" / digest_of(file.url.encode())


def _note(file: TaskFile) -> str:
    note = _read(_note_path(file)).decode(errors="replace") if file.url else ""
    return note if re.match("[0-9a-f]{64}", note) else ""


def _keep_unhashed(content: bytes, file: TaskFile, how: str) -> None:
    keep(file.name, content)
    _write(_note_path(file), f"{digest_of(content)} {how}\n".encode())


def _keep_from(content: bytes, digest: str, file: TaskFile) -> None:
    """`content` is the file or its archive, as `digest` shows."""
    if digest != file.sha256:
        assert file.member
        fix = "correct its entry in task.toml"
        try:
            content = archives.read_member(content, file.member, file.password)
        except archives.ArchiveError as error:
            raise UsageError(
                one_line(f"the archive of {file.name} {with_password_hint(error)}; {fix}")
            ) from None
        if digest_of(content) != file.sha256:
            raise UsageError(one_line(f"{file.member} has another hash in its archive; {fix}"))
    keep(file.name, content)


def _may_have_size(file: TaskFile, size: int) -> bool:
    return file.size in (None, size) or (bool(file.member) and file.archive_size in (None, size))


def _regular_files(root: Path) -> Iterator[tuple[Path, int]]:
    below = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
    for path in below if root.is_dir() else [root]:
        with suppress(OSError):
            if path.is_file():
                yield path, path.stat().st_size


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        store.write_atomically(path, content)
    except OSError as error:
        problem = f"cannot write {path}: {error.strerror}"
        raise UsageError(one_line(f"{problem}; set NXREV_CACHE to another folder", 1000)) from None


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _base_name(name: str) -> str:
    return PurePosixPath(name).name


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
