import pytest

from nxrev_core.records.attempt import ModelSettings
from nxrev_core.records.limits import Limits
from nxrev_proxy.request import ATTACHMENT_NOTE, MAX_REQUEST_BYTES, ChatRequest, upstream_body
from nxrev_proxy.room import Room
from support.proxy import PROMPT, TOOLS
from support.upstream import MODEL, HttpError, Say

CALL = {"id": "1", "type": "function", "function": {"name": "bash", "arguments": "{}"}}
DETAILS = [{"type": "reasoning.encrypted", "data": "zz", "new_field": 1}]
TURN = [
    {"role": "assistant", "content": "", "tool_calls": [CALL], "reasoning_details": DETAILS},
    {"role": "tool", "content": "out", "tool_call_id": "1"},
]


def test_only_the_allowlist_goes_upstream(start):
    attempt, upstream = start(model={"providers": ["a"], "reasoning_effort": "high"})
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
        "provider": {"order": ["a"], "allow_fallbacks": False},
        "reasoning_effort": "high",
    }
    assert "x-openrouter-cache" not in request.headers


@pytest.mark.parametrize("pinned", [{}, {"order": ["a"], "allow_fallbacks": False}])
def test_a_private_task_denies_data_collection(start, pinned):
    model = {"providers": pinned.get("order", []), "deny_data_collection": True}
    attempt, upstream = start(model=model)
    attempt.ask(provider={"data_collection": "allow"})
    assert upstream.requests[0].body["provider"] == {**pinned, "data_collection": "deny"}


@pytest.mark.parametrize(
    ("effort", "more"), [(None, {}), ("low", {"reasoning": {"effort": "low"}})]
)
def test_the_request_to_openrouter(effort, more):
    model = ModelSettings(id="m", reasoning_effort=effort)
    body = upstream_body(ChatRequest(PROMPT, [], stream=True), model, 9, openrouter=True)
    assert body == {"model": "m", "messages": PROMPT, "stream": True, "max_tokens": 9, **more}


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
    note = {"type": "text", "text": ATTACHMENT_NOTE}
    assert upstream.requests[0].body["messages"][0]["content"] == [note, note]


def test_a_request_past_the_size_cap_is_a_context_overflow(start):
    attempt, upstream = start()
    attempt.agent.post(
        "/v1/chat/completions", content=[b" " * 65536] * (MAX_REQUEST_BYTES // 65536 + 1)
    )
    assert (attempt.ends(), upstream.requests) == (["context_overflow"], [])


def test_what_opencode_kept_of_failed_streams_stays_out_of_the_history(start):
    attempt, upstream = start()
    remnant = {"role": "assistant", "content": "half a"}
    attempt.ask(messages=[*PROMPT, remnant, remnant, *TURN])
    assert upstream.requests[0].body["messages"] == PROMPT + TURN


def test_reasoning_that_opencode_took_for_a_duplicate_is_put_back(start):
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
    assert upstream.requests[0].body["messages"] == [prompt]


def test_max_tokens_is_the_least_of_three_bounds():
    def room(limit=262144, **model):
        return Room(ModelSettings(id="m", **model), Limits(max_output_tokens=limit))

    assert room(1000, max_output_tokens=2000).max_tokens(100) == 1000
    assert room(max_output_tokens=2000, context_length=400_000).max_tokens(100) == 2000
    filling = room(context_length=400_000)
    filling.measured(1_000_000, 350_000)
    assert 39_000 < filling.max_tokens(1_020_000) <= 40_000
    filling.measured(1_000_000, 399_000)
    assert 500 < filling.max_tokens(1_000_400) <= 900
    # 80 kB of prose leaves a third of this context; the worst case would leave none.
    assert room(context_length=32_768).max_tokens(80_000) > 10_000


@pytest.mark.parametrize("with_details", [False, True])
@pytest.mark.parametrize("reported", [0, 10_000])
def test_replayed_reasoning_takes_only_its_tokens_from_the_room(start, with_details, reported):
    thought = "I think so" * 4000
    replayed = {"reasoning": thought, "reasoning_details": [{"type": "x", "text": thought}]}
    replayed = replayed if with_details else {"reasoning_details": []}
    usage = {"prompt_tokens": 8000, "completion_tokens": 10_020}
    usage["completion_tokens_details"] = {"reasoning_tokens": reported}
    step = Say("a", reasoning=thought, reasoning_details=replayed["reasoning_details"], usage=usage)
    attempt, upstream = start(step, model={"context_length": 32_768})
    attempt.ask()
    attempt.ask(messages=[*PROMPT, TURN[0] | replayed, TURN[1]])
    assert upstream.requests[1].body["messages"][1]["reasoning"] == thought
    assert 14_400 < upstream.requests[1].body["max_tokens"] <= 32_768 - 18_000


REFUSALS = {
    "This endpoint's maximum context length is 9000 tokens. However, you requested about "
    "{total} tokens (900 of text input, 100 of tool input, {sent} in the output).": 8000,
    "'max_tokens' is too large: {sent}. This model's maximum context length is 9000 tokens "
    "and your request has 1000 input tokens": 8000,
    "input length and `max_tokens` exceed context limit: 1000 + {sent} > 9000": 8000,
    "max_tokens is too large: {sent}. This model supports at most 4096 completion tokens": 4096,
    "Please reduce the length of the messages or completion.": None,
    "Invalid max_tokens value": None,
}


@pytest.mark.parametrize(("wording", "fitting"), REFUSALS.items(), ids=range(len(REFUSALS)))
def test_our_own_max_tokens_is_never_scored_as_an_overflow(start, wording, fitting):
    def serve(body):
        sent = body.get("max_tokens", 0)
        refusal = HttpError(400, wording.format(sent=sent, total=sent + 1000))
        return refusal if sent > 8000 else Say("a", usage={"prompt_tokens": 1000})

    attempt, upstream = start(serve)
    assert [attempt.ask().status_code for _ in range(2)] == [200, 200]
    assert attempt.ends() == ["upstream_error", "completed", "completed"]
    assert upstream.requests[1].body.get("max_tokens") == fitting


@pytest.mark.parametrize(
    ("message", "requests"),
    [
        ("input length and `max_tokens` exceed context limit: 9001 + 10 > 9000", 1),
        ("input length and `max_tokens` exceed context limit: 8000 + 2000 > 9000", 3),
        ("Please reduce the length of the messages or completion.", 2),
    ],
)
def test_a_prompt_that_does_not_fit_is_an_overflow(start, message, requests):
    attempt, upstream = start(HttpError(400, message))
    assert attempt.ask().status_code == 400
    assert (attempt.close()["halt"], len(upstream.requests)) == ("context_overflow", requests)


@pytest.mark.parametrize(
    ("context", "openrouter", "turned_off"),
    [(8192, True, True), (8193, True, False), (None, True, False), (8192, False, False)],
)
def test_openrouter_may_not_shorten_a_prompt(context, openrouter, turned_off):
    model = ModelSettings(id=MODEL, context_length=context)
    body = upstream_body(ChatRequest([], []), model, None, openrouter=openrouter)
    off = [{"id": "context-compression", "enabled": False}]
    assert body.get("plugins") == (off if turned_off else None)
