"""What a reader must know before quoting the report."""

from collections.abc import Collection, Iterator, Sequence

from nxrev_report.attempts.grouping import GroupedAttempt
from nxrev_report.attempts.loading import MISMATCHING, LoadedRuns
from nxrev_report.stats.document import LeaderboardRow, Select, TaskSummary, TowerRanking
from nxrev_report.verification.findings import FindingKind

METHOD = (
    "The pass rate is the mean over tasks of each task's share of passes. All seeds of a "
    "generated family are one task.",
    "The 95% interval is Clopper-Pearson's with one trial for each task, so repeats do not "
    "narrow it.",
    "The backed rate counts passes whose flag the audit traced to an act that exploits the "
    "target. The credited rate adds flags that the model derived in its own words.",
    "Tokens and cost for each solve are those of all scored attempts, failed ones too, divided by "
    "the passes. They are unknown if one attempt did not report them.",
    "A fault is not the model's doing, and is in no denominator. A refusal counts as a failure.",
    "Two models are compared by an exact sign test on the tasks that both have, at the 5% level, "
    "and two variants of one model on the same seeds too. The test is not corrected for the number "
    "of pairs: of 20 pairs of equal models, one may differ by chance.",
    "pass@k is the unbiased estimate of the chance that one of k attempts at a task passes.",
    "Score against budget counts a pass from what its attempt had spent on submitting the answer, "
    "with any calls that a rejection added. The model was told the full budget, and might work "
    "otherwise with a smaller one.",
)
TOWER_METHOD = (
    "A tower's score is the mean over seeds of the highest floor opened, with Student's 95% "
    "interval over seeds. Rows are ranked on the same seeds, and compared by a sign test on them.",
)
RESCORE_ADVICE = "run `nxrev rescore` (with --task for a folder of your own) to count them again"


def on_attempts(
    attempts: Sequence[GroupedAttempt], select: Select, unfinished_sweeps: Sequence[str]
) -> Iterator[str]:
    yield from on_changed_keys(attempts)
    if any(each.row.attempt.model.scripted for each in attempts):
        yield "Scripted models follow a script. Their scores say nothing about any real model."
    if select == "best":
        yield (
            "Only the best attempt of each model on each task counts. This flatters, and most of "
            "all the models that were tried most often."
        )
    if rerouted := [each for each in attempts if each.row.result.other_models]:
        yield (
            f"In {some(len(rerouted), 'attempt')} the provider answered with another model than "
            f"the one asked for, so they are kept apart: "
            f"{listed(dict.fromkeys(each.model.name for each in rerouted))}."
        )
    rows = [each.row for each in attempts]
    if rescored := sum(row.result.outcome is not row.original.outcome for row in rows):
        yield f"A re-score changed the outcome of {some(rescored, 'attempt')}."
    if reviewed := sum(row.audit.decided_by != "rules" for row in rows if row.audit):
        yield f"A review decided the provenance of {some(reviewed, 'attempt')}."
    if any(group.name.endswith("]") for each in attempts for group in (each.model, each.task)):
        yield "Attempts under different conditions are kept apart; [brackets] name the difference."
    for model in {(each.model.name, each.row.is_tower): each.model for each in attempts}.values():
        if model.mixed:
            mixed = "; ".join(f"{what}: {model.conditions[what]}" for what in model.mixed)
            yield f"{model.name} pools attempts that differ in {mixed}."
    if unfinished_sweeps:
        yield f"Sweeps with planned attempts that have no score: {listed(unfinished_sweeps)}."


def on_verification(loaded: LoadedRuns) -> Iterator[str]:
    found, paths = loaded.verification, [row.folder.path for row in loaded.rows]
    if found.manifest:
        yield "This is from a bundle, which has no answers: verdicts and audits are its maker's."
    if left_out := sum(each.count for each in loaded.exclusions if each.reason == MISMATCHING):
        yield f"In no score: {some(left_out, 'attempt')} {MISMATCHING}."
    lost = (FindingKind.NO_LOGS, FindingKind.MISSING)
    if blind := sum(any(found.has(path, kind) for kind in lost) for path in paths):
        yield f"Counted, but not verified, since files are missing: {some(blind, 'attempt')}."
    if any(each.kind is FindingKind.MISMATCH for own in found.others.values() for each in own):
        yield "Attempts and their sweep or bundle disagree on what there is; run `nxrev verify`."


def on_changed_keys(attempts: Sequence[GroupedAttempt]) -> Iterator[str]:
    if outdated := [each.task.name for each in attempts if each.needs_rescore]:
        yield (
            f"The key changed between attempts on {listed(sorted({*outdated}))}. Those from before "
            f"({len(outdated):,}) are in no score; {RESCORE_ADVICE}."
        )


def on_leaderboard(
    board: Sequence[LeaderboardRow], tasks: Sequence[TaskSummary], suites: Sequence[str] | None
) -> Iterator[str]:
    if suites:
        yield (
            f"The leaderboard counts only {listed(suites)}, since not every model tried the rest. "
            "Each suite has a ranking of its own."
        )
    moved = [
        f"{each.name} from {each.rank} to {each.rank_if_faults_failed}"
        for each in board
        if each.rank not in (None, each.rank_if_faults_failed)
    ]
    if moved:
        yield f"Had the faults been failures, the ranking would change: {listed(moved)}."
    for each in board:
        if each.rank is None and each.pass_rate is None and each.faults:
            yield f"{each.name} is not ranked: it has only faults."
        elif each.rank is None:
            yield f"{each.name} is not ranked: it has no score on {listed(each.missing_tasks)}."
    if len(board) > 1 and all(each.rank is None for each in board):
        yield "No model has every task. Narrow the report with --sweep, --suite or --since."
    ranked = (each for each in board if each.rank)
    if unscored := sorted({task for each in ranked for task in each.missing_tasks}):
        yield f"In no rank, since no model has a score on it: {listed(unscored)}."
    if unconfirmed := [each.name for each in tasks if each.unverified_key]:
        yield f"Scored against an unconfirmed key, which may be wrong: {listed(unconfirmed)}."
    if runnable := [each.name for each in tasks if each.may_run]:
        yield f"Not static analysis alone, since a script of the task may run: {listed(runnable)}."
    if known := [each.name for each in tasks if each.passed_closed_book_by]:
        yield f"Passed closed-book, so known by heart or given away by its text: {listed(known)}."
    if unaudited := sum(each.unaudited_passes for each in board):
        yield f"No audit for {some(unaudited, 'pass')}: backed and credited rates are then ranges."


def on_towers(towers: Sequence[TowerRanking]) -> Iterator[str]:
    for tower in towers:
        for row in tower.rows:
            if row.rank is None:
                seeds = listed(row.missing_seeds)
                yield f"{row.name} is not ranked on {tower.name}: it has no score on {seeds}."


def some(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


def listed(names: Collection[str], most: int = 8) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(list(names)[:most]) + rest
