"""Named sets of tasks, and the choice of tasks for a sweep."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.storage.places import expanded
from nxrev_core.taskspec.task import Task
from nxrev_core.text import one_line
from nxrev_tasks.families.common.seeded_random import SeededRandom
from nxrev_tasks.families.registry import FAMILIES, TOWER
from nxrev_tasks.folders import tasks_below
from nxrev_tasks.keys.keys_file import fix_for
from nxrev_tasks.library import DRAWN_SEEDS, draw_seed, find_task

# Hears of a name, or a task in a folder of tasks, that cannot be read. Without one, that raises.
Unreadable = Callable[[str, UsageError], None]


@dataclass(frozen=True)
class Suite:
    ids: tuple[str, ...] = ()
    families: tuple[str, ...] = ()  # each gives one task for a seed
    draws: int = 1  # with more, each family gives that many tasks, on seeds that the seed draws

    @property
    def members(self) -> tuple[str, ...]:
        return self.ids + self.families

    def names_for(self, seed: int) -> tuple[str, ...]:
        if self.draws == 1:
            return self.members
        rng = SeededRandom("suite", seed)
        seeds = [rng.between(DRAWN_SEEDS[0], DRAWN_SEEDS[-1]) for _ in range(self.draws)]
        return self.ids + tuple(f"{family}-{each}" for family in self.families for each in seeds)


SUITES = {
    "maru": Suite(ids=tuple(f"{n:02}" for n in (*range(1, 10), 11, 12, 14, 15, 16, 17, 19))),
    "maru6": Suite(ids=("01", "04", "06", "07", "08", "19")),
    "fresh6": Suite(families=tuple(FAMILIES)),
    # A paired test needs six seeds to decide anything.
    "towers": Suite(ids=tuple(f"{TOWER}-{seed}" for seed in range(1, 9))),
    "new-towers": Suite(families=(TOWER,), draws=8),
}


@dataclass(frozen=True)
class Selection:
    tasks: tuple[Task, ...]  # in the order asked for, each once
    notices: tuple[str, ...]  # one for each task that was left out
    labels: dict[str, str]  # for each suite asked for, such as "maru6 (5 of 6)"
    seed: int  # of the families that were named without one


def select(
    names: Iterable[str],
    seed: int | None = None,
    unreadable: Unreadable | None = None,
    *,
    needs_key: bool = True,
) -> Selection:
    """`names` are suites, and whatever `find_task` takes. Without a seed, one is drawn."""
    seed = draw_seed() if seed is None else seed
    names = list(names)
    tasks = expand(names, seed, unreadable, needs_key=needs_key)
    keyless = {task.id for task in tasks if task.answer is None and needs_key}
    suites = [suite for name in names if (suite := _suite_name(name))]
    own = {task.suite: task.suite for task in tasks if task.suite}
    return Selection(
        tasks=tuple(task for task in tasks if task.id not in keyless),
        notices=tuple(
            f"task {task.id} ({task.title}) is left out, since it has no key; {fix_for(task)}"
            for task in tasks
            if task.id in keyless
        ),
        labels={suite: label(suite, keyless) for suite in suites} | own,
        seed=seed,
    )


def expand(
    names: Sequence[str], seed: int, unreadable: Unreadable | None = None, *, needs_key: bool = True
) -> list[Task]:
    """The tasks that `names` stand for, with or without a key."""
    tasks: dict[str, Task] = {}
    for task in (task for name in names for task in _tasks_of(name, seed, unreadable, needs_key)):
        first = tasks.setdefault(task.id, task)
        if first.model_copy(update={"suite": task.suite}) != task:
            problem = f"two different tasks have the id {task.id}"
            raise UsageError(one_line(f"{problem}; change the id in one's task.toml"))
        if not first.suite:
            tasks[task.id] = task
    return list(tasks.values())


def folder_suite_name(folder: Path) -> str:
    name = Path(os.path.abspath(folder)).name  # noqa: PTH100 (a link keeps its own name)
    return f"./{name}" if _suite_name(name) else name


def label(suite: str, left_out: Iterable[str]) -> str:
    """The suite's name, which says so if any of its members is among `left_out`."""
    members = set(SUITES[suite].members)
    present = len(members.difference(left_out))
    return suite if present == len(members) else f"{suite} ({present} of {len(members)})"


def _tasks_of(name: str, seed: int, unreadable: Unreadable | None, needs_key: bool) -> list[Task]:
    """A built-in name wins over a folder."""
    try:
        if suite := _suite_name(name):
            return [find_task(member, seed) for member in SUITES[suite].names_for(seed)]
        return [find_task(name, seed, also_known=SUITES, needs_key=needs_key)]
    except UsageError as error:
        path = expanded(name).absolute()
        if name and (folders := tasks_below(path)):  # an empty name is not the folder `.`
            tasks = expand(list(map(str, folders)), seed, unreadable, needs_key=needs_key)
            return [task.model_copy(update={"suite": folder_suite_name(path)}) for task in tasks]
        if unreadable is None:
            raise
        unreadable(name, error)
        return []


def _suite_name(name: str) -> str | None:
    folded = name.strip().casefold()
    return folded if folded in SUITES else None
