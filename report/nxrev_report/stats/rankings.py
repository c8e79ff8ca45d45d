"""Ranks within a suite, so that running a further suite neither wins nor costs a rank."""

from collections.abc import Collection, Iterator, Mapping
from fractions import Fraction

from nxrev_report.attempts.suites import suites_of
from nxrev_report.stats import estimates
from nxrev_report.stats.document import SuiteRanking, SuiteRow
from nxrev_report.stats.tally import Grid, among, scores_of

Scores = Mapping[str, Mapping[str, Fraction]]  # by model, then by task


def ranks_on(scores: Scores, tasks: Collection[str]) -> dict[str, int]:
    """Of the models that have a score on each of the tasks."""
    complete = {model: own for model, own in scores.items() if tasks and own.keys() >= {*tasks}}
    return estimates.ranks(
        {model: estimates.mean([own[task] for task in tasks]) for model, own in complete.items()}
    )


def is_tied(model: str, ranks: Mapping[str, int]) -> bool:
    return list(ranks.values()).count(ranks.get(model, 0)) > 1


def headline_suites(grid: Grid) -> list[str] | None:
    """The suites to which the leaderboard is narrowed, or None if it takes all tasks.

    It is narrowed to those that the most rows tried, if that lets it rank more of them.
    """
    suite = {task: names[0] for task, names in _suites(grid).items()}
    tried: dict[str, set[str]] = {name: set() for name in sorted(suite.values())}
    for model, cells in grid.items():
        for task in cells:
            tried[suite[task]].add(model)
    scores = {model: scores_of(cells) for model, cells in grid.items()}
    scored = {task for own in scores.values() for task in own}

    def reach(names: Collection[str]) -> tuple[int, int]:
        tasks = {task for task in scored if suite[task] in names}
        return len(ranks_on(scores, tasks)), len(tasks)

    choices = [[name for name in tried if tried[name] >= models] for models in tried.values()]
    best = max(choices, key=reach, default=[])
    return best if reach(best)[0] > max(1, reach(tried)[0]) else None


def tasks_in(grid: Grid, suites: Collection[str] | None) -> set[str]:
    return {task for task, names in _suites(grid).items() if suites is None or names[0] in suites}


def suite_rankings(grid: Grid) -> Iterator[SuiteRanking]:
    """None for a single suite, whose ranking is the leaderboard."""
    suites = _suites(grid)
    present = sorted({names[0] for names in suites.values()})
    for suite in present if len(present) > 1 else ():
        members = {task for task, names in suites.items() if suite in names}
        scores = {model: scores_of(among(cells, members)) for model, cells in grid.items()}
        tasks = {task for own in scores.values() for task in own}
        ranks = ranks_on(scores, tasks)
        rows = [
            SuiteRow(
                name=model,
                rank=ranks.get(model),
                tied=is_tied(model, ranks),
                pass_rate=estimates.rate(own.values()),
            )
            for model, own in scores.items()
            if own
        ]
        if rows:
            rows.sort(key=lambda row: (row.rank is None, row.rank or 0, row.name))
            yield SuiteRanking(suite=suite, scored_tasks=len(tasks), rows=tuple(rows))


def _suites(grid: Grid) -> dict[str, list[str]]:
    """The suite of each task. A folder's task that was also run by itself is still the folder's."""
    tasks = {}
    for cells in grid.values():
        for name, cell in cells.items():
            for task in (row.attempt.task for row in cell.rows):
                if task.suite or name not in tasks:
                    tasks[name] = task
    return {name: suites_of(task) for name, task in tasks.items()}
