"""Which suite a stored attempt's task belongs to."""

from dataclasses import dataclass
from functools import cache

from nxrev_core.errors import UsageError, did_you_mean
from nxrev_core.records.attempt import TaskConditions
from nxrev_tasks.library import DEMO, built_in_tasks
from nxrev_tasks.suites import SUITES

NO_SUITE = "other tasks"


@dataclass(frozen=True)
class ReportSuite:
    name: str
    members: tuple[str, ...]  # ids and families

    def member_for(self, task: TaskConditions) -> str | None:
        if shadows_a_built_in(task):
            return None
        return next((name for name in (task.id, task.family_or_id) if name in self.members), None)

    def holds(self, task: TaskConditions) -> bool:
        return self.member_for(task) is not None


DEMO_SUITE = ReportSuite(DEMO, (DEMO,))  # so that `--suite` can name it
_BUILT_IN = {name: ReportSuite(name, suite.members) for name, suite in SUITES.items()}
_SMALLEST_FIRST = sorted([*_BUILT_IN.values(), DEMO_SUITE], key=lambda suite: len(suite.members))


def find_suite(name: str) -> ReportSuite:
    known = _BUILT_IN | {DEMO: DEMO_SUITE}
    if suite := known.get(name.strip().casefold()):
        return suite
    hint = did_you_mean(name, known) or f"; there are: {', '.join(known)}"
    raise UsageError(f"there is no suite {name!r}{hint}")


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
