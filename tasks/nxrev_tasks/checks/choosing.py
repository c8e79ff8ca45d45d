"""Which tasks the arguments of `nxrev tasks check` stand for."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.storage.places import expanded
from nxrev_core.taskspec.task import TASK_FILE, Task
from nxrev_tasks import library, suites


@dataclass
class Choice:
    tasks: list[Task] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)  # why a task.toml does not load
    left_out: list[str] = field(default_factory=list)  # ids, and why


def choose(names: Sequence[str]) -> Choice:
    """A name that stands for nothing is bad input; a task that does not load is a finding."""
    choice = Choice()
    seed = library.draw_seed()
    if not names:
        _add_many(choice, [*library.built_in_tasks(), *suites.expand(["fresh6"], seed)])
        absent = [task for task in choice.tasks if library.missing_files(task)]
        choice.tasks = [task for task in choice.tasks if task not in absent]
        if absent:
            ids = ", ".join(task.id for task in absent)
            choice.left_out.append(f"{ids}: no handout at hand; run `nxrev tasks fetch`")
    for name in names:
        try:
            found = suites.expand([name], seed)
        except UsageError:
            path = expanded(name)
            if not (name and _add_folders(choice, path)):  # an empty name is not the folder `.`
                raise
        else:
            if len(found) > 1:
                _add_many(choice, found)
            else:
                choice.tasks += found
    choice.tasks = [task for n, task in enumerate(choice.tasks) if task not in choice.tasks[:n]]
    return choice


def _add_many(choice: Choice, tasks: Sequence[Task]) -> None:
    choice.tasks += [task for task in tasks if task.answer]
    if keyless := [task.id for task in tasks if not task.answer]:
        choice.left_out.append(f"{', '.join(keyless)}: no key is known")


def _add_folders(choice: Choice, path: Path) -> bool:
    sources = list(_task_files(path))
    for source in sources:
        try:
            choice.tasks.append(library.find_task(str(source)))
        except UsageError as error:
            choice.unreadable.append(str(error))
    return bool(sources)


def _task_files(path: Path) -> Iterator[Path]:
    if os.path.isfile(path) and path.suffix == ".toml":  # noqa: PTH113 (never raises)
        yield path
    for folder, below, names in os.walk(path):
        below[:] = sorted(name for name in below if not name.startswith("."))
        if TASK_FILE in names:
            below.clear()
            yield Path(folder, TASK_FILE)
