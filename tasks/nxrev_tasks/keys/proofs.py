"""Remember that `tasks check` saw a task's solver derive an answer that its key accepts."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from nxrev_core.storage.cache import cache_dir
from nxrev_core.taskspec.task import Task


def record(task: Task, hashes: Mapping[str, str]) -> None:
    with suppress(OSError):  # the key then stays unconfirmed, which is safe
        (path := _path(task, hashes)).parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def exists(task: Task, hashes: Mapping[str, str]) -> bool:
    return task.solver is not None and _path(task, hashes).exists()


def _path(task: Task, hashes: Mapping[str, str]) -> Path:
    """Any change of the handout, the key or the solver needs a new proof."""
    proved = json.dumps([hashes, task.answer and task.answer.revision, task.solver], sort_keys=True)
    return cache_dir() / "proofs" / hashlib.sha256(proved.encode()).hexdigest()
