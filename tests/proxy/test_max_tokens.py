import pytest

from nxrev_core.records.attempt import ModelSettings, Reply, Tokens
from nxrev_core.records.limits import Limits
from nxrev_proxy.chat.request import ChatRequest
from nxrev_proxy.max_tokens import ContextUse
from support.proxy import LATER, PROMPT
from support.upstream import HttpError, Say


def test_max_tokens_is_the_least_of_three_bounds():
    def use(limit=262144, **model):
        return ContextUse(ModelSettings(id="m", **model), Limits(max_output_tokens=limit))

    def of(size):
        return ChatRequest([{"role": "user", "content": "x" * size}], [])

    assert use(1000, max_output_tokens=2000).max_tokens(of(100)) == 1000
    assert use(max_output_tokens=2000, context_length=400_000).max_tokens(of(100)) == 2000
    filling = use(context_length=400_000)
    filling.measured(of(1_000_000), Tokens(input=350_000), Reply())
    assert 39_000 < filling.max_tokens(of(1_020_000)) <= 40_000
    filling.measured(of(1_000_000), Tokens(input=399_000), Reply())
    assert 500 < filling.max_tokens(of(1_000_400)) <= 900
    # 80 kB of prose leaves a third of this context; the worst case would leave none.
    assert use(context_length=32_768).max_tokens(of(80_000)) > 10_000


@pytest.mark.parametrize("with_details", [False, True])
@pytest.mark.parametrize("reported", [0, 10_000])
def test_replayed_reasoning_takes_only_its_tokens_from_the_context(start, with_details, reported):
    thought = "I think so" * 4000
    replayed = {"reasoning": thought, "reasoning_details": [{"type": "x", "text": thought}]}
    replayed = replayed if with_details else {"reasoning_details": []}
    usage = {"prompt_tokens": 8000, "completion_tokens": 10_020}
    usage["completion_tokens_details"] = {"reasoning_tokens": reported}
    step = Say("a", reasoning=thought, reasoning_details=replayed["reasoning_details"], usage=usage)
    attempt, upstream = start(step, model={"context_length": 32_768})
    attempt.ask()
    attempt.ask(messages=[*PROMPT, LATER[1] | replayed, LATER[2]])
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
    assert attempt.ask(messages=LATER).status_code == 400
    assert (attempt.close()["halt"], len(upstream.requests)) == ("context_overflow", requests)
