import asyncio
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nxrev_core.records.attempt import CallEnd
from nxrev_core.records.control import ProxyRegistration, Verdicts
from nxrev_core.storage.folder import CALLS, AttemptFolder
from nxrev_proxy.chat.request import ChatRequest
from nxrev_proxy.cost_cap import CapBalance
from nxrev_proxy.ledger import Ledger
from support.proxy import TOOLS, wait_for
from support.upstream import HttpError, Say, Tool

REFUSAL = (402, '{"error":{"code":402,"message":"call budget spent"}}')
ACTIONS = (
    ["ask"] * 8 + ["complete"] * 5 + ["fail", "run", "run", "reject", "stale", "finish", "end"]
)


def answer(response):
    return response.status_code, response.text


@given(st.lists(st.sampled_from(ACTIONS), min_size=15, max_size=60), st.randoms())
def test_no_interleaving_overruns_the_budget(actions, chance):
    async def play(folder):
        limits = {"max_calls": 2, "retry_calls": 1}
        settings = ProxyRegistration(folder="", token="", limits=limits, model={"id": "m"})
        ledger, flights, asking = Ledger("id", settings, folder / CALLS, CapBalance()), [], []
        budget, over = 2, False

        async def ask():
            if flight := await ledger.reserve(ChatRequest([], [])):
                assert not over
                flights.append(flight)

        for action in actions:
            if action == "ask":
                asking.append(asyncio.create_task(ask()))
            elif action in ("complete", "fail") and flights:
                flight = flights.pop(chance.randrange(len(flights)))
                end = CallEnd.COMPLETED if action == "complete" else CallEnd.CUT
                ledger.settle(flight, ChatRequest([], []), end)
            elif action in ("reject", "stale", "finish"):
                ledger.hear(Verdicts(rejected=action == "reject", finished=action == "finish"))
            elif action == "end":
                await ledger.close()
            budget, over = 3 if action == "reject" else budget, over or action in ("finish", "end")
            if action == "run" or chance.random() < 0.7:
                await asyncio.sleep(0)
            assert ledger.status().budget == budget
            assert ledger.meter.counted + len(flights) <= budget
        await asyncio.sleep(0)
        if not all(task.done() for task in asking):  # a call waits only while the budget is held
            assert flights
            assert ledger.meter.counted + len(flights) == budget
        await ledger.close()
        await asyncio.gather(*asking)
        assert sum(call.counted for call in AttemptFolder(folder).calls()) == ledger.meter.counted

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(play(Path(folder)))


def test_parallel_calls_wait_and_inherit_what_a_failed_one_reserved(start):
    gate = Event()
    steps = [Say(tools=[Tool("bash")], gate=gate, end="cut"), Say("a", gate=gate)]
    attempt, upstream = start(steps, max_calls=2)
    with ThreadPoolExecutor(5) as pool:
        asked = [pool.submit(attempt.ask) for _ in range(5)]
        wait_for(lambda: upstream.open_streams == 2)
        gate.set()
    assert sorted(each.result().status_code for each in asked) == [200, 200, 402, 402, 402]
    assert sorted(attempt.ends()) == ["completed", "completed", "cut"]


def test_a_rejection_lifts_the_limit_once(start):
    attempt, upstream = start(Say(tools=[Tool("bash")]), max_calls=1, retry_calls=1)
    attempt.ask()
    assert attempt.status_when(lambda status: status["halt"] == "call_limit")["tools"] == ["bash"]
    assert answer(attempt.ask()) == REFUSAL
    for rejected in (1, 1, 0):
        attempt.verdicts(rejected=rejected)
    assert attempt.status_when(lambda status: status["budget"] == 2)["halt"] is None
    assert [attempt.ask().status_code for _ in range(2)] == [200, 402]
    assert len(upstream.requests) == len(attempt.calls()) == 2


def test_nothing_goes_upstream_after_the_last_verdict(start):
    attempt, upstream = start()
    attempt.verdicts(finished=True)
    attempt.verdicts(finished=False)
    assert answer(attempt.ask()) == REFUSAL
    assert not upstream.requests


def test_the_cost_cap(start):
    attempt, _ = start(Say("a", cost=0.6), max_cost=1)
    assert [attempt.ask().status_code for _ in range(3)] == [200, 200, 402]
    assert attempt.close()["halt"] == "cost_limit"


@pytest.mark.parametrize(
    ("prices", "ends"),
    [({"input": 1, "output": 1}, ["completed"]), (None, ["completed", "misconfigured"])],
)
def test_without_usage_the_cap_goes_by_sizes_or_is_refused(start, prices, ends):
    attempt, _ = start(Say("a", usage=None), model={"prices": prices}, max_cost=1)
    assert [attempt.ask().status_code for _ in range(2)] == [200, 402]
    assert (attempt.ends(), attempt.close()["halt"]) == (
        ends,
        "cost_limit" if prices else "harness",
    )


def test_waits_grow_until_the_failures_in_a_row_halt_the_attempt(start):
    attempt, _ = start(HttpError(503, retry_after=0), max_failed_calls=3)
    assert answer(attempt.ask()) == REFUSAL
    _, second, third = (call.at for call in attempt.calls())
    assert second >= 0.25 and third - second >= 0.5
    assert attempt.close()["halt"] == "provider"


def test_the_clock_stops_for_a_failure_and_the_wait_after_it(start):
    attempt, _ = start([HttpError(429, retry_after=0.4), Say("a")])
    assert attempt.status_when(bool)["at"] is None
    attempt.ask()
    failed, counted = attempt.calls()
    assert failed.at == 0
    assert counted.at >= 0.4
    assert abs(attempt.close()["stopped_seconds"] - counted.at) < 1e-4


def test_closing_cancels_a_call_in_flight(start):
    attempt, upstream = start(Say(end="endless"))
    with attempt.stream() as response:
        status = attempt.close()
        assert b'"code":402' in response.read()
    (call,) = attempt.calls()
    assert (call.end, status["failed"], status["stopped_seconds"]) == ("cancelled", 0, 0)
    assert call.reply.reasoning.startswith("Hmm.")
    assert attempt.ask().status_code == 401
    wait_for(lambda: upstream.open_streams == 0)


def test_a_lost_lease_cancels_a_call_in_flight(start):
    attempt, _ = start(Say(end="endless"))
    with attempt.stream():
        attempt.lease.close()
        assert wait_for(attempt.ends) == ["cancelled"]


def test_hanging_up_is_a_failed_call_and_cancels_upstream(start):
    attempt, upstream = start(Say("a", end="stall"))
    with attempt.stream():
        pass
    assert wait_for(attempt.ends) == ["hung_up"]
    wait_for(lambda: upstream.open_streams == 0)


def test_a_call_that_cannot_be_logged_gives_the_agent_nothing(start):
    attempt, upstream = start(Say(tools=[Tool("bash")]))
    (attempt.folder.path / CALLS).mkdir()
    assert answer(attempt.ask()) == answer(attempt.ask()) == REFUSAL
    status = attempt.close()
    assert "cannot write calls.jsonl" in status["error"]
    assert (status["counted"], len(upstream.requests)) == (0, 1)


def test_a_request_without_a_required_tool_is_a_harness_fault(start):
    attempt, upstream = start(required_tools=["bash", "grader_submit_flag"])
    assert answer(attempt.ask(tools=TOOLS)) == REFUSAL
    (call,) = attempt.calls()
    assert call.end == "not_sent"
    assert "grader_submit_flag" in call.message
    assert (attempt.close()["halt"], upstream.requests) == ("harness", [])
