import pytest

from nxrev_core.records.control import ProxyStatus, Verdicts
from nxrev_core.records.limits import Limits
from nxrev_runner.attempt.ending import AttemptState, Stop, Timers, decide
from nxrev_runner.sandbox.base import BoxHealth, Exit

FINISHED = Verdicts(finished=True)


def state(verdicts=None, exit=None, broken=None, interrupted=None, box=None, **proxy):
    status = ProxyStatus(**{"budget": 30, "at": 1, **proxy})
    return AttemptState(
        status, verdicts or Verdicts(), exit, broken, interrupted, box or BoxHealth()
    )


def first_decision(*states, step=1):
    """Look every `step` seconds; the last state stays. Returns the second and the decision."""
    timers = Timers(started=0, now=0)
    for look in range(300):
        seen = states[min(look, len(states) - 1)]
        timers = timers.advanced(seen, look * step)
        if decision := decide(seen, Limits(), timers, "OpenCode"):
            return look * step, decision
    return None, None


HALTED = state(halt="call_limit")
STOPPED = state(counted=1)


def silent(seconds, **proxy):
    return state(box=BoxHealth(quietest="decompiler", silence=seconds), **proxy)


def waited(shell=0, agent=0, **proxy):
    return state(box=BoxHealth(shell, agent), **proxy)


def idle(box, idle_seconds=330, **proxy):
    return state(
        box=BoxHealth(idle=box), counted=1, tools=("a",), idle_seconds=idle_seconds, **proxy
    )


CASES = {
    "the agent never exits": ([STOPPED], 15, "idle"),
    "nor by the deadline": ([state(counted=1, at=2000)], 0, "idle"),
    "nor after the last allowed call": ([state(counted=1, halt="call_limit")], 15, "idle"),
    "it runs a tool": ([state(counted=1, tools=("bash",))], None, None),
    "it calls again": ([STOPPED, state(counted=1, in_flight=1)], None, None),
    "it is frozen": ([state(counted=1, box=BoxHealth(quietest="agent", silence=50))], 15, "idle"),
    "a part hangs": ([silent(49), silent(50)], 1, "harness"),
    "and the deadline does not hide it": ([silent(9, at=2000), silent(50, at=2041)], 1, "harness"),
    "nor does the grace": ([silent(9, halt="call_limit")] * 20 + [silent(50)], 20, "harness"),
    "the agent hangs in a tool": ([idle(329), idle(330)], 1, "harness"),
    "the tool has just been called": ([idle(900, 1)], None, None),
    "the model is silent": ([idle(900, in_flight=1)], None, None),
    "the provider asks for a wait": ([idle(900, retrying=True)], None, None),
    "a crowded decompiler times out": (
        [state(box=BoxHealth(wait_before_timeout=10))],
        0,
        "harness",
    ),
    "a function is too large for it": ([state(box=BoxHealth(wait_before_timeout=2))], None, None),
    "it was only slow": ([silent(9, at=2000), silent(0, at=2001)], 1, "timeout"),
    "waits are given back": ([waited(90, 10, at=2099), waited(90, 10, at=2100)], 1, "timeout"),
    "but not during a call": ([waited(agent=10, at=2000, in_flight=1)], 0, "timeout"),
    "nor before the first": ([waited(9, at=None), waited(9, at=2000)], 1, "timeout"),
    "in the grace too": ([HALTED, waited(10, halt="call_limit")], 25, "halted"),
    "up to a point": ([waited(1999), waited(2000)], 1, "harness"),
    "just in time": ([state(at=1999.9)], None, None),
    "timeout": ([state(at=2000, in_flight=1)], 0, "timeout"),
    "a silence is waited out": ([state(at=2099, in_flight=1, silent_seconds=599)], None, None),
    "output after it is too late": ([state(at=2099, in_flight=1, silent_seconds=1)], 0, "timeout"),
    "stopped time is not the agent's": ([state(at=3998, stopped_seconds=1999)], None, None),
    "outage": ([state(at=2001, stopped_seconds=2000)], 0, "outage"),
    "grace": ([state(), HALTED], 16, "halted"),
    "a rejection in the grace resumes": ([HALTED] * 15 + [state()], None, None),
    "the second grace is whole": ([HALTED] * 10 + [state(), HALTED], 26, "halted"),
    "a verdict waits for the last events": ([state(FINISHED, at=2000)], 2, "verdict"),
    "but not once OpenCode is gone": ([state(FINISHED, Exit(1, ""))], 0, "verdict"),
    "a first rejection ends nothing": ([state(Verdicts(rejected=1))], None, None),
    "exit": ([state(exit=Exit(0, ""))], 0, "exited"),
    "no first request": ([state(at=None)], 180, "harness"),
    "a dead part explains an exit": ([state(exit=Exit(0, ""), broken="died")], 0, "harness"),
    "the proxy broke": ([state(error="disk full", at=2000)], 0, "harness"),
    "the grader broke": ([state(Verdicts(finished=True, error="crash"))], 0, "harness"),
    "a signal explains a dead part": ([state(broken="x", interrupted="SIGINT")], 0, "interrupted"),
}


@pytest.mark.parametrize("name", CASES)
def test_ending(name):
    states, second, trigger = CASES[name]
    when, decision = first_decision(*states)
    assert (when, decision and decision.trigger) == (second, trigger)


def test_a_sleep_is_ours_even_if_the_time_ran_out_in_it():
    _, decision = first_decision(state(), state(at=3600), step=3600)
    assert decision.trigger == "harness"
    assert "slept" in decision.message
    assert first_decision(state(), step=10) == (None, None)


def test_a_sleep_counts_unless_the_final_verdict_came_before_it():
    assert first_decision(state(), state(FINISHED), step=3600)[1].slept
    assert first_decision(state(), state(FINISHED, interrupted="SIGINT"), step=3600)[1].slept
    assert first_decision(state(FINISHED), step=3600)[1] == Stop("verdict")


def test_an_exit_keeps_its_status_and_last_words():
    _, decision = first_decision(state(exit=Exit(-9, "out of\nmemory\x1b")))
    assert decision == Stop("exited", "OpenCode ended with status -9: out of memory\\x1b", -9)
