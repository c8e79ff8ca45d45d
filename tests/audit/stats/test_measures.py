from collections import Counter

import pytest

from nxrev_audit.stats import measures

pytestmark = pytest.mark.slow  # SciPy takes a second to import


def test_spearman_on_wikipedias_example_of_iq_and_television():
    iq = [106, 100, 86, 101, 99, 103, 97, 113, 112, 110]
    hours = [7, 27, 2, 50, 28, 29, 20, 12, 6, 17]
    assert measures.rank_correlation(iq, hours) == pytest.approx(-29 / 165)


def test_cramers_v_on_the_example_in_scipys_manual():
    table = [[100, 150], [203, 322], [420, 700], [320, 210]]
    pairs = [(r, c) for r, row in enumerate(table) for c, n in enumerate(row) for _ in range(n)]
    assert measures.cramers_v(pairs) == pytest.approx(0.18617813077483678)


def test_small_cases_worked_by_hand():
    assert measures.auc([3, 2], [2, 1]) == 3.5 / 4
    assert measures.auc([1, 1], [1]) == 0.5
    assert measures.effective_number(Counter(a=2, b=1, c=1)) == pytest.approx(2**1.5)
    values = [("a", 1), ("a", 1), ("b", 1), ("b", 0)]
    assert measures.variance_explained(values) == pytest.approx((1 / 3, 1 / 3))
