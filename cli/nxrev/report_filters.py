"""The options that `report` and `export` share, as `AttemptFilters`."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache, partial

from nxrev_core.errors import UsageError, did_you_mean
from nxrev_core.records.attempt import TaskConditions
from nxrev_report.attempts.loading import AttemptFilters, ReportSuite
from nxrev_tasks.library import built_in_tasks
from nxrev_tasks.suites import SUITES


def filters_from(
    sweeps: Sequence[str] | None,
    since: str | None,
    suites: Sequence[str] | None,
    models: Sequence[str] | None,
    *,
    scripted: bool = False,
) -> AttemptFilters:
    return AttemptFilters(
        sweeps=tuple(sweeps or ()),
        since=None if since is None else _moment(since),
        suites=tuple({each.name: each for each in map(suite, suites or ())}.values()),
        models=tuple(models or ()),
        scripted=scripted,
    )


def suite(name: str) -> ReportSuite:
    folded = name.strip().casefold()
    if folded not in SUITES:
        hint = did_you_mean(name, SUITES) or f"; there are: {', '.join(SUITES)}"
        raise UsageError(f"there is no suite {name!r}{hint}")
    return ReportSuite(folded, SUITES[folded].members, partial(_holds, folded))


def shadows(task: TaskConditions) -> bool:
    """Whether it is a user's task with a built-in one's id. Not every machine knows the hashes."""
    return _titles().get(task.id, task.title) != task.title


def _holds(name: str, task: TaskConditions) -> bool:
    if task.origin:
        return task.origin.family in SUITES[name].families or task.id in SUITES[name].ids
    return task.id in SUITES[name].ids and not shadows(task)


@cache
def _titles() -> dict[str, str]:
    return {task.id: task.title for task in built_in_tasks()}


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        examples = "2026-01-31 or 2026-01-31T18:00+01:00"
        raise UsageError(f"--since {text!r} is no date; give one like {examples}") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
