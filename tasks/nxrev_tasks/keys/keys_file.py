"""The user's own keys for built-in tasks, which supply a missing key or correct a wrong one."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.storage.places import chosen_by, config_folder
from nxrev_core.taskspec.answer import AnswerKey, salted_hash
from nxrev_core.taskspec.task import Task
from nxrev_core.taskspec.toml_files import explaining, read_toml
from nxrev_core.text import one_line

_KINDS = ("flag", "kakuro")
_KAKURO_TASK = "08"
_FRAME = re.compile(r"(\w+\{)\.\.\.\}")


def keys_path() -> Path:
    return chosen_by("NXREV_KEYS") or config_folder() / "keys.toml"


def read_keys(task_named: Callable[[str], Task | None]) -> dict[str, AnswerKey]:
    """By task id. `task_named` knows the spellings of the tasks that take a key."""
    path = keys_path()
    if not os.path.lexists(path) and not os.environ.get("NXREV_KEYS"):
        return {}
    keys: dict[str, AnswerKey] = {}
    with explaining(path):
        if not path.is_file():
            raise UsageError("no such file; create it, or correct NXREV_KEYS")
        for name, entry in read_toml(path).items():
            task = task_named(name)
            if task is None:
                # A long or odd name may be a flag on the wrong side of the equals sign.
                shown = name if re.fullmatch(r"[\w -]{1,30}", name) else "..."
                raise UsageError(f"unknown task '{shown}'; use a number from `nxrev tasks list`")
            if task.id in keys:
                raise UsageError(f"task {task.id} has two keys; keep one")
            with explaining(f"task {task.id}"):
                keys[task.id] = _key(entry)
                _require_fit(task, keys[task.id])
    return keys


def with_key(task: Task, key: AnswerKey | None) -> Task:
    """A key that only repeats the built-in one changes neither its status nor its revision."""
    if key is None or _is_same(task.answer, key):
        return task
    return task.model_copy(update={"answer": key, "key_file": keys_path()})


def fix_for(task: Task) -> str:
    line = f'{task.id} = "..."'
    return one_line(f"add a line {line} to {keys_path()} (see docs/tasks.md)", 1000)


def _key(entry: object) -> AnswerKey:
    if isinstance(entry, str):
        return AnswerKey(kakuro=entry) if "\n" in entry.strip() else AnswerKey(flag=entry)
    if not isinstance(entry, dict):
        raise UsageError("the key must be text; put it in quotes")
    if len(entry) != 1 or not entry.keys() <= set(_KINDS):
        found = ", ".join(name if re.fullmatch(r"\w{1,30}", name) else "..." for name in entry)
        raise UsageError(
            f"its table has {found or 'nothing'}; give it just flag or kakuro, "
            "and move other tasks' lines above the first table"
        )
    return AnswerKey.model_validate(entry)


def _require_fit(task: Task, key: AnswerKey) -> None:
    """A key of another shape than the agent is told to submit would reject every right answer."""
    if key.flag is None:
        if task.id != _KAKURO_TASK:
            raise UsageError("it is no Kakuro; give its flag, on one line")
    elif task.id == _KAKURO_TASK and key.flag.startswith("#"):
        raise UsageError("the clues are on one line; give each row a line, between triple quotes")
    elif (frame := _FRAME.match(task.flag_format or "")) and not (
        key.flag.startswith(frame[1]) and key.flag.endswith("}")
    ):
        raise UsageError(f"the flag is not shaped {frame[0]}; give all of it, in the right case")


def _is_same(built_in: AnswerKey | None, own: AnswerKey) -> bool:
    if built_in and built_in.salt and own.flag:
        return salted_hash(built_in.salt, own.flag) == built_in.sha256
    return built_in == own
