"""Towers are ranked by floors, apart from pass rates."""

import pytest

from nxrev.render import leaderboard
from nxrev_core.records.limits import Limits
from support.small_runs import tower


def climb(runs, model, floors_by_seed, height=8):
    for seed, floors in enumerate(floors_by_seed, 1):
        runs.climb(model, tower(seed, height), floors)


def test_models_that_stop_at_different_floors_are_ranked_by_them(runs):
    climb(runs, "low", [1, 2, 1, 2, 1, 2])
    climb(runs, "top", [8] * 6)
    climb(runs, "middle", [3, 4, 5, 6, 1, 5])
    report = runs.report()
    (ranking,) = report.towers
    top, middle, _ = ranking.rows
    found = [(row.name, row.rank, row.floors.value) for row in ranking.rows]
    assert found == [("top", 1, 8), ("middle", 2, 4), ("low", 3, 1.5)]
    # t(0.975, 5) is 2.571, and the standard deviation 1.789.
    assert (middle.floors.low, middle.floors.high) == pytest.approx((2.123, 5.877), abs=1e-3)
    assert top.floors.low < top.floors.high == 8
    assert [each.better for each in ranking.comparisons] == ["top", "top", None]
    assert middle.share_by_floor == pytest.approx([n / 6 for n in (6, 5, 5, 4, 3, 1, 0, 0)])
    assert middle.floors_by_calls[:5] == pytest.approx([0, 0, 1, 1, 11 / 6])
    assert middle.floors_by_calls[-1] == 4
    assert (report.leaderboard, report.tasks) == ((), ())
    assert list(leaderboard.lines(report))[5].split()[:4] == ["2", "middle", "4.00", "2.1-5.9"]


def test_rows_are_ranked_on_the_same_seeds_and_heights(runs):
    climb(runs, "a", [2, 2, 8])
    climb(runs, "b", [3, 3])
    climb(runs, "c", [7])
    climb(runs, "a", [1], height=4)
    short, tall = runs.report().towers
    found = [(row.name, row.rank, row.floors.value) for row in tall.rows]
    assert found == [("b", 1, 3), ("a", 2, 2), ("c", None, 7)]
    assert (short.name, short.rows[0].floors.low, short.rows[0].floors.high) == (
        "tower [floors 4]",
        0,
        4,
    )


def test_a_tower_changes_nothing_on_the_leaderboard(runs):
    runs.add("m", "a", "PF")
    before = runs.report().leaderboard
    climb(runs, "m", [3])
    runs.add("m", tower(1), "X", limits=Limits(retry_calls=0))
    report = runs.report()
    assert report.leaderboard == before
    (row,) = report.towers[0].rows
    assert (row.name, row.floors.value, row.faults) == ("m", 3, 1)


def test_the_best_attempt_on_a_tower_is_the_highest(runs):
    for floors in (2, 5, 3):
        climb(runs, "m", [floors])
    assert runs.report("best").towers[0].rows[0].floors.value == 5
