"""Which of today's keys belongs to a stored attempt. No handout is needed, and none is fetched."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import TaskConditions
from nxrev_core.storage.places import expanded
from nxrev_core.taskspec.answer import AnswerKey
from nxrev_core.taskspec.task import Task, TaskFile, file_inside, load_task
from nxrev_core.text import one_line
from nxrev_tasks.families import Generated
from nxrev_tasks.families.registry import FAMILY_NAMES, demo, generate
from nxrev_tasks.folders import tasks_below
from nxrev_tasks.handouts import archives, storage
from nxrev_tasks.library import DEMO, built_in_tasks


@dataclass(frozen=True)
class Known:
    """A task, with what can be told of its handout on this machine."""

    task: Task
    hashes: dict[str, str | None]  # None: pinned by a commit alone, and never downloaded here
    all_names: bool  # false with an archive to unpack that is not in the cache

    @classmethod
    def of(cls, task: Task) -> "Known":
        listings = [_listing(task, file) for file in task.files]
        hashes = {name: digest for each in listings if each for name, digest in each.items()}
        return cls(task, hashes, None not in listings)

    @property
    def is_exact(self) -> bool:
        return self.all_names and None not in self.hashes.values()

    def matches(self, stored: TaskConditions) -> bool:
        if self.task.id != stored.id:
            return False
        if self.is_exact:
            return self.hashes == stored.files
        # The title has to stand in for the hashes that are not known.
        return (
            self.task.title == stored.title
            and (not self.all_names or self.hashes.keys() == stored.files.keys())
            and all(
                name in stored.files and digest in (None, stored.files[name])
                for name, digest in self.hashes.items()
            )
        )


class TodaysKeys:
    def __init__(self, given: Sequence[Path], of_sweeps: Sequence[Path] = ()) -> None:
        """`given` are tasks, or folders of them. `of_sweeps` are the tasks that sweeps name."""
        self._given = [
            (argument, self._known(folder))
            for argument in map(expanded, given)
            for folder in tasks_below(argument) or [argument]
        ]
        self._used: set[Path] = set()
        self._of_sweeps: list[Known] = []
        self.unreadable: list[str] = []  # why a sweep's task that is still there gives no key
        for folder in filter(os.path.exists, of_sweeps):
            try:
                self._of_sweeps.append(self._known(folder, needs_key=False))
            except UsageError as error:
                self.unreadable.append(str(error))

    @property
    def own_tasks(self) -> list[Task]:
        return [known.task for known in (*(each for _, each in self._given), *self._of_sweeps)]

    def given(self, stored: TaskConditions) -> AnswerKey | None:
        found = [(argument, known) for argument, known in self._given if known.matches(stored)]
        self._used.update(argument for argument, _ in found)
        if len({known.task.answer for _, known in found}) > 1:
            names = " and ".join(str(known.task.folder) for _, known in found)
            raise UsageError(f"{names} are one task with different keys; give one of them")
        return found[0][1].task.answer if found else None

    def unused(self) -> list[tuple[Path, Known]]:
        """Each argument that matched no attempt, with its first task."""
        unused = {path: known for path, known in reversed(self._given) if path not in self._used}
        return list(unused.items())

    def of_sweep(self, stored: TaskConditions, folder: str | None) -> AnswerKey | None:
        """The key that lies today in `folder`, from which the attempt's sweep took the task."""
        there = (known for known in self._of_sweeps if str(known.task.folder) == folder)
        return next((known.task.answer for known in there if known.matches(stored)), None)

    def built_in(self, stored: TaskConditions, revisions: Collection[str]) -> AnswerKey | None:
        """`revisions` are those of the keys that the attempt is known to belong to."""
        key = self._built_in(stored, revisions)
        # A copy of a built-in task is usually made to correct its key.
        return None if key and stored.from_folder and key.revision not in revisions else key

    def by_name(self, stored: TaskConditions) -> AnswerKey | None:
        """The built-in key for this id. Nothing is built, so the program may be another."""
        if stored.origin is None:
            known = self._catalogue.get(stored.id)
            return known.task.answer if known and known.matches(stored) else None
        generated = _generated(stored.origin.family, stored.origin.seed, stored.floors)
        if generated is None or (task := generated.task).id != stored.id:
            return None
        return (
            task.answer if not task.origin or task.origin.version == stored.origin.version else None
        )

    def _built_in(self, stored: TaskConditions, revisions: Collection[str]) -> AnswerKey | None:
        key = self.by_name(stored)
        if key is None or stored.origin is None or key.revision in revisions:
            return key
        # Another key for the same seed is a correction only if the program is still the same.
        built = _built_hashes(stored.origin.family, stored.origin.seed, stored.floors)
        return key if built == stored.files else None

    @cached_property
    def _catalogue(self) -> dict[str, Known]:
        return {task.id: Known.of(task) for task in built_in_tasks() if not task.origin}

    def _known(self, folder: Path, *, needs_key: bool = True) -> Known:
        known = Known.of(load_task(folder, needs_key=needs_key, needs_files=False))
        if not known.is_exact:
            ours = self._catalogue.get(known.task.id)
            if not ours or ours.task.files != known.task.files:
                raise UsageError(
                    f"{folder}: its files' hashes are not known here; run `nxrev tasks fetch` on it"
                )
        return known


def _listing(task: Task, file: TaskFile) -> dict[str, str | None] | None:
    """The names and hashes that `file` adds to the handout, if the names are known."""
    if file.url is None:
        return {file.name: _own_hash(task, file)}
    if not file.unpack:
        return {file.name: storage.expected_hash(file)}
    if not storage.is_cached(file):
        return None
    try:
        members = archives.unpack(storage.cached_path(file).read_bytes(), file.password).files
    except (archives.ArchiveError, OSError):
        return None
    return {name: storage.digest_of(content) for name, content in members.items()}


def _own_hash(task: Task, file: TaskFile) -> str:
    assert task.folder
    path = task.folder / file.name
    if not os.path.lexists(path):
        if file.sha256:
            return file.sha256
        problem = "is missing; put it back, or pin its sha256 in task.toml (attempt.json has it)"
    else:
        try:
            digest = storage.sha256_of(file_inside(task.folder, file.name))
            if file.sha256 in (None, digest):
                return digest
            problem = "was altered (its sha256 is not the pinned one); restore or remove it"
        except OSError as error:
            problem = f"cannot be read: {error.strerror}; restore it"
    raise UsageError(one_line(f"{path} {problem}", 1000))


@cache
def _generated(family: str, seed: int, floors: int | None) -> Generated | None:
    if family == DEMO:
        return demo()
    return generate(family, seed, floors) if family in FAMILY_NAMES else None


@cache
def _built_hashes(family: str, seed: int, floors: int | None) -> dict[str, str] | None:
    """None where the compiler is missing."""
    generated = _generated(family, seed, floors)
    assert generated
    try:
        files = generated.build()
    except UsageError:
        return None
    return {name: storage.digest_of(content) for name, content in files.items()}
