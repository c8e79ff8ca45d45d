"""Find a task, and make it ready for an attempt."""

import os
import re
import secrets
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from nxrev_core.errors import UsageError, did_you_mean
from nxrev_core.records.attempt import KeyStatus
from nxrev_core.taskspec.answer import AnswerKey
from nxrev_core.taskspec.task import (
    TASK_FILE,
    Task,
    TaskFile,
    clashing_name,
    file_inside,
    load_task,
)
from nxrev_core.text import one_line
from nxrev_tasks.families.registry import FAMILY_NAMES, demo, generate
from nxrev_tasks.handouts import archives, storage
from nxrev_tasks.handouts.download import TransferError
from nxrev_tasks.handouts.scripts import refuse_scripts, script_in
from nxrev_tasks.keys import keys_file, proofs
from nxrev_tasks.keys.validation import key_problem

CATALOGUE = Path(__file__).resolve().with_name("catalogue")
DEMO = "demo"
# Fifteen digits: too many to search for, and few enough for JSON and spreadsheets.
DRAWN_SEEDS = range(10**14, 10**15)
_GENERATED_ID = re.compile(r"(?P<family>[a-z]+)(-(?P<seed>[0-9]{1,20})(x(?P<floors>[0-9]{1,4}))?)?")
_ALTERED = "was altered (its sha256 is not the pinned one)"

Say = Callable[[str], None]


@dataclass(frozen=True)
class Prepared:
    task: Task
    files: dict[str, Path]  # name under task/, which may have folders in it -> a verified file
    hashes: dict[str, str]
    solver: str | None = field(repr=False)  # a script that prints `ANSWER: <answer>`
    decompile: dict[str, str] | None  # arguments for `decompile_function`
    key_status: KeyStatus

    @property
    def answer(self) -> AnswerKey:
        return require_key(self.task)


def built_in_tasks() -> list[Task]:
    """The demo, and the catalogue with the user's own keys."""
    keys = keys_file.read_keys(_catalogued)
    catalogue = (keys_file.with_key(task, keys.get(task.id)) for task in _catalogue().values())
    return [demo().task, *catalogue]


def draw_seed() -> int:
    return secrets.choice(DRAWN_SEEDS)


def find_task(
    name: str, seed: int | None = None, *, also_known: Iterable[str] = (), needs_key: bool = True
) -> Task:
    """A built-in id, a family, a built-in title, or else a path. `./07` is always the folder.

    A family without a seed in its name gets `seed`, or a new one. `also_known` are further names
    to suggest for a misspelt one.
    """
    generated = _GENERATED_ID.fullmatch(_folded(name))
    if generated and generated["family"] in FAMILY_NAMES:
        if generated["seed"]:
            seed = int(generated["seed"])
        floors = int(generated["floors"]) if generated["floors"] else None
        return generate(generated["family"], draw_seed() if seed is None else seed, floors).task
    if task := _catalogued(name):
        keys = keys_file.read_keys(_catalogued)
        return keys_file.with_key(task, keys.get(task.id))
    if _folded(name) in (DEMO, _folded(demo().task.title)):
        return demo().task
    path = os.path.expanduser(name)  # noqa: PTH111 (these two never raise)
    if os.path.exists(path):  # noqa: PTH110
        task = load_task(Path(path), needs_key=needs_key)
        return find_task(task.id) if _is_catalogued(task) else task
    titles = (task.title for task in _catalogue().values())
    near = did_you_mean(name.strip(), [DEMO, *_catalogue(), *titles, *FAMILY_NAMES, *also_known])
    fix = f"give an id from `nxrev tasks list`, or a folder with a {TASK_FILE}"
    raise UsageError(f"unknown task '{one_line(name)}'{near}; {fix}")


def is_own(task: Task) -> bool:
    """Whether it comes from a folder of the user's."""
    return task.folder is not None and not _is_catalogued(task)


def key_status(task: Task) -> KeyStatus:
    """Only our own solvers are known to agree with their keys; a folder's may never have run.

    `prepare` also knows of the keys that `tasks check` proved.
    """
    if task.answer is None:
        return KeyStatus.NO_KEY
    is_ours = (not is_own(task) or _is_as_generated(task)) and not task.key_file
    return KeyStatus.VERIFIED if is_ours and (task.solver or task.floors) else KeyStatus.UNVERIFIED


def require_key(task: Task) -> AnswerKey:
    if task.answer is None:
        fix = f"{keys_file.fix_for(task)}, or use --ungraded"
        raise _error(task, f"no key is known, so it cannot be graded; {fix}")
    return task.answer


def prepare(task: Task, say: Say) -> Prepared:
    """Download or build what is missing, and check all that can be checked beforehand."""
    if task.answer and (problem := key_problem(task.answer)):
        raise _error(task, f"{problem} in {task.key_file}" if task.key_file else problem)
    if task.origin and not task.folder:
        # Building takes no longer than proving a cached build current would.
        family, seed = task.origin.family, task.origin.seed
        generated = demo() if task.id == DEMO else generate(family, seed, task.floors)
        paths = {name: storage.keep(name, content) for name, content in generated.build().items()}
    else:
        absent = [file for file in _pinned(task) if not os.path.lexists(storage.cached_path(file))]
        _download(task, absent, say)
        paths = {file.name: _locate(task, file) for file in task.files}
    found = [entry for file in task.files for entry in _contents(task, file, paths[file.name], say)]
    if name := clashing_name([name for name, _, _ in found]):
        raise _error(task, f"{name} is in the handout twice; list it once")
    handout = {name: path.read_bytes() for name, path, _ in found}
    if _is_catalogued(task) and any(file.unpack for file in task.files):
        task = _allowing_scripts(task, handout, say)
    try:
        refuse_scripts(handout, task.may_run, f'add may_run = ["{{}}"] to {TASK_FILE}')
    except UsageError as error:
        raise _error(task, str(error)) from None
    hashes = {name: digest for name, _, digest in found}
    return Prepared(
        task=task,
        files={name: path for name, path, _ in found},
        hashes=hashes,
        key_status=KeyStatus.VERIFIED if proofs.exists(task, hashes) else key_status(task),
        solver=task.solver,
        decompile=task.decompile.model_dump(exclude_none=True) if task.decompile else None,
    )


def missing_files(task: Task) -> list[TaskFile]:
    """The downloads that are not in the cache, or not intact there."""
    return [file for file in _pinned(task) if not storage.is_cached(file)]


def fetch(task: Task, say: Say) -> Prepared:
    """Like `prepare`, but it also replaces a cached file that was altered."""
    _download(task, missing_files(task), say)
    return prepare(task, say)


def adopt(tasks: Sequence[Task], folder: Path, say: Say) -> None:
    """Take what these tasks lack from a folder of the user's, without the network."""
    if not os.path.exists(folder):  # noqa: PTH110
        raise UsageError(f"{one_line(str(folder))} does not exist; give --from a folder")
    wanted = [file for task in tasks for file in _pinned(task) if not storage.is_settled(file)]
    storage.search(folder, wanted, say)


@cache
def _catalogue() -> dict[str, Task]:
    paths = sorted(CATALOGUE.glob(f"*/{TASK_FILE}"))
    return {path.parent.name: load_task(path, needs_key=False) for path in paths}


def _catalogued(name: str) -> Task | None:
    for task in _catalogue().values():
        if _folded(name) in (_folded(task.id), _folded(task.title)):
            return task
    return None


def _is_catalogued(task: Task) -> bool:
    return task.folder == CATALOGUE / task.id


def _allowing_scripts(task: Task, handout: dict[str, bytes], say: Say) -> Task:
    """A built-in task's target is no script, but its task.toml cannot name an archive's helpers."""
    scripts = tuple(name for name, content in handout.items() if script_in(name, content))
    if scripts:
        names = ", ".join(scripts)
        say(one_line(f"task {task.id}: the agent can run {names}, which the report marks", 1000))
    return task.model_copy(update={"may_run": scripts})


def _is_as_generated(task: Task) -> bool:
    """Whether a folder from `tasks generate` still has the key and the solver that it was given."""
    if task.origin is None or not _GENERATED_ID.fullmatch(task.id):
        return False
    try:
        generated = find_task(task.id)
    except UsageError:
        return False
    kept = ("origin", "answer", "solver")
    return not generated.folder and all(getattr(generated, k) == getattr(task, k) for k in kept)


def _folded(name: str) -> str:
    name = name.strip().casefold()
    return name.lstrip("0") if name.isdecimal() else name


def _pinned(task: Task) -> list[TaskFile]:
    return [file for file in task.files if file.url]


def _download(task: Task, files: Sequence[TaskFile], say: Say) -> None:
    try:
        storage.download(files, say)
    except TransferError as error:
        fix = f"get it another way and run `{_fetch_command(task)} --from DIR`"
        raise _error(task, f"cannot download the handout ({error}); {fix}") from None


def _locate(task: Task, file: TaskFile) -> Path:
    if file.url:
        return storage.cached_path(file)
    assert task.folder
    try:
        path = file_inside(task.folder, file.name)
        content = path.read_bytes()
    except UsageError as error:
        raise _error(task, str(error)) from None
    except OSError as error:
        raise _error(task, f"cannot read {error.filename}: {error.strerror}; restore it") from None
    if file.sha256 not in (None, storage.digest_of(content)):
        raise _error(task, f"{path} {_ALTERED}; restore it")
    # A copy, so that the box gets the bytes that were hashed even if the file is rebuilt meanwhile.
    return storage.keep(file.name, content)


def _contents(task: Task, file: TaskFile, path: Path, say: Say) -> list[tuple[str, Path, str]]:
    """The name, place and hash of all that `file` adds to the handout."""
    digest = _verified_hash(task, file, path)
    if not file.unpack:
        return [(file.name, path, digest)]
    try:
        members, left_out = archives.unpack(path.read_bytes(), file.password)
    except archives.ArchiveError as error:
        problem = f"{file.name} {storage.with_password_hint(error)}"
        raise _error(task, f"{problem}; correct its entry, or list its members") from None
    if left_out:
        say(one_line(f"task {task.id}: left out the links {', '.join(left_out)}", 1000))
    return [
        (name, storage.keep(name, content), storage.digest_of(content))
        for name, content in members.items()
    ]


def _verified_hash(task: Task, file: TaskFile, path: Path) -> str:
    fix = f"run `{_fetch_command(task)}` to replace it"
    try:
        digest = storage.sha256_of(path)
    except OSError as error:
        raise _error(task, f"cannot read {path}: {error.strerror}; {fix}") from None
    if storage.expected_hash(file) not in (None, digest):
        raise _error(task, f"{path} {_ALTERED}; {fix}")
    return digest


def _fetch_command(task: Task) -> str:
    return f"nxrev tasks fetch {shlex.quote(str(task.folder) if is_own(task) else task.id)}"


def _error(task: Task, problem: str) -> UsageError:
    return UsageError(one_line(f"task {task.id}: {problem}", 1000))
