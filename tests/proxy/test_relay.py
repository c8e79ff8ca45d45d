import json
from threading import Event

import pytest

from nxrev_core.records.attempt import Tokens
from nxrev_core.storage.folder import CALLS
from support.proxy import KEY, LATER, PROMPT, running_proxy
from support.upstream import PROVIDER, HttpError, Raw, Say, Tool, Upstream, chunk, event

LS = Tool("bash", command="ls")
HALF = {"index": 0, "function": {"name": "bash", "arguments": '{"a'}}
DONE = b"data: [DONE]\n\n"
OVERFLOW = {"code": 400, "message": "prompt is too long"}
DETAILS = [{"type": "reasoning.text", "text": "hm", "signature": "s", "format": "x", "index": 0}]


def seen(response):
    """What the agent makes of a stream."""
    got = {"content": "", "reasoning_details": [], "tool_calls": [], "finish": None, "error": None}
    for line in response.text.splitlines():
        value = json.loads(line[6:]) if line.startswith("data: {") else {}
        got["error"] = value.get("error", got["error"])
        for choice in value.get("choices", []):
            got["finish"] = choice.get("finish_reason")
            for name in got.keys() & choice["delta"].keys():
                got[name] += choice["delta"][name]
    return got


@pytest.mark.parametrize("upstream_streams", [True, False])
@pytest.mark.parametrize("agent_streams", [True, False])
def test_a_call_that_ends_well(start, agent_streams, upstream_streams):
    attempt, _ = start(Say("é\ud800" * 50, [LS], "hm", DETAILS, streamed=upstream_streams))
    response = attempt.ask(stream=agent_streams)
    got = seen(response) if agent_streams else response.json()["choices"][0]["message"]
    assert (got["content"], got["reasoning_details"]) == ("é\ud800" * 50, DETAILS)
    assert got["tool_calls"][0]["function"] == {"name": "bash", "arguments": LS.arguments}
    (call,) = attempt.calls()
    assert (call.counted, call.provider, call.cost_usd) == (True, PROVIDER, 0.001)
    assert call.tokens == Tokens(input=100, output=20, reasoning=5, cached=40)
    assert (call.reply.content, call.reply.reasoning) == (got["content"], "hm")
    assert 0 <= call.first_output_seconds <= call.seconds


def test_text_is_streamed_but_tool_calls_wait_for_the_log(start):
    gate = Event()
    attempt, _ = start(Say("early", [LS], gate=gate))
    with attempt.stream() as response:
        lines = response.iter_lines()
        assert any("early" in line for line in lines)
        assert not attempt.calls()
        gate.set()
        assert any("tool_calls" in line for line in lines)
        assert attempt.ends() == ["completed"]


@pytest.mark.parametrize(
    ("step", "finish", "tools"),
    [
        (Say("a", end="no_done"), "stop", []),
        (Say("a", usage=None), "stop", []),
        (Raw(chunk({"content": "a"}, "stop").rstrip()), "stop", []),
        (Raw(chunk({"content": "a"}, "stop") + b'data: {"usa'), "stop", []),
        (Raw(b"\xef\xbb\xbf\r\n" + chunk({"refusal": "no"}, "stop")), "stop", []),
        (Say(reasoning="hm"), "stop", []),
        (Say(finish="length"), "length", []),
        (Say(finish="content_filter"), "stop", []),
        (
            Raw(chunk({"tool_calls": [HALF]}, "tool_calls", usage={"completion_tokens": 262144})),
            "length",
            [],
        ),
        (Say("a", finish="tool_calls"), "stop", []),
        (Say(tools=[LS], finish="stop"), "tool_calls", ["bash"]),
        (Say(tools=[Tool("", "{")]), "tool_calls", ["unnamed"]),
        (Say(tools=[Tool("bash", "")], finish="length"), "length", []),
        (Say(tools=[LS, Tool("bash", '{"a')], finish="length"), "tool_calls", ["bash"]),
    ],
)
def test_what_counts_ends_in_a_way_that_an_agent_understands(start, step, finish, tools):
    attempt, _ = start(step)
    response = attempt.ask()
    assert response.content.endswith(DONE)
    assert seen(response)["finish"] == finish
    assert [call["function"]["name"] for call in seen(response)["tool_calls"]] == tools
    assert attempt.ends() == ["completed"]


def test_the_log_keeps_upstreams_finish_and_knows_no_usage_from_zero(start):
    attempt, _ = start(Say(finish="content_filter", usage=None))
    attempt.ask()
    (call,) = attempt.calls()
    assert (call.reply.finish_reason, call.tokens, call.cost_usd) == ("content_filter", None, None)


@pytest.mark.parametrize(
    ("step", "end"),
    [
        (HttpError(429), "rate_limited"),
        (HttpError(500, retry_after="Wed, 21 Oct 2015 07:28:00 GMT"), "upstream_error"),
        (HttpError(408, retry_after="soon"), "upstream_error"),
        (Say(), "empty"),
        (Say(reasoning_details=[{"type": "reasoning.text", "text": "", "index": 1}]), "empty"),
        (Say(end="error", streamed=False), "upstream_error"),
        (Raw(b"<html>a portal</html>"), "upstream_error"),
        (Say(tools=[Tool("bash", command="never")], end="cut"), "cut"),
        (Say(tools=[Tool("bash", command="never")], end="eof"), "cut"),
    ],
)
def test_an_early_failure_is_retried_unseen(start, step, end):
    attempt, _ = start([step, Say("good")], max_calls=1)
    got = seen(attempt.ask())
    assert (got["content"], got["tool_calls"], got["error"]) == ("good", [], None)
    assert attempt.ends() == [end, "completed"]


@pytest.mark.parametrize(
    ("how", "end"), [("cut", "cut"), ("eof", "cut"), ("error", "upstream_error")]
)
def test_a_late_failure_gives_the_agent_nothing_to_act_on(start, how, end):
    gate = Event()
    attempt, _ = start([Say("a", [LS], end=how, gate=gate), Say("spliced")])
    with attempt.stream() as response:
        gate.set()
        response.read()
    got = seen(response)
    assert (got["content"], got["tool_calls"], got["finish"]) == ("a", [], None)
    assert got["error"]["code"] == 502
    assert attempt.ends() == [end]


@pytest.mark.parametrize(
    "tail",
    [
        chunk({}, "stop") + event({"error": {"code": 502}}),
        event({"choices": [{"error": {"code": 502}, "finish_reason": "stop"}]}),
        chunk({}, "error"),
        b"data: {oops\n\n" + chunk({}, "stop"),
        DONE,
    ],
)
def test_a_stream_that_did_not_end_well_is_paid_for_but_not_counted(start, tail):
    attempt, _ = start(Raw(chunk({"content": "a"}, usage={"cost": 2}) + tail), max_failed_calls=1)
    assert seen(attempt.ask())["finish"] is None
    status = attempt.close()
    assert (status["counted"], status["failed"], status["cost_usd"]) == (0, 1, 2)


def test_an_agent_sees_one_broken_stream_at_most(start):
    attempt, _ = start(
        [Say("lost", end="cut"), Say("lost", end="cut"), Say("whole", [LS], "hm", DETAILS)]
    )
    assert seen(attempt.ask())["error"]
    got = seen(attempt.ask())
    assert (got["content"], got["reasoning_details"], got["finish"]) == (
        "whole",
        DETAILS,
        "tool_calls",
    )


@pytest.mark.parametrize(
    ("counts", "last"),
    [
        ([2051], "barred"),
        ([7000, 7100], "barred"),
        ([7000, 12_000], "completed"),
        ([9, 9], "completed"),
        ([1200, 1200], "completed"),
        ([2000, 2100], "completed"),
        ([5000, 5000], "completed"),
    ],
)
def test_a_prompt_that_the_server_cut_is_no_call(start, counts, last):
    attempt, _ = start([Say("a", usage={"prompt_tokens": count}) for count in counts])
    first = [*PROMPT, {"role": "user", "content": "word " * 6400}]
    second = [*first, LATER[1], {"role": "tool", "content": "mov eax, 1\n" * 1500}]
    for messages in [first, second][: len(counts)]:
        attempt.ask(messages=messages)
    assert attempt.ends()[-1] == last


@pytest.mark.slow
def test_the_proxy_logs_its_calls_but_no_key(capfd):
    with running_proxy(NXREV_LOG="debug") as proxy, Upstream(HttpError(401, KEY)) as upstream:
        proxy.use(upstream.url)
        with proxy.attempt() as attempt:
            attempt.ask()
    logged = capfd.readouterr().err
    assert "call account, HTTP 401" in logged and KEY not in logged


def test_keep_alives_do_not_hide_a_stall(start):
    attempt, _ = start(Say(end="stall"), stall_timeout=0.3, max_failed_calls=1)
    attempt.ask()
    assert attempt.ends() == ["stalled"]


@pytest.mark.slow
def test_reasoning_is_no_stall(start):
    attempt, _ = start(Say(end="endless"), stall_timeout=1.5)
    with attempt.stream():
        status = attempt.status_when(lambda status: (status["at"] or 0) > 1.7)
    assert (status["in_flight"], status["failed"]) == (1, 0)


@pytest.mark.parametrize(
    ("step", "status", "halt"),
    [
        (HttpError(400), 402, "provider"),
        (HttpError(429, retry_after=7200), 402, "provider"),
        (HttpError(401), 402, "account"),
        (HttpError(402, "rate limit reached 500"), 402, "account"),
        (HttpError(403, metadata={"reasons": ["x"]}), 402, "content_filter"),
        (HttpError(400, OVERFLOW["message"]), 400, "context_overflow"),
        (Say(end="error", error=OVERFLOW), 400, "context_overflow"),
    ],
)
def test_a_final_error_halts_without_a_retry(start, step, status, halt):
    attempt, upstream = start(step)
    assert [attempt.ask(messages=LATER).status_code for _ in range(2)] == [status, 402]
    assert (attempt.close()["halt"], len(upstream.requests)) == (halt, 1)


def test_a_server_that_went_away(start, proxy):
    attempt, upstream = start(max_failed_calls=1)
    proxy.use(upstream.url.replace("http:", "https:"))
    attempt.ask()
    assert attempt.ends() == ["unreachable"]


@pytest.mark.parametrize(
    "step",
    [
        HttpError(401, f"bad key {KEY}"),
        Say(f"your key is {KEY}", end="error", error={"message": KEY}),
        Raw(KEY.encode(), headers={"X-Generation-Id": KEY}),
    ],
)
def test_the_key_is_neither_logged_nor_relayed(start, step):
    attempt, upstream = start(step, max_failed_calls=1)
    relayed, logged = attempt.ask().text, (attempt.folder.path / CALLS).read_text()
    assert upstream.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert "[hidden]" in logged
    assert KEY not in relayed + logged


def test_the_agent_socket_serves_one_route(start):
    attempt, _ = start()
    assert attempt.agent.put("/upstream", json={}).status_code == 404
    assert attempt.agent.post("/v1/responses", json={}).status_code == 404
    wrong = {"Authorization": "Bearer other"}
    assert attempt.agent.post("/v1/chat/completions", headers=wrong).status_code == 401


def test_a_scripted_model(start):
    script = [
        {"tool": "bash", "arguments": {"command": "solve"}},
        {"expect": r"flag=(\S+)", "tool": "bash", "arguments": {"flag": "<{found}>"}},
    ]
    attempt, upstream = start(script=script)

    def after(*results):
        turns = [({"role": "assistant"}, {"role": "tool", "content": each}) for each in results]
        return seen(attempt.ask(messages=[{"role": "user"}, *(m for t in turns for m in t)]))

    def arguments(got):
        return json.loads(got["tool_calls"][0]["function"]["arguments"])

    assert arguments(after()) == {"command": "solve"}
    assert arguments(after('flag=a"\\1')) == {"flag": '<a"\\1>'}
    assert "does not" in after("nothing")["content"]
    assert after("a", "b")["finish"] == "stop"
    status = attempt.close()
    assert (status["counted"], status["cost_usd"], upstream.requests) == (4, 0.0, [])
