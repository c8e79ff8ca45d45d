"""What a night can bring, over the real proxy and grader: a cap, a sleep, faults, a full disk."""

import json
import os
import random
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from nxrev_core.errors import UsageError
from nxrev_core.rules.meter import cut_by_cap, spent
from nxrev_core.storage.folder import AttemptFolder
from nxrev_runner.attempt import supervisor
from nxrev_runner.attempt.execution import Observer
from support.agent import look, open_bench, submit
from support.command import FLAG
from support.in_process import InProcessUser
from support.upstream import HttpError, Raw, Say, Upstream, event

pytestmark = pytest.mark.slow

AMPLE = 1e9


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with open_bench(tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("runs")) as opened:
        yield opened


def play(bench, steps, cap=AMPLE, attempts=1, **settings):
    with Upstream(steps) as upstream:
        bench.use(upstream)
        bench.wait(bench.harness.set_cost_cap(cap))
        results = bench.together([bench.attempt(**settings) for _ in range(attempts)])
    for result in results:
        assert AttemptFolder(result.path).derive() == AttemptFolder(result.path).result()
    return results, len(upstream.requests)


def ended(result):
    return f"{result.outcome}/{result.cause}"


def charged(result):
    folder = AttemptFolder(result.path)
    return spent(folder.calls(), folder.attempt())


@pytest.mark.parametrize("kind", ["cap", "cost_slice"])
@pytest.mark.parametrize(
    ("last", "limits", "expected"),
    [
        (look(cost=0.5), {}, "fault/account"),
        (submit("wrong", cost=0.5), {"max_calls": 2}, "fault/account"),
        (submit(FLAG, cost=0.5), {}, "pass/accepted"),
        (Say("No idea.", cost=0.5), {}, "no_answer/stopped"),
        (look(cost=0.5), {"max_calls": 2}, "no_answer/call_limit"),
        (look(cost=0.5), {"max_cost": 1}, "no_answer/cost_limit"),
    ],
)
def test_the_cap_takes_the_score_only_of_an_attempt_that_it_cuts(
    bench, kind, last, limits, expected
):
    (result,), requests = play(bench, [look(cost=0.5), last], **{kind: 1}, **limits)
    assert (ended(result), requests, result.calls.failed) == (expected, 2, 0)
    assert cut_by_cap(result) == (expected == "fault/account")


def test_a_bad_key_is_told_from_the_cap(bench):
    (result,), _ = play(bench, HttpError(401))
    assert (ended(result), cut_by_cap(result)) == ("fault/account", False)


MALFORMED = Raw(
    event(
        {"choices": [{"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}]}
    )
)


@pytest.mark.parametrize(
    ("steps", "limits", "expected", "requests", "counted"),
    [
        (
            [HttpError(502, "This content was flagged"), submit(FLAG)],
            {},
            "no_answer/content_filter",
            1,
            0,
        ),
        ([Say("Half", finish="abort"), submit(FLAG)], {"max_calls": 1}, "pass/accepted", 2, 1),
        (
            [Say("a", end="error", error={"message": "Token limit reached"})],
            {},
            "no_answer/output_length",
            1,
            1,
        ),
        ([look(), Say()], {}, "no_answer/stopped", 4, 2),
        ([MALFORMED, submit(FLAG)], {"max_calls": 1}, "no_answer/malformed_tool_call", 1, 1),
        ([MALFORMED, submit(FLAG)], {"max_calls": 2}, "pass/accepted", 2, 2),
        ([look(usage=None)], {"max_cost": 1e-6}, "no_answer/cost_limit", 1, 1),
        # A silence is the provider's wherever it starts, but an answer after the deadline is late.
        ([Say(end="stall")], {"timeout": 1}, "fault/provider", 1, 0),
        ([look(delay=1), Say(end="stall")], {"timeout": 2}, "fault/provider", 2, 1),
        (
            [look(delay=1), Say(end="stall"), submit(FLAG)],
            {"timeout": 2.5, "stall_timeout": 2},
            "pass/accepted",
            3,
            2,
        ),
        ([look(delay=1), submit(FLAG, delay=1.5)], {"timeout": 2}, "no_answer/timeout", 2, 1),
    ],
)
def test_what_providers_really_send(bench, steps, limits, expected, requests, counted):
    (result,), made = play(bench, steps, **limits)
    assert (ended(result), made, result.calls.counted) == (expected, requests, counted)
    assert not result.model_barred


@pytest.mark.parametrize(
    "step", [HttpError(403, "not available in your region"), HttpError(429, "free-models-per-day")]
)
def test_what_bars_one_model_stops_it_at_once_and_blames_no_key(bench, step):
    (result,), requests = play(bench, step)
    assert (ended(result), result.model_barred, requests) == ("fault/provider", True, 1)


def test_an_overflow_on_the_first_request_is_a_wrong_set_up(bench):
    before = set(bench.harness.runs.glob("*/*/*"))
    refusal = HttpError(
        400, "request (7012 tokens) exceeds the available context size (1024 tokens)"
    )
    with pytest.raises(UsageError, match="7,012 tokens, does not fit in a context of 1,024"):
        play(bench, refusal)
    assert set(bench.harness.runs.glob("*/*/*")) == before


def test_attempts_share_the_cap_and_overshoot_by_a_call_each_at_most(bench):
    results, requests = play(bench, look(cost=0.1), cap=1, attempts=4)
    assert all(map(cut_by_cap, results))
    assert 10 <= requests <= 13
    assert sum(map(charged, results)) == pytest.approx(requests / 10)


@pytest.mark.parametrize(
    ("step", "at_least"),
    [
        (Say(cost=0.5), 0.5),  # empty, and billed
        (look(cost=None), 100e-6 + 20 * 2e-6),
        (look(text="x" * 3000, usage=None), 1000 * 2e-6),
        (Say("x" * 3000, end="cut"), 1000 * 2e-6),
    ],
)
def test_any_call_that_may_be_billed_is_charged(bench, step, at_least):
    (result,), requests = play(bench, step, cap=at_least * 0.99)
    assert (cut_by_cap(result), requests) == (True, 1)
    assert at_least * 0.99 <= charged(result) < at_least * 2


def test_a_cancelled_call_is_charged_and_a_refused_one_is_not(bench):
    states, observer = [], Observer()
    observer.watch = states.append
    steps = [HttpError(429), Say(end="endless")]
    (result,), _ = play(bench, steps, cap=1e-6, timeout=1, observer=observer)
    assert (ended(result), states[-1].proxy.rate_limited) == ("no_answer/timeout", 1)
    with Upstream() as upstream:
        bench.use(upstream)
        assert cut_by_cap(bench.wait(bench.attempt()))
        assert not upstream.requests


@pytest.mark.parametrize("seconds", [3, 3600])
@pytest.mark.parametrize("system", ["linux", "macos"])
def test_a_sleep_is_seen_on_either_systems_clocks(bench, monkeypatch, system, seconds):
    slept = []
    names = {"CLOCK_BOOTTIME": "counts sleep", "CLOCK_MONOTONIC": "does not"}
    clocks = SimpleNamespace(
        **(names if system == "linux" else {"CLOCK_MONOTONIC": "counts sleep"}),
        monotonic=time.monotonic,
        clock_gettime=lambda name: time.monotonic() + sum(slept) * (name == "counts sleep"),
    )
    monkeypatch.setattr(supervisor, "time", clocks)
    steps = [submit("wrong"), lambda _: slept.append(seconds) or submit("wrong again")]
    (result,), _ = play(bench, steps)
    assert ended(result) == "fault/harness"
    assert "slept" in result.message


LIMITS = {"max_calls": 6, "retry_calls": 3}
FAULTS = [
    HttpError(429, retry_after=0),
    HttpError(402, metadata={"limit_source": "openrouter_in_flight_budget"}, retry_after=0),
    *(HttpError(status, retry_after=0) for status in (408, 500, 502, 503)),
    Raw(b"<html>Bad gateway</html>"),
    Say(),
    # Had the agent acted on one of these, a failing seed would pass.
    *(submit(FLAG, text="Got it.", end=end) for end in ("eof", "cut", "error")),
    submit(FLAG, end="stall"),
]


def seeded_turns(seed):
    """It solves early, or fails late in one of three ways."""
    chance = random.Random(seed)
    late = [look()] * chance.randint(3, 5)
    return [
        [*[look()] * chance.randint(0, 2), submit(FLAG)],
        [*late, submit("wrong"), look(), submit("wrong again")],
        [*late, submit("wrong"), *[look()] * 9],
        [look()] * 9,
    ][seed % 4]


class SeededModel:
    """The history chooses the turn, so whatever a fault leaks into it changes the result."""

    def __init__(self, fault_rate, faults):
        self.fault_rate, self.faults = fault_rate, faults
        self.chances, self.dealt = {}, []

    def __call__(self, body):
        seed = int(body["model"].removeprefix("seed/"))
        chance = self.chances.setdefault(seed, random.Random(f"faults {seed}"))
        if chance.random() < self.fault_rate:
            self.dealt.append(chance.randrange(len(self.faults)))
            return self.faults[self.dealt[-1]]
        return seeded_turns(seed)[sum(each["role"] == "assistant" for each in body["messages"])]


def scores(results):
    return [(ended(result), result.calls.counted, result.submissions) for result in results]


def test_provider_faults_change_no_score(bench):
    bench.wait(bench.harness.set_cost_cap(AMPLE))
    names, found = [f"seed/{seed}" for seed in range(40)], []
    for model in (SeededModel(0, FAULTS), SeededModel(0.3, FAULTS)):
        with Upstream(model, models=names) as upstream:
            bench.use(upstream)
            found.append(
                bench.together([bench.attempt(n, stall_timeout=3, **LIMITS) for n in names])
            )
    calm, stormy = found
    assert scores(stormy) == scores(calm)
    assert Counter(map(ended, calm)) == dict.fromkeys(
        ["pass/accepted", "fail/rejected_twice", "fail/call_limit", "no_answer/call_limit"], 10
    )
    assert set(model.dealt) == set(range(len(FAULTS)))
    assert sum(result.calls.failed for result in stormy) >= len(model.dealt)


@pytest.mark.parametrize(("seed", "expected"), [(20, "pass/accepted"), (1, "fail/rejected_twice")])
def test_provider_faults_change_no_score_of_a_real_agent(tmp_path, seed, expected):
    found, name = [], f"seed/{seed}"
    for agent, rate in (("loop", 0), ("loop", 0.3), ("opencode", 0.3)):
        (home := tmp_path.resolve() / f"{agent}-{rate}").mkdir()
        # No stall: the command line cannot shorten the wait for one.
        with Upstream(SeededModel(rate, FAULTS[:-1]), models=[name]) as upstream:
            options = (
                "--model",
                name,
                "--max-calls",
                6,
                "--retry-calls",
                3,
                "--decompiler",
                "none",
            )
            found.append(InProcessUser(home, "local", agent).run(upstream, *options))
    calm, *stormy = found
    assert scores(stormy) == scores([calm, calm])
    assert (ended(calm), calm.calls.failed) == (expected, 0)
    assert all(each.calls.failed for each in stormy)


def test_a_full_disk_at_any_writer_is_a_clean_fault(tmp_path):
    private = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"], check=False).returncode:
        pytest.skip("a small disk needs a mount namespace, which this machine refuses")
    done = subprocess.run(
        [*private, sys.executable, "-m", "support.full_disk", tmp_path],
        env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    runs = json.loads(done.stdout.splitlines()[-1])
    assert runs[-1]["told"] == runs[-1]["stored"] == "fail/call_limit"
    for run in runs:
        assert run["told"] == "fail/call_limit" or "No space left" in run["message"]
        assert run["told"] in ("refused", "fault/harness", "fail/call_limit")
        assert run["stored"] in (None, "fault/harness", "fault/interrupted", "fail/call_limit")
        assert not run["litter"]
    said = " ".join(run["message"] or "" for run in runs)
    for writer in ("cannot write to", "calls.jsonl", "submissions.jsonl", "the result"):
        assert writer in said
    assert "the disk is full" in said
