"""Named sets of tasks, and the choice of tasks for a sweep."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nxrev_core.errors import UsageError
from nxrev_core.taskspec.task import Task
from nxrev_core.text import one_line
from nxrev_tasks.families.registry import FAMILIES
from nxrev_tasks.keys.local import fix_for
from nxrev_tasks.library import draw_seed, find_task


@dataclass(frozen=True)
class Suite:
    ids: tuple[str, ...] = ()
    families: tuple[str, ...] = ()  # each gives one task for a seed

    @property
    def members(self) -> tuple[str, ...]:
        return self.ids + self.families


SUITES = {
    "maru": Suite(ids=tuple(f"{n:02}" for n in (*range(1, 10), 11, 12, 14, 15, 16, 17, 19))),
    "maru6": Suite(ids=("01", "04", "06", "07", "08", "19")),
    "fresh6": Suite(families=tuple(FAMILIES)),
}


@dataclass(frozen=True)
class Selection:
    tasks: tuple[Task, ...]  # in the order asked for, each once, all with a key
    notices: tuple[str, ...]  # one for each task that was left out
    labels: dict[str, str]  # for each suite asked for, such as "maru6 (5 of 6)"
    seed: int  # of the families that were named without one


def select(names: Iterable[str], seed: int | None = None) -> Selection:
    """`names` are suites, and whatever `find_task` takes. Without a seed, one is drawn."""
    seed = draw_seed() if seed is None else seed
    names = list(names)
    tasks = expand(names, seed)
    keyless = {task.id for task in tasks if task.answer is None}
    suites = [suite for name in names if (suite := _suite_name(name))]
    return Selection(
        tasks=tuple(task for task in tasks if task.id not in keyless),
        notices=tuple(
            f"task {task.id} ({task.title}) is left out, since it has no key; {fix_for(task)}"
            for task in tasks
            if task.id in keyless
        ),
        labels={suite: label(suite, keyless) for suite in suites},
        seed=seed,
    )


def expand(names: Sequence[str], seed: int) -> list[Task]:
    """The tasks that `names` stand for, with or without a key."""
    tasks: dict[str, Task] = {}
    for name in names:
        suite = _suite_name(name)
        for member in SUITES[suite].members if suite else [name]:
            task = find_task(member, seed, also_known=SUITES)
            if tasks.setdefault(task.id, task) != task:
                problem = f"two different tasks have the id {task.id}"
                raise UsageError(one_line(f"{problem}; change the id in one's task.toml"))
    return list(tasks.values())


def label(suite: str, left_out: Iterable[str]) -> str:
    """The suite's name, which says so if any of its members is among `left_out`."""
    members = set(SUITES[suite].members)
    present = len(members.difference(left_out))
    return suite if present == len(members) else f"{suite} ({present} of {len(members)})"


def _suite_name(name: str) -> str | None:
    folded = name.strip().casefold()
    return folded if folded in SUITES else None
