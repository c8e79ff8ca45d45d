"""From the loaded attempts to the report."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

from nxrev_core.records.attempt import Outcome, TaskConditions
from nxrev_core.storage import sweeps
from nxrev_report.attempts import grouping
from nxrev_report.attempts.disclosure import HiddenSeeds
from nxrev_report.attempts.loading import (
    AttemptFilters,
    AttemptRow,
    LoadedRuns,
    ReportSuite,
    path_under,
    started,
)
from nxrev_report.stats import breakdowns, leaderboard
from nxrev_report.stats.document import AttemptLine, Exclusion, ReportDocument, Select
from nxrev_report.stats.notes import METHOD, listed, notes
from nxrev_report.stats.tally import GroupedAttempt, grid_of, tokens


def build(
    runs: Path,
    loaded: LoadedRuns,
    filters: AttemptFilters,
    select: Select = "all",
    *,
    manifests: Sequence[sweeps.Sweep] = (),
    suites: Sequence[ReportSuite] = (),
    shadows: Callable[[TaskConditions], bool] = lambda _: False,
) -> ReportDocument:
    """`suites` are those to label. `shadows` tells a user's task that has a built-in one's id."""
    rows = loaded.rows
    attempts = [row.attempt for row in rows]
    models, tasks = grouping.models(attempts), grouping.tasks(rows, shadows)
    placed = [
        GroupedAttempt(a.name, b.name, row) for a, b, row in zip(models, tasks, rows, strict=True)
    ]
    groups = {each.name: each for each in models}
    grid = grid_of(placed, select)
    board = leaderboard.standings(grid, groups, select)
    grid = {each.name: grid[each.name] for each in board}
    summaries = tuple(breakdowns.tasks(grid, {each.name: each for each in tasks}))
    counted = {row.folder for own in grid.values() for each in own.values() for row in each.counted}
    scored = [row for row in rows if row.result.outcome is not Outcome.FAULT]
    left_out = {
        "faults, which are never scored": [r for r in rows if r.result.outcome is Outcome.FAULT],
        "passed over by --select best": [row for row in scored if row.folder not in counted],
    }
    return ReportDocument(
        nxrev=version("nxrev"),
        first_started_at=started(rows[0]),
        last_started_at=started(rows[-1]),
        select=select,
        filters=_options(filters, rows[0].hidden),
        suites=tuple(_label(suite, scored) for suite in suites),
        sweeps=tuple(dict.fromkeys(each.sweep for each in attempts if each.sweep)),
        notes=(
            *notes(board, summaries, groups.values(), select),
            *_unfinished(manifests, scored, filters, rows[0].hidden),
        ),
        method=METHOD,
        scored_tasks=sum(each.pass_rate is not None for each in summaries),
        leaderboard=tuple(board),
        tasks=summaries,
        cells=tuple(breakdowns.cells(grid)),
        comparisons=tuple(leaderboard.comparisons(grid, list(grid))),
        freshness=tuple(breakdowns.freshness(grid, shadows)),
        trend=tuple(breakdowns.trend(placed, select)),
        faults_by_provider=tuple(breakdowns.faults_by_provider(rows)),
        exclusions=loaded.exclusions
        + tuple(
            Exclusion(reason=reason, count=len(own), attempts=tuple(r.attempt.id for r in own))
            for reason, own in left_out.items()
            if own
        ),
        attempts=tuple(_line(runs, each, each.row.folder in counted) for each in placed),
    )


def _options(filters: AttemptFilters, hidden: HiddenSeeds) -> dict[str, tuple[str, ...]]:
    options = {
        "--sweep": tuple(map(hidden.in_text, filters.sweeps)),
        "--since": (filters.since.isoformat(),) if filters.since else (),
        "--suite": tuple(each.name for each in filters.suites),
        "--model": filters.models,
    }
    given = {option: values for option, values in options.items() if values}
    return given | ({"--scripted": ()} if filters.scripted else {})


def _label(suite: ReportSuite, scored: Sequence[AttemptRow]) -> str:
    tasks = (row.attempt.task for row in scored)
    present, size = (
        len({task.family_or_id for task in tasks if suite.holds(task)}),
        len(suite.members),
    )
    return suite.name if present == size else f"{suite.name} ({present} of {size})"


def _unfinished(
    manifests: Sequence[sweeps.Sweep],
    scored: Sequence[AttemptRow],
    filters: AttemptFilters,
    hidden: HiddenSeeds,
) -> Iterator[str]:
    """A model or a task that a sweep never reached has no attempt to show that it is missing."""
    if filters.since or filters.suites or filters.models:
        return
    done = defaultdict(set)
    for attempt in (row.attempt for row in scored):
        done[attempt.sweep].add(sweeps.Cell.of(attempt, attempt.task.id, attempt.repeat))
    scripted_shown = any(row.attempt.model.scripted for row in scored)
    short = []
    for sweep in manifests:
        shown = tuple(
            each for each in sweep.each_setup() if scripted_shown or not each.model.scripted
        )
        name, tasks = hidden.in_text(sweep.name), tuple(map(hidden.in_text, sweep.tasks))
        part = sweep.model_copy(update={"models": (), "setups": shown, "tasks": tasks})
        cells = set(part.cells())
        if missing := cells - done[name]:
            short.append(f"{name} ({len(missing):,} of {len(cells):,})")
    if short:
        yield f"Sweeps with planned attempts that have no score: {listed(short)}."


def _line(runs: Path, placed: GroupedAttempt, counted: bool) -> AttemptLine:
    row = placed.row
    finding = row.audit.finding if row.audit else None
    return AttemptLine(
        id=row.attempt.id,
        path=row.hidden.in_path(path_under(runs, row.folder)),
        model=placed.model,
        task=placed.task,
        sweep=row.attempt.sweep,
        repeat=row.attempt.repeat,
        started_at=started(row),
        outcome=row.result.outcome,
        cause=row.result.cause,
        counted=counted,
        private=row.attempt.task.private,
        provenance=finding.provenance if finding else None,
        origin=finding.origin if finding else None,
        calls=row.result.calls.counted,
        tokens=tokens(row),
        cost_usd=row.result.cost_usd,
        seconds=row.result.seconds,
    )
