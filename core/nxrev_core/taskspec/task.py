"""A task, and the `task.toml` that describes one."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Self
from unicodedata import normalize

from pydantic import AfterValidator, Field, field_validator, model_validator

from nxrev_core.errors import UsageError, did_you_mean
from nxrev_core.records.attempt import Checkpoint, Frozen, Origin
from nxrev_core.records.limits import Limits
from nxrev_core.taskspec.answer import SHA256, AnswerKey, PythonSource, Strict
from nxrev_core.taskspec.toml_files import MAX_TEXT_BYTES, dotted, explaining, read_text, read_toml
from nxrev_core.text import one_line, printable

TASK_FILE = "task.toml"
MAX_SOLVER_BYTES = 64 << 10  # it travels to the shell in one command
MAX_FILES = 256
MAX_SAMPLES = 100
MAX_HANDOUT_BYTES = 256 << 20  # all files together

# An agent may add a file of such a name to the prompt when it reads one beside it.
_INSTRUCTION_FILES = frozenset({"agents.md", "context.md"})
_FRAMED_FLAG = re.compile(r"([A-Za-z0-9_-]{1,20})\{.+\}")
_COMMIT_IN_URL = re.compile(r"/[0-9a-f]{40}/")
_KAKURO_FORMAT = "the digits of the open cells, row by row, separated by single spaces"

Sha256 = Annotated[str, Field(pattern=SHA256), AfterValidator(str.lower)]


class TaskFile(Strict):
    """One file of the handout: in the task's folder, or with `url` a pinned download."""

    name: str  # under task/
    sha256: Sha256 | None = None
    url: str | None = None
    member: str | None = None  # its path in the zip or tar archive at `url`
    unpack: bool = False  # the download is an archive, and the handout has all its files instead
    archive_sha256: Sha256 | None = None
    password: str | None = None  # of a zip archive
    # With the sizes, a search for the handout need not read every file that it passes.
    size: int | None = Field(default=None, ge=0, le=MAX_HANDOUT_BYTES)
    archive_size: int | None = Field(default=None, ge=0, le=MAX_HANDOUT_BYTES)

    @field_validator("name")
    @classmethod
    def _stays_inside(cls, name: str) -> str:
        path = PurePosixPath(name.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts:
            raise ValueError(f"({name}) leaves the task's folder; move the file into it")
        if not path.parts or name != printable(name) or re.search("[\t\n]", name):
            raise ValueError("is empty or has a control character; correct it")
        if path.name.casefold() in _INSTRUCTION_FILES:
            raise ValueError(f"is {path.name}, which the agent takes for its prompt; rename it")
        return str(path)

    @model_validator(mode="after")
    def _pinned(self) -> Self:
        if self.url is not None and not self.url.startswith(("https://", "http://")):
            raise ValueError("needs a url that starts with https://")
        if self.url and not self.sha256 and (self.member or not _COMMIT_IN_URL.search(self.url)):
            raise ValueError("needs a sha256 with its url")
        if self.unpack and (self.member or not self.url):
            raise ValueError("needs a url and no member with unpack")
        if (self.member or self.archive_sha256) and not (
            self.member and self.archive_sha256 and self.url
        ):
            raise ValueError("needs url, member and archive_sha256 together")
        return self


class Decompile(Strict):
    """The function that the reference model looks at first."""

    target: str
    name: str | None = None
    address: str | None = None

    @model_validator(mode="after")
    def _one_function(self) -> Self:
        if (self.name is None) == (self.address is None):
            raise ValueError("needs exactly one of name, address")
        return self


class Described(Strict):
    """The keys of `task.toml`."""

    id: str = Field(min_length=1, max_length=60)
    title: str = Field(min_length=1, max_length=200)
    description: str = Field(min_length=1, max_length=20_000)
    flag_format: str | None = Field(default=None, min_length=1, max_length=1000)
    event: str | None = None
    licence: str | None = None
    files: tuple[TaskFile, ...] = Field(min_length=1, max_length=MAX_FILES)
    answer: AnswerKey | None = Field(default=None, repr=False)  # without one, it runs only ungraded
    # Sample answers, which `tasks check` tries on the key.
    must_pass: tuple[str, ...] = Field(default=(), max_length=MAX_SAMPLES, repr=False)
    must_fail: tuple[str, ...] = Field(default=(), max_length=MAX_SAMPLES, repr=False)
    solver: PythonSource | None = Field(default=None, repr=False)
    decompile: Decompile | None = None
    source: str | None = None  # where the task is published
    private: bool = False
    may_run: tuple[str, ...] = ()  # scripts among the files that the agent is allowed to run
    checkpoints: tuple[Checkpoint, ...] = Field(default=(), max_length=50)
    counterpart: str | None = None
    origin: Origin | None = None

    @field_validator("id", "title", "description", "flag_format", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> object:
        if type(value) is int:
            return str(value)
        return value.strip() if isinstance(value, str) else value

    @field_validator("id")
    @classmethod
    def _one_line(cls, task_id: str) -> str:
        if task_id != one_line(task_id):
            raise ValueError("has a control character or a run of spaces; remove it")
        return task_id

    @field_validator("files", mode="before")
    @classmethod
    def _names_are_files(cls, files: object) -> object:
        if not isinstance(files, list):
            return files
        return [{"name": file} if isinstance(file, str) else file for file in files]

    @field_validator("files")
    @classmethod
    def _distinct(cls, files: tuple[TaskFile, ...]) -> tuple[TaskFile, ...]:
        if name := clashing_name([file.name for file in files]):
            raise ValueError(f"has {name} twice; list it once")
        return files

    @field_validator("checkpoints")
    @classmethod
    def _can_be_searched(cls, checkpoints: tuple[Checkpoint, ...]) -> tuple[Checkpoint, ...]:
        names = [checkpoint.name.strip() for checkpoint in checkpoints]
        for number, (name, checkpoint) in enumerate(zip(names, checkpoints, strict=True), 1):
            if not name or names.count(name) > 1:
                raise ValueError(f"needs a name of its own for entry {number}")
            patterns = [
                each for each in (checkpoint.pattern, checkpoint.output) if each is not None
            ]
            try:
                needs_no_text = any(re.search(each, "", re.IGNORECASE) for each in patterns)
            except (re.error, OverflowError, RecursionError):
                raise ValueError(f"has no regular expression in entry {number}; fix it") from None
            if needs_no_text or not all(map(str.strip, checkpoint.symbols)):
                raise ValueError(f"has a pattern in entry {number} that needs no text; narrow it")
            if not re.fullmatch(r"(\s*[0-9a-fA-F]{2}){6,64}\s*", checkpoint.data or "00" * 6):
                raise ValueError(f"has data in entry {number} that is not 6 to 64 bytes in hex")
            if not (patterns or checkpoint.symbols or checkpoint.addresses or checkpoint.data):
                raise ValueError(f"has no evidence in entry {number}; give a pattern, or data")
        return checkpoints

    @model_validator(mode="after")
    def _target_is_listed(self) -> Self:
        if any(file.unpack for file in self.files):
            return self  # the names are not known yet
        if self.decompile and self.decompile.target not in {file.name for file in self.files}:
            raise ValueError("decompile.target is not among files; name one of them")
        return self


class Task(Described):
    folder: Path | None = None  # where the files without a url are
    suite: str | None = None  # the name of the folder of tasks that it was chosen from
    key_file: Path | None = None  # set where the user's own key replaced the built-in one

    @property
    def floors(self) -> int | None:
        """The height of a tower; None for any other task."""
        return len(self.answer.parts) if self.answer and self.answer.parts else None

    def limits_from(self, limits: Limits) -> Limits:
        """On a tower, extra calls for a wrong flag would buy floors."""
        return limits.model_copy(update={"retry_calls": 0}) if self.floors else limits


def clashing_name(names: Sequence[str]) -> str | None:
    """One that is there twice, or as both a file and a folder."""
    folders = {str(folder) for name in names for folder in PurePosixPath(name).parents}
    return next((name for name in names if names.count(name) > 1 or name in folders), None)


def load_task(path: Path, *, needs_key: bool = True, needs_files: bool = True) -> Task:
    """Read a `task.toml`, or the one in a folder."""
    source = path / TASK_FILE if os.path.isdir(path) else path  # noqa: PTH112 (never raises)
    with explaining(source, _unknown_key):
        task = _load(source, needs_files)
        if needs_key and task.answer is None:
            raise UsageError("answer is missing; add it, or use --ungraded")
        return task


def _load(source: Path, needs_files: bool) -> Task:
    folder = source.parent.resolve()
    table = read_toml(source)
    secrets = [source]
    for holder, key, limit in (
        (table.get("answer"), "checker", MAX_TEXT_BYTES),
        (table, "solver", MAX_SOLVER_BYTES),
    ):
        if isinstance(holder, dict) and isinstance(name := holder.get(key), str):
            # Source pasted in place of a name must not come back in an error.
            if not re.fullmatch(r"[^\x00-\x1f]{1,200}\.py", name):
                raise UsageError(f"{key} must be the name of a .py file in the task's folder")
            secrets.append(file_inside(folder, name))
            holder[key] = read_text(secrets[-1], limit)
    described = Described.model_validate(table)
    if needs_files:
        _check_files(folder, described.files, secrets)
    flag_format = described.flag_format or _implied_format(described.answer)
    return Task(**{**dict(described), "flag_format": flag_format, "folder": folder})


def file_inside(folder: Path, name: str) -> Path:
    """The real path of a regular file in `folder`, which is itself a real path."""
    path = Path(os.path.realpath(folder / name))
    if not path.is_relative_to(folder):
        raise UsageError(f"{name} leaves the task's folder; move the file itself into it")
    if not path.exists():
        beside = [each.name for each in path.parent.glob("*")]
        # macOS takes both spellings for one name, and Linux does not.
        if {normalize(form, path.name) for form in ("NFC", "NFD")} & {*beside} - {path.name}:
            raise UsageError(f"{name} has its accents encoded otherwise on disk; copy it from `ls`")
        near = did_you_mean(path.name, beside)
        raise UsageError(f"{name} is missing{near}; put it in the task's folder")
    if not path.is_file():
        raise UsageError(f"{name} is not a regular file; list files one by one")
    return path


def _check_files(folder: Path, files: tuple[TaskFile, ...], secrets: list[Path]) -> None:
    size = 0
    for file in files:
        if file.url is None:
            path = file_inside(folder, file.name)
            if any(path.samefile(secret) for secret in secrets):
                raise UsageError(f"{file.name} gives the answer away; take it out of files")
            size += path.stat().st_size
    if size > MAX_HANDOUT_BYTES:
        raise UsageError(f"the files are over {MAX_HANDOUT_BYTES >> 20} MiB together; list fewer")


def _implied_format(answer: AnswerKey | None) -> str | None:
    if answer is None:
        return None
    if answer.kakuro:
        return _KAKURO_FORMAT
    framed = _FRAMED_FLAG.fullmatch(answer.flag or "")
    return framed and f"{framed[1]}{{...}}"


_TABLES: dict[str, type[Frozen]] = {
    "answer": AnswerKey,
    "files": TaskFile,
    "decompile": Decompile,
    "checkpoints": Checkpoint,
    "origin": Origin,
}


def _unknown_key(location: tuple[Any, ...]) -> str:
    *table, key = location
    known = (_TABLES[table[0]] if table else Described).model_fields
    if not re.fullmatch(r"[\w -]{1,30}", key):
        key = "..."  # it may be a flag on the wrong side of the equals sign
    if table and key in Described.model_fields:
        return f"{key} is inside [{table[0]}]; move it above the first table"
    if not table and key in AnswerKey.model_fields:
        return f"{key} is outside [answer]; move it below that line"
    near = did_you_mean(key, known)
    return f"unknown key {dotted((*table, key))}{near}; the keys are {', '.join(known)}"
