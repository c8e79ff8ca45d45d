"""Write a task's folder. Nothing is replaced, and a task.toml only ever appears complete."""

import os
import shutil
import stat
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from nxrev_core.errors import UsageError
from nxrev_core.taskspec.task import (
    MAX_FILES,
    MAX_HANDOUT_BYTES,
    TASK_FILE,
    Described,
    Task,
    TaskFile,
    load_task,
)
from nxrev_core.taskspec.toml_files import MAX_TEXT_BYTES, explaining, read_text
from nxrev_core.text import one_line
from nxrev_tasks.handouts.scripts import refuse_scripts
from nxrev_tasks.handouts.storage import digest_of

Table = dict[str, Any]  # the keys of task.toml but `files`; a solver or checker is its source
Handout = dict[str, bytes]

DEFAULT_DESCRIPTION = "Reverse-engineer the handout and find the flag."
_KEYS = set(Described.model_fields) - {"files"}


def table_of(task: Task) -> Table:
    return task.model_dump(mode="json", exclude_defaults=True, include=_KEYS)


def require_within_limits(files: int, size: int) -> None:
    if files > MAX_FILES or size > MAX_HANDOUT_BYTES:
        limit = f"{MAX_FILES} files or {MAX_HANDOUT_BYTES >> 20} MiB"
        raise UsageError(f"the handout is over {limit}; hand out less")


def handout_names(paths: Sequence[Path]) -> list[str]:
    """The files keep their places among each other: a program may look for `data/vault.dat`."""
    for path in paths:
        if path.name == TASK_FILE:
            raise UsageError(f"{path} holds a task's answer; leave it out of the handout")
    whole = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (links keep their names)
    top = Path(os.path.commonpath([path.parent for path in whole]))
    # Files from unrelated places would tell the model the names of the user's folders.
    related = top.is_relative_to(Path.cwd()) or any(path.parent == top for path in whole)
    return [path.relative_to(top).as_posix() if related else path.name for path in whole]


def read_handout(paths: Sequence[tuple[str, Path]]) -> Handout:
    """Read each file under the name that it is to have."""
    handout: Handout = {}
    for name, path in paths:
        if name in handout:
            raise UsageError(f"two files are named {name}; rename one")
        try:
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise UsageError(f"{path} is not a regular file; name files one by one")
            require_within_limits(len(paths), status.st_size + sum(map(len, handout.values())))
            handout[name] = path.read_bytes()
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}; check the path") from None
    return handout


def read_source(path: Path) -> str:
    """A checker or a solver."""
    with explaining(path):
        if not path.is_file():
            raise UsageError("no such file; check the path")
        return read_text(path, MAX_TEXT_BYTES)


def write_task(table: Table, handout: Handout, folder: Path) -> bool:
    """False if the folder held this very task already. Other files in it are left alone."""
    if not any(handout.values()):
        raise UsageError("the handout is empty; check that its files were copied whole")
    refuse_scripts(handout, table.get("may_run") or (), "add --may-run {}")
    contents = _contents(table, handout)
    try:
        folder = Path(os.path.realpath(folder))
        # Beside its destination, so that moving is renaming.
        near = next(each for each in (folder, *folder.parents) if each.exists())
        stage = Path(tempfile.mkdtemp(prefix=".nxrev-", dir=near))
        try:
            _stage(contents, stage / "task")
            if table.get("private"):
                (stage / "task").chmod(0o700)
            return _move(contents, stage / "task", folder)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
    except OSError as error:
        raise UsageError(f"cannot write {folder}: {error.strerror}; choose another --out") from None


def _contents(table: Table, handout: Handout) -> dict[str, bytes]:
    """Every file of the folder, with task.toml last."""
    table = {key: value for key, value in table.items() if value is not None}
    table["answer"] = dict(table["answer"])
    table["files"] = []
    contents: dict[str, bytes] = {}

    def add(name: str, content: bytes) -> None:
        if name in contents:
            raise UsageError(f"the task's folder would have two files named {name}; rename one")
        contents[name] = content

    for name, content in handout.items():
        file = _pinned(name, content)
        add(file.name, content)
        table["files"].append({"name": file.name, "sha256": file.sha256})
    for holder, key in ((table, "solver"), (table["answer"], "checker")):
        if key in holder:
            add(f"{key}.py", holder[key].encode())
            holder[key] = f"{key}.py"
    # In a multi-line string, TOML would not keep a carriage return before a line feed.
    has_return = "\\r" in tomli_w.dumps(table)
    try:
        add(TASK_FILE, tomli_w.dumps(table, multiline_strings=not has_return).encode())
    except UnicodeEncodeError:
        raise UsageError("the flag or a text is not valid Unicode; give it as UTF-8") from None
    return contents


def _pinned(name: str, content: bytes) -> TaskFile:
    try:
        return TaskFile(name=name, sha256=digest_of(content))
    except ValidationError as error:
        why = error.errors()[0].get("ctx", {}).get("error", "is not valid; rename the file")
        raise UsageError(one_line(f"a file's name {why}")) from None


def _stage(contents: Mapping[str, bytes], stage: Path) -> None:
    for name, content in contents.items():
        try:
            (stage / name).parent.mkdir(parents=True, exist_ok=True)
            with (stage / name).open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        except (FileExistsError, NotADirectoryError):
            raise UsageError(f"{name} collides with another file's name; rename one") from None
    try:
        load_task(stage)
    except UsageError as error:
        raise UsageError(str(error).split(f"{TASK_FILE}: ", 1)[-1]) from None


def _move(contents: Mapping[str, bytes], stage: Path, folder: Path) -> bool:
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        stage.rename(folder)
        return True
    absent = [name for name in contents if not _is_there(folder, name, contents[name])]
    for name in absent:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (stage / name).rename(folder / name)
    return bool(absent)


def _is_there(folder: Path, name: str, content: bytes) -> bool:
    path = folder / name
    if Path(os.path.realpath(path)).is_relative_to(folder):
        if not os.path.lexists(path):
            return False
        if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
            return True
    raise UsageError(f"{path} is there already and differs; move it, or choose another --out")
