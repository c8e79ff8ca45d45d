"""Generated tasks. Each family is a folder, and `registry.FAMILIES` names its `generate(seed)`."""

from collections.abc import Callable
from dataclasses import dataclass

from nxrev_core.taskspec.task import Task


@dataclass(frozen=True)
class Generated:
    task: Task
    build: Callable[[], dict[str, bytes]]  # the handout, by name; only this needs a compiler
