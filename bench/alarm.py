"""How often `nxrev compare` sounds, on simulated nights: when nothing changed, and after a fall.

Each night has three models on six tasks with five repeats, unless its row says otherwise.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from helpers.side_by_side import print_heading, print_row
from nxrev_report.alarm.permutation import Stratum, decide

NIGHTS = 10_000
AT_MOST, AT_LEAST = 0.05, 0.75
HIGH, LOW, HALF = (0.8,) * 6, (0.4,) * 6, (0.5,) * 6
UNEVEN = (0.02, 0.1, 0.4, 0.7, 0.95, 1.0)
HEIGHT = 32


class Scenario(NamedTuple):
    name: str
    rates: Sequence[float]  # of every model on each task
    fallen: Sequence[float] | None = None  # the first model's on the second night
    models: int = 3
    repeats: int = 5
    faults: float = 0  # the share of the second night's attempts that are lost
    seed_spread: float = 0  # how a task's rate varies with the night's seed, for all models alike
    height: int = 1  # above 1, scores are floors, and a repeat is another tower
    has_target: bool = True


SCENARIOS = (
    Scenario("equal, every task at 80%", HIGH),
    Scenario("equal, every task at 50%", HALF),
    Scenario("equal, tasks from 2% to 100%", UNEVEN),
    Scenario("equal, 1 model, 30 repeats", HALF, models=1, repeats=30),
    Scenario("equal, 10 models", HALF, models=10),
    Scenario("equal, and 30% of one night's attempts are faults", UNEVEN, faults=0.3),
    Scenario("equal, 8 new towers a night", (0.3,), repeats=8, height=HEIGHT),
    Scenario("equal at 50%, new seeds that move a task by 10 points (SD)", HALF, seed_spread=0.1),
    Scenario("the same, by 20 points", HALF, seed_spread=0.2, has_target=False),
    Scenario("one model falls from 80% to 40%", HIGH, LOW),
    Scenario("the same, on new seeds (10 points)", HIGH, LOW, seed_spread=0.1, has_target=False),
    Scenario("one model falls from 80% to 60%", HIGH, (0.6,) * 6, has_target=False),
)


def sounds(scenario: Scenario, rng: np.random.Generator) -> bool:
    """A fall counts as found only if the model that fell is named."""
    rates = np.tile(np.array(scenario.rates), (2, scenario.models, 1))
    if scenario.fallen:
        rates[1, 0] = scenario.fallen
    rates = np.clip(rates + rng.normal(0, scenario.seed_spread, (2, 1, rates.shape[2])), 0, 1)
    shape = (*rates.shape, scenario.repeats)
    before, after = rng.binomial(scenario.height, rates[..., None], shape).tolist()
    kept = rng.binomial(scenario.repeats, 1 - scenario.faults, rates.shape[1:]).tolist()
    tests = [
        [Stratum(was, now[:scored]) for was, now, scored in zip(*model, strict=True) if scored]
        for model in zip(before, after, kept, strict=True)
    ]
    worse = decide(tests).worse
    return worse[0] if scenario.fallen else any(worse)


def main() -> None:
    print_heading("Two nights", "The alarm sounds", "Target")
    for scenario in SCENARIOS:
        rng = np.random.default_rng(0)
        share = sum(sounds(scenario, rng) for _ in range(NIGHTS)) / NIGHTS
        met = share >= AT_LEAST if scenario.fallen else share < AT_MOST
        bound = f"at least {AT_LEAST:.0%}" if scenario.fallen else f"under {AT_MOST:.0%}"
        target = f"{bound}: {'met' if met else '**missed**'}" if scenario.has_target else ""
        print_row(scenario.name, f"{share:.1%}", target)
    print(f"\n{NIGHTS:,} pairs of nights for each row", flush=True)


if __name__ == "__main__":
    main()
