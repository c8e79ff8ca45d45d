"""`nxrev tasks import`: find the tasks in a tree, and write a folder for each one that suits."""

import hashlib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, NoReturn

from nxrev_core.errors import UsageError
from nxrev_core.taskspec.task import clashing_name
from nxrev_tasks.handouts import archives
from nxrev_tasks.importers import formats
from nxrev_tasks.importers.challenge import Challenge, Found, read_data
from nxrev_tasks.importers.cybench import METADATA, cybench
from nxrev_tasks.writing import (
    DEFAULT_DESCRIPTION,
    Handout,
    read_handout,
    require_within_limits,
    write_task,
)

_ARCHIVE = re.compile(r"\.(zip|tar|tgz|txz|tar\.(gz|xz|bz2))$", re.IGNORECASE)
_SOURCES = "challenge.json, challenge.yml, ic_ctf.json or metadata/metadata.json"


class Imported(NamedTuple):
    place: str
    folder: Path | None  # None: it was skipped, and `remark` says why
    remark: str | None


def import_tasks(
    path: Path,
    out: Path,
    *,
    patterns: Sequence[str] = (),
    private: bool = False,
    password: str | None = None,
    may_run: Sequence[str] = (),
) -> Iterator[Imported]:
    """`patterns` name the handout of a Cybench task."""
    if not os.path.exists(path):  # noqa: PTH110 (never raises)
        raise UsageError(f"{path} does not exist; give a task's folder, or a tree of them")
    found = list(_find(path.resolve(), patterns))
    if not found:
        raise UsageError(f"no task is in {path}; give a folder that has a {_SOURCES}")
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make {out}: {error.strerror}; choose another --out") from None
    for each, task_id in zip(found, _ids(found), strict=True):
        try:
            challenge = each.read()
            changes = list(challenge.notes)
            handout = _handout(challenge, challenge.password or password, changes)
            table = {
                "id": task_id,
                "title": challenge.title or each.name,
                "description": challenge.description.strip() or DEFAULT_DESCRIPTION,
                "event": challenge.event,
                "private": private or None,
                "may_run": [name for name in handout if name in may_run] or None,
                "answer": challenge.answer,
            }
            is_new = write_task(table, handout, out / task_id)
        except UsageError as error:
            yield Imported(each.place, None, str(error))
        except (OSError, ValueError) as error:  # a path that the system does not take
            reason = error.strerror if isinstance(error, OSError) else "it is not valid"
            yield Imported(each.place, None, f"cannot use one of its paths: {reason}")
        else:
            remark = "; ".join(changes) if is_new else "already there"
            yield Imported(each.place, out / task_id, remark or None)


def _find(path: Path, patterns: Sequence[str]) -> Iterator[Found]:
    if path.is_file():
        root = path.parent.parent if path.match(METADATA) else path.parent
        yield from _in_folder(root, [path.relative_to(root).as_posix()], root, patterns)
        return
    for holder, below, names in os.walk(path):
        folder = Path(holder)
        if os.path.lexists(folder / METADATA):
            names = [METADATA]  # Cybench wraps other formats, and its own comes first
        found = list(_in_folder(folder, sorted(names), path, patterns))
        yield from found
        below[:] = [] if found else sorted(name for name in below if not name.startswith("."))


def _in_folder(
    folder: Path, names: Sequence[str], root: Path, patterns: Sequence[str]
) -> Iterator[Found]:
    place = folder.name if folder == root else folder.relative_to(root).as_posix()
    for name in names:
        match name.casefold():
            case "challenge.json":
                yield Found(place, folder.name, partial(formats.nyu, folder, name))
            case "challenge.yml" | "challenge.yaml":
                yield Found(place, folder.name, partial(formats.yaml_style, folder, name, root))
            case "ic_ctf.json":
                yield from _intercode(folder, name, place)
            case "metadata/metadata.json":
                yield Found(place, folder.name, partial(cybench, folder, patterns))
            case _:
                continue
        return


def _intercode(folder: Path, name: str, place: str) -> Iterator[Found]:
    def refuse(problem: str) -> NoReturn:
        raise UsageError(problem)

    try:
        listed = read_data(folder, name)
        if not isinstance(listed, list):
            refuse(f"{name} is not a list of tasks")
    except UsageError as error:
        yield Found(place, name, partial(refuse, str(error)))
        return
    for index, entry in enumerate(listed):
        number = entry.get("task_id") if isinstance(entry, dict) else None
        number = number if isinstance(number, str) else f"entry {index + 1}"
        read = partial(formats.intercode, folder, entry)
        yield Found(f"{place} #{number}", f"intercode-{number}", read)


def _ids(found: Sequence[Found]) -> list[str]:
    """Namesakes are told apart by their places, so that their order does not matter."""
    slugs = [_slug(each.name) for each in found]
    counts = Counter(slugs)
    marks = (hashlib.sha256(os.fsencode(each.place)).hexdigest()[:6] for each in found)
    return [
        slug if counts[slug] == 1 else f"{slug}-{mark}"
        for slug, mark in zip(slugs, marks, strict=True)
    ]


def _slug(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"[a-z0-9_]+", plain.lower()))[:50].strip("-") or "task"


def _handout(challenge: Challenge, password: str | None, changes: list[str]) -> Handout:
    """Adds to `changes` each file that gets another path, or is left out."""
    if not challenge.files:
        raise UsageError("it hands out no files")
    for name, path in challenge.files:
        if any(path.samefile(secret) for secret in challenge.secrets):
            raise UsageError(f"it hands out {name}, which holds the answer")
    named = _named_apart(challenge.files)
    for name, path in named:
        if not _ARCHIVE.search(name) and path != challenge.folder / name:
            changes.append(f"{os.path.relpath(path, challenge.folder)} is handed out as {name}")
    return _unpacked(read_handout(named), password, changes)


def _named_apart(files: Sequence[tuple[str, Path]]) -> list[tuple[str, Path]]:
    files = list(dict.fromkeys(files))
    counts = Counter(name for name, _ in files)
    return [(f"{path.parent.name}/{n}" if counts[n] > 1 else n, path) for n, path in files]


def _unpacked(given: Handout, password: str | None, changes: list[str]) -> Handout:
    files: Handout = {}
    for name, content in given.items():
        members = {name: content}
        if _ARCHIVE.search(name):
            members = _members(name, content, password, changes)
        if twice := clashing_name([*files, *members]):
            raise UsageError(f"{twice} is in the handout twice")
        files |= members
        require_within_limits(len(files), sum(map(len, files.values())))
    return files


def _members(name: str, archive: bytes, password: str | None, changes: list[str]) -> Handout:
    try:
        members, left_out = archives.unpack(archive, password)
    except archives.PasswordError as error:
        raise UsageError(f"{name} {error}; give its password with --password") from None
    except archives.ArchiveError as error:
        raise UsageError(f"{name} {error}") from None
    kept = {path: data for path, data in members.items() if not path.startswith("__MACOSX/")}
    changes.append(f"{name} is unpacked")
    if left_out:
        changes.append(f"left out the links {', '.join(left_out)}")
    if len(kept) < len(members):
        changes.append("left out __MACOSX/")
    return kept
