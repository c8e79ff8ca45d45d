import pytest

from nxrev_core.records.control import ProxyStatus, Verdicts
from nxrev_core.records.limits import Limits
from nxrev_runner.attempt.referee import Decision, Sight, Timers, decide
from nxrev_runner.sandbox.base import Exit

FINISHED = Verdicts(finished=True)


def sight(verdicts=None, exit=None, broken=None, interrupted=None, **proxy):
    status = ProxyStatus(**{"budget": 30, "at": 1, **proxy})
    return Sight(status, verdicts or Verdicts(), exit, broken, interrupted)


def first_decision(*sights, step=1):
    """Look every `step` seconds; the last sight stays. Returns the second and the decision."""
    timers = Timers(started=0, now=0)
    for look in range(300):
        seen = sights[min(look, len(sights) - 1)]
        timers = timers.advanced(seen, look * step)
        if decision := decide(seen, Limits(), timers):
            return look * step, decision
    return None, None


HALTED = sight(halt="call_limit")
CASES = {
    "just in time": ([sight(at=1999.9)], None, None),
    "timeout": ([sight(at=2000, in_flight=1)], 0, "timeout"),
    "stopped time is not the agent's": ([sight(at=3998, stopped_seconds=1999)], None, None),
    "outage": ([sight(at=2001, stopped_seconds=2000)], 0, "outage"),
    "grace": ([sight(), HALTED], 16, "halted"),
    "a rejection in the grace resumes": ([HALTED] * 15 + [sight()], None, None),
    "the second grace is whole": ([HALTED] * 10 + [sight(), HALTED], 26, "halted"),
    "a verdict waits for the last events": ([sight(FINISHED, at=2000)], 2, "verdict"),
    "but not once OpenCode is gone": ([sight(FINISHED, Exit(1, ""))], 0, "verdict"),
    "a first rejection ends nothing": ([sight(Verdicts(rejected=1))], None, None),
    "exit": ([sight(exit=Exit(0, ""))], 0, "exited"),
    "no first request": ([sight(at=None)], 180, "harness"),
    "a dead part explains an exit": ([sight(exit=Exit(0, ""), broken="died")], 0, "harness"),
    "the proxy broke": ([sight(error="disk full", at=2000)], 0, "harness"),
    "the grader broke": ([sight(Verdicts(finished=True, error="crash"))], 0, "harness"),
    "a signal explains a dead part": ([sight(broken="x", interrupted="SIGINT")], 0, "interrupted"),
}


@pytest.mark.parametrize("name", CASES)
def test_ending(name):
    sights, second, trigger = CASES[name]
    when, decision = first_decision(*sights)
    assert (when, decision and decision.trigger) == (second, trigger)


def test_a_sleep_is_ours_even_if_the_time_ran_out_in_it():
    _, decision = first_decision(sight(), sight(at=3600), step=3600)
    assert decision.trigger == "harness"
    assert "slept" in decision.message
    assert first_decision(sight(), step=10) == (None, None)


def test_a_sleep_counts_unless_the_final_verdict_came_before_it():
    assert first_decision(sight(), sight(FINISHED), step=3600)[1].slept
    assert first_decision(sight(), sight(FINISHED, interrupted="SIGINT"), step=3600)[1].slept
    assert first_decision(sight(FINISHED), step=3600)[1] == Decision("verdict")


def test_an_exit_keeps_its_status_and_last_words():
    _, decision = first_decision(sight(exit=Exit(-9, "out of\nmemory\x1b")))
    assert decision == Decision("exited", "OpenCode ended with status -9: out of memory\\x1b", -9)
