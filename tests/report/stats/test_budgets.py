"""Score against budget."""

from datetime import timedelta

from nxrev_core.records.attempt import Rescore, Tokens
from nxrev_core.storage import store
from support.records import START, attempt, call, ending, part, stored, submission
from support.small_runs import tower


def points(curve):
    return curve and [(each.spent, each.score) for each in curve]


def paid(at, end="completed"):
    return call(end, at=at, tokens=Tokens(input=90, output=10), cost_usd=0.5)


def answer(verdict, at):
    moment = START + timedelta(seconds=at)
    return submission(verdict, f"at {at}").model_copy(update={"submitted_at": moment})


def test_tasks_weigh_the_same_and_the_curve_ends_at_the_pass_rate(runs):
    runs.add("m", "a", "PFFX", tokens=50, cost=2, result={"calls": {"counted": 4}})
    past_the_limit = {"calls": {"counted": 40}}
    runs.add("m", "b", "P", tokens=900, cost=1, result=past_the_limit)
    runs.add("only-faults", "a", "X")
    report = runs.report()
    (row,) = report.score_against_budget
    assert points(row.calls) == [(0, 0), (4, 1 / 6), (40, 2 / 3)]
    assert points(row.tokens) == [(0, 0), (50, 1 / 6), (900, 2 / 3)]
    assert points(row.cost_usd) == [(0, 0), (1, 1 / 2), (2, 2 / 3)]
    assert report.leaderboard[0].pass_rate.value == 2 / 3
    assert "told the full budget" in str(report.method)
    assert points(runs.report("best").score_against_budget[0].calls)[-1] == (40, 1)


def test_an_unknown_cost_is_never_drawn_as_nothing(runs):
    for model, unpriced in (("a pass", "P"), ("a failure", "F")):
        runs.add(model, "a", "P")
        runs.add(model, "a", unpriced, cost=None, tokens=0)
    runs.add("all", "a", "F", cost=None, tokens=0)
    found = {
        row.model: (points(row.tokens), points(row.cost_usd))
        for row in runs.report().score_against_budget
    }
    assert found == {
        "a pass": (None, None),
        "a failure": ([(0, 0), (100, 0.5)], [(0, 0), (1, 0.5)]),
        "all": (None, None),
    }


def test_a_pass_by_re_scoring_stands_where_its_answer_was_submitted(runs):
    calls = [paid(0), paid(2, "cut"), paid(4), paid(6, "cut"), paid(8), paid(10)]
    answers = [answer("rejected", 5.5), answer("accepted", 11.5)]
    folder = stored(runs.path, attempt(), calls, answers, [ending("verdict")])
    folder.close()

    def passed_at():
        (row,) = runs.report().score_against_budget
        ends = [curve[-1].spent for curve in (row.calls, row.tokens, row.cost_usd)]
        return (*ends, row.attempts_without_logs)

    assert passed_at() == (4, 600, 3, 0)
    today = [
        {"answer": "at 5.5", "verdict": "accepted"},
        {"answer": "at 11.5", "verdict": "rejected"},
    ]
    line = Rescore(
        rescored_at=START, key_revision="r2", outcome="pass", cause="accepted", submissions=today
    )
    store.append(folder.path / "rescores.jsonl", line)
    assert passed_at() == (2, 300, 1.5, 0)


def test_without_logs_it_stands_at_all_that_was_spent(runs):
    runs.rescore(runs.add("m", "a", "F", key="r1"), "P", "r2")
    runs.climb("m", tower(1), 2)
    rate, floors = runs.report().score_against_budget
    assert (points(rate.tokens), rate.attempts_without_logs) == ([(0, 0), (100, 1)], 1)
    assert (points(floors.tokens), floors.attempts_without_logs) == ([(0, 0), (100, 2)], 1)
    assert points(floors.calls) == [(0, 0), (2, 1), (4, 2)]


def test_each_floor_stands_at_what_it_took(runs):
    climb = attempt()
    climb = climb.model_copy(update={"task": climb.task.model_copy(update={"floors": 8})})
    folder = stored(runs.path, climb, [paid(0), paid(2), paid(4), paid(6)], (), [ending("timeout")])
    for line in (part(1, at=1.5), part(3, at=5.5)):
        store.append(folder.path / "parts.jsonl", line)
    folder.close()
    (row,) = runs.report().score_against_budget
    assert (row.tower, points(row.cost_usd)) == ("hello", [(0, 0), (0.5, 1), (1.5, 3)])
