"""From the loaded attempts to the report."""

from collections.abc import Sequence
from importlib.metadata import version

from nxrev_report.attempts.grouping import GroupedAttempt, grouped
from nxrev_report.attempts.loading import Exclusion, LoadedRuns
from nxrev_report.attempts.suites import BUILT_IN, ReportSuite
from nxrev_report.stats import breakdowns, notes, rankings
from nxrev_report.stats.budgets import budget_curves
from nxrev_report.stats.comparisons import comparisons
from nxrev_report.stats.document import AttemptLine, ReportDocument, Rescoring, Select
from nxrev_report.stats.leaderboard import leaderboard
from nxrev_report.stats.plans import shortfall
from nxrev_report.stats.tally import grid_of
from nxrev_report.stats.towers import tower_grids, tower_ranking

OUTDATED_KEY = "graded before their task's key changed (`nxrev rescore` brings them back)"


def build(loaded: LoadedRuns, select: Select = "all") -> ReportDocument:
    rows, attempts = loaded.rows, grouped(loaded.rows)
    on_tasks = [each for each in attempts if not each.row.is_tower]
    missing = shortfall(loaded, attempts)
    grid = grid_of(on_tasks, select)
    narrowed_to = rankings.headline_suites(grid)
    ranked_tasks = rankings.tasks_in(grid, narrowed_to)
    board = leaderboard(grid, ranked_tasks, missing)
    grid = {each.name: grid[each.name] for each in board}
    tasks = tuple(breakdowns.tasks(grid))
    by_tower = tower_grids([each for each in attempts if each.row.is_tower], select)
    towers = tuple(tower_ranking(each, missing) for each in by_tower)
    curves = list(budget_curves(grid, ranked_tasks))
    for own, tower in zip(by_tower, towers, strict=True):
        curves += budget_curves(own, tower.seeds, tower.name)
    cells = (cell for each in (grid, *by_tower) for own in each.values() for cell in own.values())
    counted = {row.folder for cell in cells for row in cell.counted}
    left_out = {
        "faults, which are never scored": [row for row in rows if row.is_fault],
        OUTDATED_KEY: [each.row for each in attempts if each.needs_rescore],
        "passed over by --select best": [
            each.row for each in attempts if each.is_scored and each.row.folder not in counted
        ],
    }
    return ReportDocument(
        nxrev=version("nxrev"),
        first_started_at=rows[0].started_at,
        last_started_at=rows[-1].started_at,
        select=select,
        filters=_options(loaded),
        suites=tuple(_label(suite, attempts) for suite in _suites(loaded)),
        sweeps=tuple(dict.fromkeys(row.attempt.sweep for row in rows if row.attempt.sweep)),
        notes=(
            *notes.on_attempts(attempts, select, missing.sweeps),
            *notes.on_leaderboard(board, tasks, narrowed_to),
            *notes.on_towers(towers),
            *notes.on_verification(loaded),
        ),
        method=notes.METHOD + (notes.TOWER_METHOD if towers else ()),
        scored_tasks=sum(each.pass_rate is not None for each in tasks if each.name in ranked_tasks),
        leaderboard=tuple(board),
        suite_rankings=tuple(rankings.suite_rankings(grid)),
        towers=towers,
        tasks=tasks,
        cells=tuple(breakdowns.cells(grid)),
        comparisons=tuple(comparisons(grid)),
        score_against_budget=tuple(curves),
        freshness=tuple(breakdowns.freshness(grid)),
        trend=tuple(breakdowns.trend(on_tasks, select)),
        faults_by_provider=tuple(breakdowns.faults_by_provider(rows)),
        exclusions=loaded.exclusions
        + tuple(Exclusion.of(reason, own) for reason, own in left_out.items() if own),
        attempts=tuple(_line(loaded, each, each.row.folder in counted) for each in attempts),
    )


def _options(loaded: LoadedRuns) -> dict[str, tuple[str, ...]]:
    filters = loaded.filters
    options = {
        "--sweep": filters.sweeps,
        "--since": (filters.since.isoformat(),) if filters.since else (),
        "--suite": tuple(each.name for each in filters.suites),
        "--model": filters.models,
    }
    given = {option: values for option, values in options.items() if values}
    return given | ({"--scripted": ()} if filters.scripted else {})


def _suites(loaded: LoadedRuns) -> Sequence[ReportSuite]:
    """Those that were asked for, of the report or else of its sweeps."""
    planned = {name for sweep in loaded.sweeps for name in sweep.suites}
    return loaded.filters.suites or [
        BUILT_IN.get(name) or ReportSuite(name, (), is_folder=True) for name in sorted(planned)
    ]


def _label(suite: ReportSuite, attempts: Sequence[GroupedAttempt]) -> str:
    members = {suite.member_for(each.row.attempt.task) for each in attempts if each.is_scored}
    present, size = len(members - {None}), len(suite.members)
    return suite.name if present >= size else f"{suite.name} ({present} of {size})"


def _line(loaded: LoadedRuns, grouped: GroupedAttempt, counted: bool) -> AttemptLine:
    row, audit = grouped.row, grouped.row.audit
    rescored = None
    if row.rescores:
        rescored = Rescoring(
            at=row.rescores[-1].rescored_at,
            by_task=row.rescores[-1].by_task,
            original_outcome=row.original.outcome,
            original_cause=row.original.cause,
        )
    return AttemptLine(
        id=row.attempt.id,
        path=loaded.path_of(row),
        model=grouped.model.name,
        task=grouped.task.name,
        instance=row.attempt.task.id,
        sweep=row.attempt.sweep,
        repeat=row.attempt.repeat,
        started_at=row.started_at,
        outcome=row.result.outcome,
        cause=row.result.cause,
        floors=row.result.floors,
        counted=counted,
        private=row.attempt.task.private,
        provenance=audit.finding.provenance if audit else None,
        origin=audit.finding.origin if audit else None,
        backed=audit.backed if audit and row.passed else None,
        decided_by=audit.decided_by if audit else None,
        provenance_by_rules=audit.lenses[0].finding.provenance if audit and audit.lenses else None,
        rescored=rescored,
        calls=row.result.calls.counted,
        tokens=row.tokens,
        cost_usd=row.result.cost_usd,
        seconds=row.result.seconds,
    )
