import pytest

from nxrev_core.records.attempt import Floors, Verdict
from nxrev_core.rules.outcome import derive_result
from nxrev_core.rules.rescoring import rescored
from support.records import attempt, call, ending, part, submission

CALLS = [call(at=0), call("rate_limited", at=10), call(at=20), call(at=30)]


def result(parts, end="timeout", submissions=(), floors=8):
    plain = attempt()
    tower = plain.model_copy(update={"task": plain.task.model_copy(update={"floors": floors})})
    return derive_result(tower, CALLS, submissions, end and ending(end), parts=parts)


@pytest.mark.parametrize(
    ("parts", "calls", "outcome"),
    [
        ([], (), "no_answer"),
        ([part(None, 5)], (), "fail"),
        ([part(1, 5), part(None, 25), part(2, 25), part(3, 25)], (1, 2, 2), "fail"),
        ([part(1, 5), part(4, 35), part(2, 36)], (1, 3, 3, 3), "fail"),
    ],
)
def test_the_score_is_the_highest_floor(parts, calls, outcome):
    derived = result(parts)
    assert derived.floors == Floors(opened=len(calls), of=8)
    assert (derived.floor_calls, derived.outcome) == (calls, outcome)
    assert "0" * 32 not in derived.model_dump_json()


@pytest.mark.parametrize("end", ["timeout", "verdict", "harness", "interrupted", None])
def test_floors_survive_every_ending_and_a_rescore(end):
    derived = result([part(1), part(2)], end, [submission("rejected")] * 2)
    again = rescored(derived, derived.submissions, [Verdict.REJECTED] * 2, 2)
    assert derived.floors == again.floors == Floors(opened=2, of=8)


def test_another_task_has_no_floors():
    assert result([], floors=None).floors is None
