"""What a sweep's open cells would cost. It spends nothing, and leaves nothing behind."""

import asyncio
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from nxrev_core.errors import HarnessError, UsageError
from nxrev_core.records.attempt import ModelSettings, Outcome, Result
from nxrev_core.records.limits import Limits
from nxrev_core.records.setup import Setup
from nxrev_core.storage.sweeps import Entry, Sweep
from nxrev_runner.attempt.services import open_harness
from nxrev_runner.sandbox.local import LocalBackend
from nxrev_runner.sweep.planning.resolve import Resolved, upstream_of

# A guess at one call, for when no attempt has been stored yet.
GUESSED_INPUT, GUESSED_OUTPUT = 30_000, 1_500


@dataclass(frozen=True)
class Estimate:
    setup: Setup
    cells: int
    dollars: float | None
    basis: str


def estimates(resolved: Resolved, say: Callable[[str], None]) -> Iterator[Estimate]:
    sweep, readable = resolved.sweep, {task.id for task in resolved.tasks}
    unscored = [cell for cell in resolved.unscored if cell.task in readable]
    priced = asyncio.run(_with_prices(sweep, say))
    for setup in sweep.each_setup():
        tasks = [cell.task for cell in unscored if cell.belongs_to(setup)]
        checked = setup.model_copy(update={"model": priced[setup.model]})
        yield estimate(checked, tasks, resolved.history)


def estimate(setup: Setup, tasks: Sequence[str], history: Sequence[Entry]) -> Estimate:
    """`tasks` has one id for each attempt to come."""
    model, limits = setup.model, setup.limits
    if model.scripted or not tasks:
        return Estimate(setup, len(tasks), 0, "no call to pay for")
    real = [e for e in history if e.result.outcome is not Outcome.FAULT and not e.result.scripted]
    own = [entry for entry in real if entry.attempt.model.id.casefold() == model.id.casefold()]
    known = (entry.attempt.model.prices for entry in reversed(own))
    prices = model.prices or next(filter(None, known), None)
    if prices is None:
        costs = [(e.result, e.result.cost_usd) for e in own if e.result.cost_usd is not None]
        basis = f"the cost of its {len(costs)} earlier attempts"
        if not costs:
            return Estimate(setup, len(tasks), None, "no prices, and no earlier cost")
        return Estimate(setup, len(tasks), _total(costs, tasks, limits), basis)
    source = "today's prices" if model.prices else "stored prices"
    for entries, whose in ((own, "its"), (real, "other models'")):
        costs = [
            (each, each.tokens.input * prices.input + each.tokens.output * prices.output)
            for each in (entry.result for entry in entries)
            if each.tokens.input
        ]
        if costs:
            basis = f"{source}, and the tokens of {whose} {len(costs)} earlier attempts"
            return Estimate(setup, len(tasks), _total(costs, tasks, limits), basis)
    calls = limits.max_calls
    one = calls * (GUESSED_INPUT * prices.input + GUESSED_OUTPUT * prices.output)
    guess = f"a guess: {calls} calls of {GUESSED_INPUT:,} tokens in and {GUESSED_OUTPUT:,} out"
    return Estimate(setup, len(tasks), len(tasks) * _capped(one, limits), f"{source}, and {guess}")


def _total(costs: Sequence[tuple[Result, float]], tasks: Sequence[str], limits: Limits) -> float:
    """By the mean on the same task, or else on all."""
    overall = [cost for _, cost in costs]
    means = {
        task: fmean([cost for result, cost in costs if result.task == task] or overall)
        for task in set(tasks)
    }
    return sum(_capped(means[task], limits) for task in tasks)


def _capped(dollars: float, limits: Limits) -> float:
    return min(dollars, limits.max_cost or dollars)


async def _with_prices(
    sweep: Sweep, say: Callable[[str], None]
) -> dict[ModelSettings, ModelSettings]:
    """A proxy of our own needs no sandbox, so nothing is installed for this."""
    models = {each.model: each.model for each in sweep.each_setup()}
    try:
        if upstream := upstream_of(sweep):
            with tempfile.TemporaryDirectory() as nowhere:
                async with open_harness(LocalBackend(say), {}, Path(nowhere), upstream) as harness:
                    for model in models:
                        try:
                            models[model] = await harness.check_model(model)
                        except UsageError as error:
                            say(f"warning: {model.name} would not run: {error}")
    except (UsageError, HarnessError) as error:
        say(f"warning: the models were not checked: {error}")
    return models
