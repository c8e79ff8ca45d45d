"""What the sweeps planned and have no score for. It may have left no attempt to show that."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from nxrev_core.storage.sweeps import Cell
from nxrev_report.attempts.grouping import GroupedAttempt
from nxrev_report.attempts.loading import LoadedRuns
from nxrev_report.attempts.suites import DEMO_SUITE
from nxrev_tasks.families.registry import FAMILY_NAMES, TOWER

_GENERATED_ID = re.compile(f"({'|'.join(FAMILY_NAMES)})-(?:hidden)?[0-9x]+")


@dataclass(frozen=True)
class Shortfall:
    # By the row's name and whether it is a tower's.
    attempts: Counter[tuple[str, bool]] = field(default_factory=Counter)
    tasks: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # never tried
    sweeps: list[str] = field(default_factory=list)  # such as "nightly (2 of 12)"


def shortfall(loaded: LoadedRuns, attempts: Sequence[GroupedAttempt]) -> Shortfall:
    found, filters = Shortfall(), loaded.filters
    if filters.since:
        return found
    done, rows, tried = defaultdict(set), defaultdict(set), defaultdict(set)
    for each in attempts:
        attempt = each.row.attempt
        cell = Cell.of(attempt, attempt.task.id, attempt.repeat)
        rows[attempt.sweep, _model_part(cell), each.row.is_tower].add(each.model.name)
        tried[each.model.name].add(attempt.task.family_or_id)
        if not each.row.is_fault:
            done[attempt.sweep].add(cell)
    shown = {each.row.attempt.model.name.casefold() for each in attempts}
    any_scripted = any(each.row.attempt.model.scripted for each in attempts)
    wanted = {name for suite in filters.suites for name in (suite.name, *suite.members)}
    any_demo = any(DEMO_SUITE.holds(each.row.attempt.task) for each in attempts)
    known = {each.row.attempt.task.id: each.row.attempt.task.family_or_id for each in attempts}
    for sweep in loaded.sweeps:
        models = {
            each.name.casefold() for each in sweep.models if any_scripted or not each.scripted
        }
        names = {task: known.get(task) or _family_or_id(task) for task in sweep.tasks}
        planned = [
            cell
            for cell in sweep.cells()
            if cell.model in (shown if filters.models else models)
            and (
                not filters.suites
                or wanted & {cell.task, names[cell.task], sweep.suite_of.get(cell.task)}
            )
            and (any_demo or cell.task != DEMO_SUITE.name)
        ]
        missing = [cell for cell in planned if cell not in done[sweep.name]]
        if missing:
            found.sweeps.append(f"{sweep.name} ({len(missing):,} of {len(planned):,})")
        for cell in missing:
            is_tower = names[cell.task] == TOWER
            for row in rows[sweep.name, _model_part(cell), is_tower]:
                found.attempts[row, is_tower] += 1
                if not is_tower and names[cell.task] not in tried[row]:
                    found.tasks[row].add(names[cell.task])
    return found


def _model_part(cell: Cell) -> Cell:
    return cell._replace(task="", repeat=0)


def _family_or_id(task_id: str) -> str:
    generated = _GENERATED_ID.fullmatch(task_id)
    return generated[1] if generated else task_id
