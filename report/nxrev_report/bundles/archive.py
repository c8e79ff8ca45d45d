"""The zip around a bundle. One that is read may come from anybody."""

import io
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Result
from nxrev_core.storage import store
from nxrev_core.storage.folder import RESULT
from nxrev_core.storage.sweeps import read_sweeps
from nxrev_core.text import one_line
from nxrev_report.verification.manifest import BUNDLE

MAX_ZIP_BYTES = 256 << 20
MAX_UNPACKED_BYTES = 1 << 30
MAX_MEMBER_BYTES = 32 << 20
MAX_MEMBERS = 200_000
# A report lists each cell that a sweep planned, and each call on a tower.
MAX_CELLS, MAX_CALLS = 1_000_000, 10_000

_DEEPEST = 6
_MEMBER_MARK = b"PK\x01\x02"  # starts each entry of a zip's directory
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError)


class _RefusedError(Exception):
    """The message completes "the bundle ..."."""


@contextmanager
def opened(path: Path) -> Iterator[Path]:
    """A folder as it is, and a bundle in a temporary folder."""
    if not path.is_file():
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="nxrev-bundle-") as name:
        try:
            root = _unpack(store.read_bytes(path, MAX_ZIP_BYTES), Path(name))
        except _RefusedError as error:
            raise UsageError(f"{path} {error}; ask for what `nxrev bundle` wrote") from None
        except _UNREADABLE:
            problem = f"{path} is no zip, or a damaged one"
            raise UsageError(f"{problem}; give a run folder or a whole bundle") from None
        except OSError as error:
            raise UsageError(f"cannot unpack {path}: {error.strerror}; check the file") from None
        yield root


def pack(root: Path, out: Path) -> None:
    """Nothing of this machine goes in: no owner, no permission and no file's time."""
    with zipfile.ZipFile(out, "w") as archive:
        for path in sorted(filter(Path.is_file, root.rglob("*"))):
            member = zipfile.ZipInfo(path.relative_to(root).as_posix())
            member.external_attr = 0o644 << 16
            archive.writestr(member, path.read_bytes(), zipfile.ZIP_DEFLATED)
        try:
            _check_members(archive.infolist())
            if out.stat().st_size > MAX_ZIP_BYTES:
                raise _RefusedError(f"is over {MAX_ZIP_BYTES >> 20} MiB")
        except _RefusedError as error:
            raise UsageError(f"the bundle {error}; choose fewer attempts with --sweep") from None


def is_bundle(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return BUNDLE in archive.namelist()
    except _UNREADABLE:
        return False


def _unpack(data: bytes, folder: Path) -> Path:
    if data.count(_MEMBER_MARK) > MAX_MEMBERS:  # before the directory is read into memory
        raise _RefusedError(f"has over {MAX_MEMBERS:,} files")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = [each for each in archive.infolist() if not each.filename.endswith("/")]
        _check_members(members)
        # One that was unpacked and zipped again has a folder around it.
        paths = (PurePosixPath(each.filename) for each in members)
        roots = [path.parent for path in paths if path.name == BUNDLE]
        if len(roots) != 1:
            raise _RefusedError(f"is no bundle, which has one {BUNDLE}")
        for member in members:
            (target := folder / member.filename).parent.mkdir(parents=True, exist_ok=True)
            # Always a plain file, never a link. The reader stops at the size that was checked.
            with archive.open(member) as source, target.open("xb") as copy:
                shutil.copyfileobj(source, copy)
    _check_counts(folder / roots[0])
    return folder / roots[0]


def _check_members(members: list[zipfile.ZipInfo]) -> None:
    if len(members) > MAX_MEMBERS:
        raise _RefusedError(f"has over {MAX_MEMBERS:,} files")
    if sum(each.file_size for each in members) > MAX_UNPACKED_BYTES:
        raise _RefusedError(f"unpacks to over {MAX_UNPACKED_BYTES >> 20:,} MiB")
    for each in members:
        parts, name = each.filename.replace("\\", "/").split("/"), one_line(each.filename, 100)
        if {"", ".", ".."} & {*parts} or len(parts) > _DEEPEST:
            raise _RefusedError(f"has a path that leaves its folder, or is too deep ({name})")
        if each.file_size > MAX_MEMBER_BYTES:
            raise _RefusedError(f"has a file of over {MAX_MEMBER_BYTES >> 20} MiB ({name})")
        # The readers of the other methods put no bound on what one block expands to.
        if (
            each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            or each.flag_bits & 1
        ):
            raise _RefusedError(f"has a file that is encrypted, or not deflated ({name})")


def _check_counts(root: Path) -> None:
    """A small file can ask for much work."""
    sweeps = read_sweeps(root, lambda _: None)
    sizes = (
        len(each.each_setup()) * max(1, len(each.tasks)) * abs(each.repeats) for each in sweeps
    )
    if sum(sizes) > MAX_CELLS or any(each.repeats > MAX_CELLS for each in sweeps):
        raise _RefusedError(f"plans over {MAX_CELLS:,} attempts")
    for path in root.rglob(RESULT):
        try:
            result = store.read_json(path, Result.model_validate)
        except store.DamagedFileError:  # `verify` names it
            continue
        if (
            result.floors
            and max(result.calls.counted, result.floors.of, *result.floor_calls) > MAX_CALLS
        ):
            raise _RefusedError(f"has a tower with over {MAX_CALLS:,} calls or floors")
