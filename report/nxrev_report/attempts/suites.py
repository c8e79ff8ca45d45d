"""Which suite a stored attempt's task belongs to."""

from dataclasses import dataclass
from functools import cache

from nxrev_core.records.attempt import TaskConditions
from nxrev_core.storage.places import expanded
from nxrev_tasks.folders import tasks_below
from nxrev_tasks.library import DEMO, built_in_tasks
from nxrev_tasks.suites import SUITES, expand, folder_suite_name

NO_SUITE = "tasks in no suite"


@dataclass(frozen=True)
class ReportSuite:
    name: str
    members: tuple[str, ...]  # ids and families; unknown for a folder that was given by its name
    is_folder: bool = False

    def member_for(self, task: TaskConditions) -> str | None:
        if self.is_folder:
            by_itself = task.from_folder and not task.suite and task.id in self.members
            return task.id if task.suite == self.name or by_itself else None
        if shadows_a_built_in(task):
            return None
        return next((name for name in (task.id, task.family_or_id) if name in self.members), None)

    def holds(self, task: TaskConditions) -> bool:
        return self.member_for(task) is not None


DEMO_SUITE = ReportSuite(DEMO, (DEMO,))  # so that `--suite` can name it
BUILT_IN = {name: ReportSuite(name, each.members) for name, each in SUITES.items()}
BUILT_IN[DEMO] = DEMO_SUITE
_SMALLEST_FIRST = sorted(BUILT_IN.values(), key=lambda suite: len(suite.members))


def find_suite(name: str) -> ReportSuite:
    """A built-in one, a folder of tasks, or the name that attempts have of such a folder."""
    if suite := BUILT_IN.get(name.strip().casefold()):
        return suite
    if name and tasks_below(folder := expanded(name)):
        tasks = expand([str(folder.absolute())], seed=0, unreadable=lambda _name, _error: None)
        return ReportSuite(folder_suite_name(folder), tuple(each.id for each in tasks), True)
    return ReportSuite(name, (), is_folder=True)


def suites_of(task: TaskConditions) -> list[str]:
    """The names of those that hold it, the smallest first. There is always one."""
    if task.suite:
        return [task.suite]
    return [suite.name for suite in _SMALLEST_FIRST if suite.holds(task)] or [NO_SUITE]


def shadows_a_built_in(task: TaskConditions) -> bool:
    """Whether it is a user's task with a built-in one's id. Not every machine knows the hashes."""
    return not task.origin and _titles().get(task.id, task.title) != task.title


@cache
def _titles() -> dict[str, str]:
    return {task.id: task.title for task in built_in_tasks()}
