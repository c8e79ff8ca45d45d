"""`nxrev sweep`: plain lines on standard error as it goes, and a table at the end."""

import json
import sys
from collections.abc import Sequence
from statistics import fmean

from nxrev.render.columns import aligned
from nxrev.render.privacy import to_print
from nxrev.render.terminal import discard_output, model_label, say, summary
from nxrev_core.records.attempt import Outcome
from nxrev_core.storage.folder import AttemptFolder
from nxrev_core.storage.sweeps import Sweep
from nxrev_core.text import dollars, one_line
from nxrev_runner.attempt.execution import Observer, StoredResult
from nxrev_runner.sweep.launch import SweepState
from nxrev_runner.sweep.planning.estimate import Estimate
from nxrev_runner.sweep.planning.resolve import Resolved
from nxrev_runner.sweep.planning.unfinished import runnable_cells
from nxrev_runner.sweep.scheduling.driver import CAP_SPENT
from nxrev_runner.sweep.tally import SetupTotals, doubts_about_keys, totals_by_setup

_HEADINGS = ("pass", "fail", "no answer", "not scored", "faults", "tokens in", "tokens out", "cost")


def print_plan(
    resolved: Resolved, found: Sequence[Estimate], jobs: int | str, *, as_json: bool
) -> None:
    for line in (*resolved.notices, *(f"left out: {each}" for each in resolved.problems)):
        say(line)
    planned = resolved.sweep
    total = len(planned.cells())
    lines = [
        _title(planned),
        f"tasks: {one_line(', '.join(planned.tasks), 2000)}",
        f"{total} cells, {total - len(resolved.unscored)} scored, "
        f"{sum(each.cells for each in found)} attempts to run, {jobs} at a time",
    ]
    if any(task.floors for task in resolved.tasks):
        # A salt that is not stored yet will be another when the sweep starts.
        known_hash = resolved.stored and planned.seed_hash
        later = "printed before the first attempt, since a dry run has no salt"
        lines.append(f"the salted hash of its seed: {known_hash or later}")
    for each in found:
        name = model_label(each.setup.name, each.setup.model.scripted)
        cost = "cost unknown" if each.dollars is None else f"about {dollars(each.dollars)}"
        lines.append(f"{name}: {each.cells} to run, {cost} ({each.basis})")
    known = [each.dollars for each in found if each.dollars is not None]
    cost = dollars(sum(known)) if known else "unknown"
    rest = ", plus what is unknown" if 0 < len(known) < len(found) else ""
    cap = f"; the cap is {dollars(planned.max_total_cost)}" if planned.max_total_cost else ""
    _print([*lines, f"estimated cost: {cost}{rest}{cap}"], aside=as_json)


class SweepLog(Observer):
    def __init__(self, as_json: bool, show_answers: bool) -> None:
        self._as_json, self._show_answers = as_json, show_answers

    def say(self, line: str) -> None:
        say(line)

    def kept(self, result: StoredResult) -> None:
        if self._as_json:
            _print([json.dumps(self._shown(result).model_dump(), default=str)])

    def finished(self, result: StoredResult) -> None:
        head, *details = summary(self._shown(result)).plain.split("\n")
        say(f"attempt {result.id}: {' | '.join([head, *details])}")
        self.kept(result)

    def _shown(self, result: StoredResult) -> StoredResult:
        return to_print(result, AttemptFolder(result.path), show_answers=self._show_answers)


def print_totals(state: SweepState, as_json: bool, left_out: int) -> bool:
    totals = list(totals_by_setup(state.sweep, state.entries))
    lines = [["model", *_HEADINGS], *map(_cells, totals)]
    if any(row.floors for row in totals):
        means = (f"{fmean(row.floors):.1f}" if row.floors else "-" for row in totals)
        for line, cell in zip(lines, ("mean floors", *means), strict=True):
            line.insert(1, cell)
    table = aligned(lines, left=1)
    _print([_title(state.sweep), *table], aside=as_json)
    if ungraded := sum(row.outcomes[Outcome.UNGRADED] for row in totals):
        say(f"cells that are ungraded: {ungraded}; `nxrev rescore` grades those whose key is known")
    for doubt in doubts_about_keys(state.entries):
        say(doubt)
    if (unscored := sum(row.unscored for row in totals)) > left_out:
        if state.stopped:
            say(f"the sweep stopped: {state.stopped}")
        say(f"cells not scored: {unscored}; {_how_to_go_on(state)}")
    return not unscored


def _how_to_go_on(state: SweepState) -> str:
    resume = f"`nxrev sweep --resume --name {state.sweep.name}`"
    if state.stopped == CAP_SPENT:
        return f"to go on, run {resume} with a higher --max-total-cost"
    if state.stopped or (runnable_cells(state.sweep, state.entries) and not state.problems):
        return f"the same command goes on with it, and so does {resume} on another day"
    return f"their model or task cannot run; once that is mended, run {resume}"


def _title(sweep: Sweep) -> str:
    suites = "".join(f", {label}" for label in sweep.suites.values())
    variants = len({each.variant for each in sweep.each_setup()} - {None})
    crossed = f", variants {variants}" if variants else ""
    size = f"models {len(sweep.models)}{crossed}, tasks {len(sweep.tasks)}, repeats {sweep.repeats}"
    return one_line(f"sweep {sweep.name}{suites}: {size}, seed {sweep.seed}")


def _cells(row: SetupTotals) -> list[str]:
    scored = (row.outcomes[each] for each in (Outcome.PASS, Outcome.FAIL, Outcome.NO_ANSWER))
    numbers = (f"{count:,}" for count in (*scored, row.unscored, row.faults))
    tokens = [f"{count:,}" for count in (row.tokens_in, row.tokens_out)]
    if not row.tokens_are_complete:
        tokens = ["not reported" if each == "0" else f"at least {each}" for each in tokens]
    at_least = "" if row.cost_is_complete else "at least "
    cost = "not reported" if row.cost is None else at_least + dollars(row.cost)
    return [model_label(row.setup.name, row.setup.model.scripted), *numbers, *tokens, cost]


def _print(lines: Sequence[str], *, aside: bool = False) -> None:
    stream = sys.stderr if aside else sys.stdout
    try:
        print(*lines, sep="\n", file=stream, flush=True)
    except OSError:  # a reader that left is no reason to lose a sweep
        discard_output(stream.fileno())
