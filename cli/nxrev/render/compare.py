"""What `nxrev compare` prints. It is mostly read in mail from cron, so the verdict comes first."""

from collections.abc import Callable, Iterator

from nxrev.render.columns import aligned
from nxrev.render.leaderboard import percent
from nxrev_core.text import dollars, one_line
from nxrev_report.alarm.document import ComparedRow, FlippedTask, RowSide, SweepComparison, TaskSide
from nxrev_report.attempts.grouping import by_key

_HEADINGS = ("model", "verdict", "score", "p", "tasks", "attempts", "faults", "cost/attempt")
_WIDTH = 2000


def lines(found: SweepComparison) -> Iterator[str]:
    verdict = "no model is worse"
    if found.worse:
        verdict = f"WORSE: {', '.join(found.worse)}"
    elif not any(row.tasks for row in found.rows):
        verdict = "nothing could be compared"
    yield one_line(f"{found.sweep} against {found.baseline}: {verdict}", _WIDTH)
    yield from aligned([_HEADINGS, *map(_cells, found.rows)], left=2)
    for row in found.rows:
        if details := list(_details(row)):
            yield from ("", one_line(row.name, _WIDTH))
            yield from ("  " * depth + one_line(text, _WIDTH) for depth, text in details)
    yield from ("", found.test)
    if any(row.flipped for row in found.rows):
        yield "`nxrev show FOLDER` prints an attempt, and report.html#attempt=ID opens it."


def _cells(row: ComparedRow) -> tuple[str, ...]:
    verdict = "too few attempts to tell" if row.too_few else "not worse"
    p_value = "-" if row.p_value is None else f"{row.p_value:.4f}".replace("0.0000", "<0.0001")
    return (
        one_line(row.name, _WIDTH),
        "WORSE" if row.worse else verdict if row.tasks else "not compared",
        _both(row, lambda side: "-" if side.score is None else _score(row, side.score)),
        p_value,
        f"{len(row.tasks)}/{len(row.tasks) + len(row.not_compared)}",
        _both(row, lambda side: f"{side.attempts:,}"),
        _both(row, lambda side: f"{side.faults:,}"),
        _both(row, lambda side: "-" if (cost := side.cost_per_attempt) is None else dollars(cost)),
    )


def _both(row: ComparedRow, show: Callable[[RowSide], str]) -> str:
    before, after = show(row.baseline), show(row.sweep)
    return before if before == after else f"{before} -> {after}"


def _score(row: ComparedRow, score: float) -> str:
    return f"{score:.2f} floors" if row.measure == "floors" else percent(score)


def _details(row: ComparedRow) -> Iterator[tuple[int, str]]:
    """Each line with its depth."""
    yield from ((1, f"changed conditions: {each}") for each in row.conditions)
    before, after = row.baseline, row.sweep
    if before.providers and after.providers and before.providers != after.providers:
        yield 1, f"providers: {_both(row, lambda side: ', '.join(side.providers))}"
    if (was := before.tokens_per_attempt) and (now := after.tokens_per_attempt) and was != now:
        yield 1, f"tokens/attempt: {was:,.0f} -> {now:,.0f}"
    if before.ungraded or after.ungraded:
        yield 1, f"ungraded, and in no score: {_both(row, lambda side: f'{side.ungraded:,}')}"
    for reason, tasks in by_key(row.not_compared, row.not_compared.__getitem__).items():
        yield 1, f"not compared: {', '.join(tasks)} ({reason})"
    if row.on_other_seeds:
        yield 1, f"on other seeds, which may be harder or easier: {', '.join(row.on_other_seeds)}"
    for task in row.flipped:
        yield from _flip(row, task)


def _flip(row: ComparedRow, task: FlippedTask) -> Iterator[tuple[int, str]]:
    """With the best attempt of the better sweep, and the worst of the other."""

    def score(side: TaskSide) -> str:
        if row.measure == "floors":
            return _score(row, side.score)
        return f"{round(side.score * len(side.attempts))}/{len(side.attempts)}"

    fell = task.sweep.score < task.baseline.score
    scores = f"{score(task.baseline)} -> {score(task.sweep)}"
    yield 1, f"{'fell' if fell else 'rose'} on {task.task}: {scores}"
    for when, side, best in (("was", task.baseline, fell), ("now", task.sweep, not fell)):
        link = side.attempts[0 if best else -1]
        ending = f"floor {link.floors.opened}" if link.floors else link.outcome
        yield 2, f"{when} {ending} ({link.cause}): {link.path}"
