"""A sweep's totals for each model and variant, and the signs of a wrong key."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nxrev_core.records.attempt import Outcome, Verdict
from nxrev_core.records.setup import Setup
from nxrev_core.storage.sweeps import Entry, Sweep, scores
from nxrev_core.text import one_line


@dataclass(frozen=True)
class SetupTotals:
    setup: Setup
    outcomes: Counter[Outcome]  # of its cells
    unscored: int
    # Over all its attempts, since faults are paid for too.
    faults: int
    tokens_in: int
    tokens_out: int
    cost: float | None  # what was reported
    cost_is_complete: bool
    tokens_are_complete: bool
    floors: tuple[int, ...]  # of its scored cells on towers, which `outcomes` counts too


def totals_by_setup(sweep: Sweep, entries: Sequence[Entry]) -> Iterator[SetupTotals]:
    scored = scores(entries)
    every_cell = sweep.cells()
    for setup in sweep.each_setup():
        cells = [cell for cell in every_cell if cell.belongs_to(setup)]
        results = [entry.result for entry in entries if entry.cell.belongs_to(setup)]
        costs = [each.reported_cost_usd for each in results if each.reported_cost_usd is not None]
        counted = [scored[cell].result for cell in cells if cell in scored]
        yield SetupTotals(
            setup=setup,
            outcomes=Counter(each.outcome for each in counted),
            unscored=sum(cell not in scored for cell in cells),
            faults=sum(each.outcome is Outcome.FAULT for each in results),
            tokens_in=sum(each.tokens.input for each in results),
            tokens_out=sum(each.tokens.output for each in results),
            cost=sum(costs) if costs else None,
            cost_is_complete=all(r.cost_usd is not None or not r.calls.counted for r in results),
            tokens_are_complete=all(each.known_tokens for each in results),
            floors=tuple(each.floors.opened for each in counted if each.floors),
        )


def doubts_about_keys(entries: Sequence[Entry]) -> Iterator[str]:
    models: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for entry in entries:
        for each in entry.result.submissions:
            if each.verdict is Verdict.REJECTED:
                models[entry.cell.task, each.answer.strip()].add(entry.attempt.model.name)
    private = {entry.cell.task for entry in entries if entry.attempt.task.private}
    for (task, answer), names in sorted(models.items()):
        if len(names) > 1:
            quoted = "" if task in private else f" ({one_line(answer, 100)})"
            yield (
                f"warning: {' and '.join(sorted(names))} had the same answer rejected on task "
                f"{task}{quoted}; the key may be wrong: see `nxrev rescore`"
            )
