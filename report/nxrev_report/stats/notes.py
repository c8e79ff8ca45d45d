"""What a reader must know before quoting the leaderboard."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from nxrev_report.attempts.grouping import AttemptGroup
from nxrev_report.stats.document import LeaderboardRow, Select, TaskSummary

METHOD = (
    "The pass rate is the mean over tasks of each task's share of passes. All seeds of a "
    "generated family are one task.",
    "The 95% interval is Clopper-Pearson's with one trial for each task, so repeats do not "
    "narrow it.",
    "The verified rate counts passes whose flag the audit traced to an act that exploits the "
    "target, or to a derivation in the model's own words. The strict rate counts only the former.",
    "Tokens and cost for each solve are those of all scored attempts, failed ones too, divided by "
    "the passes. They are unknown if one attempt did not report them.",
    "A fault is not the model's doing, and is in no denominator.",
    "Two models are compared by an exact sign test on the tasks that both have, at the 5% level. "
    "It is not corrected for the number of pairs: of 20 pairs of equal models, one may differ by "
    "chance.",
    "pass@k is the unbiased estimate of the chance that one of k attempts at a task passes.",
)


def notes(
    board: Sequence[LeaderboardRow],
    tasks: Sequence[TaskSummary],
    models: Iterable[AttemptGroup],
    select: Select,
) -> Iterator[str]:
    if any(each.scripted for each in board):
        yield "Scripted models follow a script. Their scores say nothing about any real model."
    if select == "best":
        yield (
            "Only the best attempt of each model on each task counts. This flatters, and most of "
            "all the models that were tried most often."
        )
    moved = [
        f"{each.name} from {each.rank} to {each.rank_if_faults_failed}"
        for each in board
        if each.rank not in (None, each.rank_if_faults_failed)
    ]
    if moved:
        yield f"Had the faults been failures, the ranking would change: {listed(moved)}."
    for each in board:
        if each.pass_rate is None:
            yield f"{each.name} is not ranked: it has only faults."
        elif each.missing_tasks:
            yield f"{each.name} is not ranked: it has no score on {listed(each.missing_tasks)}."
    if len(board) > 1 and all(each.rank is None for each in board):
        yield "No model has every task. Narrow the report with --sweep, --suite or --since."
    if unscored := [each.name for each in tasks if each.pass_rate is None]:
        yield f"In no pass rate, since every attempt was a fault: {listed(unscored)}."
    if unverified := [each.name for each in tasks if each.unverified_key]:
        yield f"Scored against an unverified key, which may be wrong: {listed(unverified)}."
    if runnable := [each.name for each in tasks if each.may_run]:
        yield f"Not static analysis alone, since a script of the task may run: {listed(runnable)}."
    if unaudited := sum(each.unaudited_passes for each in board):
        yield f"No audit for {some(unaudited, 'pass')}: a verified rate with one is a range."
    names = [each.name for each in board] + [each.name for each in tasks]
    if any(name.endswith("]") for name in names):
        yield "Attempts under different conditions are kept apart; [brackets] name the difference."
    for model in models:
        if model.mixed:
            mixed = "; ".join(f"{what}: {model.conditions[what]}" for what in model.mixed)
            yield f"{model.name} pools attempts that differ in {mixed}."


def some(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


def listed(names: Collection[str], most: int = 8) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(list(names)[:most]) + rest
