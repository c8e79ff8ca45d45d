"""The alarm's test. How often it sounds is measured in bench/alarm.py."""

import random
from itertools import combinations, product

import pytest

from nxrev_report.alarm.permutation import Stratum, decide, least_p_value


@pytest.mark.parametrize("height", [1, 8])
def test_the_p_value_is_the_share_of_all_splits(height):
    rng = random.Random(height)

    def scores():
        return [rng.randint(0, height) for _ in range(rng.randint(1, 3))]

    for _ in range(20):
        strata = [Stratum(scores(), scores()) for _ in range(3)]
        totals = (map(sum, combinations(before + after, len(after))) for before, after in strata)
        splits, seen = list(map(sum, product(*totals))), sum(sum(each.after) for each in strata)
        expected = sum(total <= seen for total in splits) / len(splits)
        assert decide([strata]).p_values == [pytest.approx(expected)]
        assert least_p_value(strata) == pytest.approx(1 / len(splits))


def test_the_level_is_shared_among_the_tests_that_could_fail():
    fell, always = [Stratum([1] * 3, [0] * 3)], [Stratum([1] * 9, [1] * 9)]
    assert decide([fell, always, []]) == (0.05, [0.05, 1, 1], [True, False, False])
    rose = [Stratum([0] * 3, [1] * 3)]
    assert decide([fell, rose]) == (0.025, [0.05, 1], [False, False])
