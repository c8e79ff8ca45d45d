from fractions import Fraction
from math import comb

import pytest
from scipy.stats import binom

from nxrev_report.stats import estimates


def single_trials(passes, tasks):
    return [Fraction(index < passes) for index in range(tasks)]


# Newcombe (1998), Statistics in Medicine 17:857, the four examples under Clopper-Pearson.
@pytest.mark.parametrize(
    ("passes", "tasks", "low", "high"),
    [
        (81, 263, 0.2527, 0.3676),
        (15, 148, 0.0578, 0.1617),
        (0, 20, 0, 0.1684),
        (1, 29, 0.0009, 0.1776),
    ],
)
def test_the_interval_has_the_published_values(passes, tasks, low, high):
    rate = estimates.rate(single_trials(passes, tasks))
    assert (rate.low, rate.high) == pytest.approx((low, high), abs=5e-5)


def test_one_task_says_almost_nothing():
    won, lost = estimates.rate([Fraction(1)]), estimates.rate([Fraction(0)])
    assert (won.low, won.high, lost.low, lost.high) == pytest.approx((0.025, 1, 0, 0.975))


@pytest.mark.parametrize("tasks", [1, 6, 16])
def test_the_interval_holds_the_truth_95_times_in_100(tasks):
    rates = [estimates.rate(single_trials(passes, tasks)) for passes in range(tasks + 1)]
    for truth in (step / 50 for step in range(51)):
        covering = [passes for passes, rate in enumerate(rates) if rate.low <= truth <= rate.high]
        assert binom.pmf(covering, tasks, truth).sum() >= 0.95


# The first is the table of Bentur et al. (2009), a textbook case: 2 * (1 + 8) / 256.
@pytest.mark.parametrize(
    ("wins", "losses", "p"), [(1, 7, 0.0703), (6, 0, 2 / 64), (5, 0, 2 / 32), (3, 3, 1), (0, 0, 1)]
)
def test_the_sign_test_is_mcnemars_exact_test(wins, losses, p):
    assert estimates.sign_test(wins, losses) == pytest.approx(p, abs=5e-5)


@pytest.mark.parametrize(
    ("k", "n", "c"), [(1, 10, 3), (5, 10, 3), (8, 10, 3), (2, 2, 0), (3, 3, 3)]
)
def test_pass_at_k_is_the_estimator_of_chen_et_al(k, n, c):
    assert estimates.pass_at(k, n, c) == pytest.approx(1 - comb(n - c, k) / comb(n, k))


def test_the_pareto_front_keeps_equals_and_drops_the_beaten():
    points = {"a": (0.9, 5), "twin": (0.9, 5), "dear": (0.9, 6), "cheap": (0.2, 1), "bad": (0.1, 1)}
    assert estimates.pareto_front(points) == {"a", "twin", "cheap"}
