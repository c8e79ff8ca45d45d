import pytest

from nxrev_proxy.chat.request import ATTACHMENT_NOTE, MAX_REQUEST_BYTES
from support.proxy import CALL, PROMPT, TOOLS
from support.upstream import MODEL, Say

DETAILS = [{"type": "reasoning.encrypted", "data": "zz", "new_field": 1}]
TURN = [
    {"role": "assistant", "content": "", "tool_calls": [CALL], "reasoning_details": DETAILS},
    {"role": "tool", "content": "out", "tool_call_id": "1"},
]


def test_only_the_allowlist_goes_upstream(start):
    attempt, upstream = start(model={"deny_data_collection": True, "reasoning_effort": "high"})
    attempt.agent.headers["X-OpenRouter-Cache"] = "true"
    extras = dict.fromkeys(["model", "models", "plugins", "preset", "provider", "reasoning"], "x")
    attempt.ask(messages=PROMPT + TURN, max_tokens=5, reasoningEffort="low", **extras)
    (request,) = upstream.requests
    assert request.body == {
        "model": MODEL,
        "messages": PROMPT + TURN,
        "tools": TOOLS,
        "stream": True,
        "stream_options": {"include_usage": True},
        "max_tokens": 262144,
        "reasoning_effort": "high",
    }
    assert "x-openrouter-cache" not in request.headers


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [{"type": "openrouter:web_search"}]},
        {"tool_choice": {"type": "web_search"}},
        {"messages": []},
        {"messages": [{"role": ["user"]}]},
    ],
)
def test_what_the_allowlist_refuses_is_not_sent(start, fields):
    attempt, upstream = start()
    assert attempt.ask(**fields).status_code == 402
    assert (attempt.ends(), upstream.requests) == (["not_sent"], [])


def test_attachments_become_notes(start):
    attempt, upstream = start()
    parts = [{"type": "image_url", "image_url": {"url": "data:,"}}, {"type": "file", "file": {}}]
    attempt.ask(messages=[{"role": "user", "content": parts}])
    assert upstream.requests[0].body["messages"][0]["content"].split("\n") == [ATTACHMENT_NOTE] * 2


def test_a_request_past_the_size_cap_is_a_context_overflow(start):
    attempt, upstream = start()
    attempt.agent.post(
        "/v1/chat/completions", content=[b" " * 65536] * (MAX_REQUEST_BYTES // 65536 + 1)
    )
    assert (attempt.ends(), upstream.requests) == (["context_overflow"], [])


def test_what_the_agent_kept_of_failed_streams_stays_out_of_the_history(start):
    attempt, upstream = start()
    remnant = {"role": "assistant", "content": "half a"}
    attempt.ask(messages=[*PROMPT, remnant, remnant, *TURN])
    assert upstream.requests[0].body["messages"] == PROMPT + TURN


def test_reasoning_that_the_agent_took_for_a_duplicate_is_put_back(start):
    steps = [Say(reasoning_details=DETAILS, end="cut"), Say("a", reasoning_details=DETAILS)]
    attempt, upstream = start(steps)
    attempt.ask()
    attempt.ask()
    remnant = {"role": "assistant", "content": "", "reasoning_details": DETAILS}
    attempt.ask(messages=[*PROMPT, remnant, TURN[0] | {"reasoning_details": []}, TURN[1]])
    assert upstream.requests[-1].body["messages"] == PROMPT + TURN


def test_the_log_holds_each_message_once_while_cache_marks_move(start):
    attempt, upstream = start()
    mark = {"cache_control": {"type": "ephemeral"}}
    prompt = {"role": "user", "content": [{"type": "text", "text": PROMPT[0]["content"], **mark}]}
    attempt.ask(messages=[prompt])
    attempt.ask(messages=[*PROMPT, TURN[0], TURN[1] | mark])
    attempt.ask(messages=[*PROMPT, *TURN, *TURN], tools=[])
    logged = [(call.kept_messages, list(call.new_messages), call.tools) for call in attempt.calls()]
    assert logged == [(0, PROMPT, tuple(TOOLS)), (1, TURN, None), (3, TURN, ())]
    assert upstream.requests[0].body["messages"] == PROMPT
