"""The run folder: `<runs>/<model>/<task>/<attempt id>/`."""

import fcntl
import os
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from nxrev_core.records.attempt import (
    AgentEvent,
    Attempt,
    Call,
    Ending,
    PartSubmission,
    Rescore,
    Result,
    Submission,
)
from nxrev_core.rules.outcome import derive_result
from nxrev_core.storage import store

ATTEMPT = "attempt.json"
CALLS = "calls.jsonl"
SUBMISSIONS = "submissions.jsonl"
PARTS = "parts.jsonl"
AGENT = "agent.jsonl"
RESULT = "result.json"
RESCORES = "rescores.jsonl"
PRIVATE = "private"  # an empty file: the task was marked private after this attempt
LOGS = (CALLS, SUBMISSIONS, PARTS, AGENT)

_OWNER_ONLY = 0o700


def new_attempt_id(now: datetime) -> str:
    return f"{now:%Y%m%dT%H%M%S}-{secrets.token_hex(3)}"


def path_part(name: str) -> str:
    """A folder name for a model or a task. The records hold the exact name."""
    return re.sub(r"^\.|[^\w.@+-]", "_", name.replace("/", "--"))[:60]


@contextmanager
def lock_folder(path: Path, *, wait: bool = False, follow_link: bool = False) -> Iterator[bool]:
    """Yield whether the lock was taken. The kernel releases it when its holder dies."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | (0 if follow_link else os.O_NOFOLLOW))
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            taken = True
        except BlockingIOError:
            taken = False
        yield taken
    finally:
        os.close(descriptor)


@dataclass(frozen=True)
class AttemptFolder:
    path: Path

    @classmethod
    def of(cls, runs: Path, attempt: Attempt) -> "AttemptFolder":
        return cls(runs / path_part(attempt.model.id) / path_part(attempt.task.id) / attempt.id)

    def run_folder(self, root: Path) -> Path:
        """The one at or below `root` that it lies in: several may be read together."""
        return self.path.parents[2] if len(self.path.parts) > len(root.parts) + 3 else root

    def lock(self) -> AbstractContextManager[bool]:
        return lock_folder(self.path, follow_link=True)

    @property
    def finished(self) -> bool:
        return (self.path / RESULT).exists()

    def attempt(self) -> Attempt:
        attempt = store.read_json(self.path / ATTEMPT, Attempt.model_validate)
        if not (self.path / PRIVATE).exists():
            return attempt
        task = attempt.task.model_copy(update={"private": True})
        return attempt.model_copy(update={"task": task})

    def mark_private(self) -> None:
        """From now on the attempt reads as one of a private task, and only its owner opens it."""
        if not self.attempt().task.private:
            (self.path / PRIVATE).touch()
        self.path.chmod(_OWNER_ONLY)

    def result(self) -> Result:
        return store.read_json(self.path / RESULT, Result.model_validate)

    def latest_rescore(self) -> Rescore | None:
        lines = list(store.read_lines(self.path / RESCORES, Rescore.model_validate))
        return lines[-1] if lines else None

    def latest_result(self) -> Result:
        """The result with the latest verdict: what everything that shows or counts one reads."""
        result, rescore = self.result(), self.latest_rescore()
        return rescore.applied_to(result) if rescore else result

    def calls(self) -> Iterator[Call]:
        return store.read_lines(self.path / CALLS, Call.model_validate)

    def submissions(self) -> Iterator[Submission]:
        return store.read_lines(self.path / SUBMISSIONS, Submission.model_validate)

    def parts(self) -> Iterator[PartSubmission]:
        return store.read_lines(self.path / PARTS, PartSubmission.model_validate)

    def agent_log(self) -> Iterator[AgentEvent | Ending]:
        return store.read_lines(self.path / AGENT, agent_line)

    def write_attempt(self, attempt: Attempt) -> None:
        if attempt.task.private:
            self.path.chmod(_OWNER_ONLY)
        store.write_atomically(self.path / ATTEMPT, store.encode(attempt, indent=2))

    def derive(self) -> Result:
        """The result that the logs give, with no other input."""
        ending = next((line for line in self.agent_log() if isinstance(line, Ending)), None)
        calls, submissions = list(self.calls()), list(self.submissions())
        parts = list(self.parts())
        result = derive_result(self.attempt(), calls, submissions, ending, self.agent_log(), parts)
        return result.model_copy(update={"hashes": self.hashes()})

    def hashes(self) -> dict[str, str]:
        """Of the files that a result is derived from. A log with no lines has none."""
        found = {ATTEMPT: store.read_json(self.path / ATTEMPT, store.ContentHash)}
        for name in LOGS:
            content = store.ContentHash()
            if sum(1 for _ in store.read_lines(self.path / name, content.add)):
                found[name] = content
        return {name: str(content) for name, content in found.items()}

    def close(self) -> Result:
        """Write the result. The caller holds the lock, and the services have let go."""
        result = self.derive()
        if self.attempt().task.private:  # a service's container may have been let in meanwhile
            self.mark_private()
        store.write_atomically(self.path / RESULT, store.encode(result, indent=2))
        return result


def agent_line(value: Any) -> AgentEvent | Ending:
    is_ending = isinstance(value, dict) and value.get("kind") == "ending"
    return (Ending if is_ending else AgentEvent).model_validate(value)


def walk(
    root: Path, unreadable: Callable[[OSError], None] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Like `os.walk`, in order, and through links: a model's folder may lie on another disk."""
    trees = [Path(os.path.realpath(root))]

    def is_new(link: Path) -> bool:
        """A link into a tree that is walked anyway, or to a folder above one, would count twice."""
        target = Path(os.path.realpath(link))
        if any(target.is_relative_to(tree) or tree.is_relative_to(target) for tree in trees):
            return False
        trees.append(target)
        return True

    for directory, below, files in os.walk(root, onerror=unreadable, followlinks=True):
        paths = (Path(directory, name) for name in sorted(below))
        below[:] = [path.name for path in paths if not path.is_symlink() or is_new(path)]
        yield directory, below, files


def find_attempts(root: Path, *, also_damaged: bool = False) -> Iterator[AttemptFolder]:
    """Every attempt at or below `root`, in the order of their paths.

    `also_damaged` adds those that lost their attempt.json, and last the unreadable folders.
    """
    unreadable: list[OSError] = []
    for directory, subdirectories, files in walk(root, unreadable.append):
        if ATTEMPT in files or (also_damaged and RESULT in files and not subdirectories):
            subdirectories.clear()
            yield AttemptFolder(Path(directory))
    if also_damaged:
        yield from (AttemptFolder(Path(error.filename)) for error in unreadable)
