"""The rules of the leaderboard, on run folders small enough to work out in the head."""

import pytest

from nxrev.render import leaderboard
from support.small_runs import built_in, fresh


def test_tasks_weigh_equally_and_repeats_do_not_narrow_the_interval(runs):
    runs.add("many", "a", "P" * 9)
    runs.add("many", "b", "F")
    runs.add("once", "a", "P")
    runs.add("once", "b", "F")
    many, once = runs.report().leaderboard
    assert many.pass_rate == once.pass_rate
    assert (many.pass_rate.value, many.rank, once.rank, once.tied) == (0.5, 1, 1, True)


def test_faults_are_apart_and_a_change_of_ranking_is_noted(runs):
    runs.add("flaky", "a", "XXXP", cost=2)
    runs.add("steady", "a", "PF")
    report = runs.report()
    flaky = report.leaderboard[0]
    assert (flaky.pass_rate.value, flaky.faults, flaky.pass_rate_if_faults_failed) == (1, 3, 0.25)
    assert (flaky.cost_per_solve, flaky.reported_cost_usd) == (2, 8)
    assert "flaky from 1 to 2, steady from 2 to 1" in report.notes[0]
    runs.add("steady", "a", "FFFFFF")
    assert "ranking" not in str(runs.report().notes)


def test_a_model_with_missing_tasks_or_only_faults_has_no_rank(runs):
    runs.add("whole", "a", "F")
    runs.add("whole", "b", "F")
    runs.add("partial", "a", "P")
    runs.add("down", "a", "X")
    report = runs.report()
    assert [
        (row.name, row.rank, row.missing_tasks, row.on_cost_front) for row in report.leaderboard
    ] == [
        ("whole", 1, (), True),
        ("down", None, ("a", "b"), False),
        ("partial", None, ("b",), False),
    ]
    assert report.leaderboard[1].pass_rate is None
    assert "no scored task in common" in "\n".join(leaderboard.lines(report))


def test_an_unaudited_pass_is_neither_verified_nor_unverified(runs):
    runs.add("m", "a", "P", audit=("genuine", "derived"))
    runs.add("m", "a", "P", audit=("agent_reasoning", "derived"))
    runs.add("m", "a", "PP", audit=("agent_reasoning", "recalled"))
    row = runs.report().leaderboard[0]
    assert (row.verified.value, row.verified_strict.value) == (0.5, 0.25)
    runs.add("m", "a", "P")
    row = runs.report().leaderboard[0]
    assert dict(row.verified) == {"value": None, "at_least": 0.4, "at_most": 0.6}


def test_what_was_not_reported_is_unknown(runs):
    runs.add("m", "a", "PFF")
    row = runs.report().leaderboard[0]
    assert (row.cost_per_solve, row.tokens_per_solve) == (3, 300)
    assert row.pass_at_k == pytest.approx({1: 1 / 3, 2: 2 / 3, 3: 1})
    runs.add("m", "a", "F", cost=None, tokens=0)
    row = runs.report().leaderboard[0]
    assert (row.cost_per_solve, row.tokens_per_solve, row.on_cost_front) == (None, None, False)


def test_best_takes_the_latest_of_the_best_and_says_that_it_flatters(runs):
    runs.add("m", "a", "PPFX")
    runs.add("m", "b", "FF")
    report = runs.report("best")
    assert [each.id for each in report.attempts if each.counted] == ["a1", "a5"]
    assert (report.leaderboard[0].pass_rate.value, report.leaderboard[0].cost_per_solve) == (0.5, 5)
    assert "flatters" in report.notes[0]


@pytest.mark.parametrize(("tasks", "better"), [(5, None), (6, "good")])
def test_a_comparison_counts_shared_tasks_and_not_repeats(runs, tasks, better):
    for task in "abcdef"[:tasks]:
        runs.add("good", task, "PP")
        runs.add("poor", task, "FF")
    runs.add("good", "extra", "F")
    (pair,) = runs.report().comparisons
    assert (pair.tasks, pair.first_rate, pair.better) == (tasks, 1, better)
    assert ("cannot tell" in pair.sentence) == (better is None)


def test_the_terminal_gives_every_model_the_same_k(runs):
    runs.add("four", "a", "PFFF")
    runs.add("two", "a", "PF")
    shown = [line for line in leaderboard.lines(runs.report()) if line.startswith("pass@")]
    assert shown == ["pass@2 of two: 100.0%", "pass@2 of four: 50.0%"]


def ranks(rows):
    return [(row.name, row.rank) for row in rows]


def test_ranks_are_within_a_suite(runs):
    runs.add("both", built_in("07"), "F")
    runs.add("both", fresh(1, "machine"), "P")
    runs.add("real", built_in("07"), "P")
    report = runs.report()
    assert ranks(report.leaderboard) == [("real", 1), ("both", 2)]
    assert (report.leaderboard[1].pass_rate.value, report.leaderboard[1].total_tokens) == (0, 200)
    assert "The leaderboard counts only maru6" in str(report.notes)
    by_suite = {each.suite: ranks(each.rows) for each in report.suite_rankings}
    assert by_suite == {"fresh6": [("both", 1)], "maru6": [("real", 1), ("both", 2)]}
    runs.add("real", fresh(1, "machine"), "P")
    assert [row.pass_rate.value for row in runs.report().leaderboard] == [1, 0.5]


def test_a_row_shows_what_its_sweep_never_reached(runs):
    runs.plan("night", ["m"], ["a", "b", "machine-734019265"], repeats=2)
    runs.add("m", "a", "P", sweep="night")
    runs.add("m", "b", "P", sweep="night")
    report = runs.report()
    (row,) = report.leaderboard
    assert (row.rank, row.missing_tasks, row.missing_attempts) == (1, ("machine",), 4)
    printed = "\n".join(leaderboard.lines(report))
    assert " 2/3  2 (4 missing)" in printed and "night (4 of 6)" in printed


def test_refusals_count_as_failures_and_the_score_without_them_stands_beside(runs):
    runs.add("m", "a", "PR")
    runs.add("m", "b", "RR")
    runs.add("m", "c", "F")
    report = runs.report()
    (row,) = report.leaderboard
    without = row.pass_rate_without_refusals
    assert (row.refusals, row.pass_rate.value, without.value, without.tasks) == (3, 1 / 6, 0.5, 2)
    assert "without them" in list(leaderboard.lines(report))[1]


def test_the_total_of_tokens_has_the_faults_too(runs):
    runs.add("m", "a", "PX", tokens=700)
    runs.add("m", "a", "F", tokens=0)
    assert "at least 1,400" in list(leaderboard.lines(runs.report()))[2]


def test_variants_are_compared_on_the_same_seeds(runs):
    runs.add("m", fresh(1), "P", variant="base")
    runs.add("m", fresh(2), "FFF", variant="base")
    runs.add("m", fresh(1), "F", variant="shell")
    runs.add("m", fresh(3), "PPP", variant="shell")
    runs.add("other", fresh(3), "PF", variant="base")
    report = runs.report()
    (pair,) = (each for each in report.comparisons if each.variants)
    assert (pair.first, pair.second, pair.on_same_seeds) == (
        "m / shell",
        "m / base",
        {"vm": (0, 1)},
    )
    assert pair.sentence in leaderboard.lines(report)


def test_a_task_passed_closed_book_is_marked_and_scored_without(runs):
    for task, ends in (("a", "P"), ("b", "F")):
        runs.add("m", task, ends, variant="memory", condition={"closed_book": True})
        runs.add("m", task, ends)
        runs.add("other", task, ends)
    report = runs.report()
    assert [task.passed_closed_book_by for task in report.tasks] == [("m / memory",), ()]
    assert {
        row.name: (row.closed_book_tasks, row.pass_rate_without_closed_book_tasks.value)
        for row in report.leaderboard
    } == {"m": (("a",), 0), "m / memory": (("a",), 0), "other": ((), 0.5)}
