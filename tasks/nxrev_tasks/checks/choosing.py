"""Which tasks the arguments of `nxrev tasks check` stand for."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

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

    def unreadable(name: str, error: UsageError) -> None:
        path = expanded(name)
        if not (name and os.path.isfile(path if path.suffix == ".toml" else path / TASK_FILE)):  # noqa: PTH113
            raise error
        choice.unreadable.append(str(error))

    for name in names:
        found = suites.expand([name], seed, unreadable)
        if len(found) > 1:
            _add_many(choice, found)
        else:
            choice.tasks += found
    choice.tasks = list({(task.id, task.folder): task for task in choice.tasks}.values())
    return choice


def _add_many(choice: Choice, tasks: Sequence[Task]) -> None:
    choice.tasks += [task for task in tasks if task.answer]
    if keyless := [task.id for task in tasks if not task.answer]:
        choice.left_out.append(f"{', '.join(keyless)}: no key is known")
