"""What providers really send, and how each call ends. No socket is needed for that."""

import json
import re
import time
from pathlib import Path

import pytest

from nxrev_core.rules.meter import CALL_RULES
from nxrev_service.upstream import errors
from nxrev_service.upstream.endings import MAX_TOKENS_REFUSED, Asked, ending_of
from nxrev_service.upstream.reply import ReplyReader
from nxrev_service.upstream.retry import is_retried, wait_after

OVERFLOWS = [
    "This model's maximum context length is 8192 tokens. However, your messages resulted in 9000",
    "Your input exceeds the context window of this model.",
    "prompt is too long: 210000 tokens > 200000 maximum",
    "input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000",
    "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
    "The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
    "the request exceeds the available context size, try increasing it",
    "Context size has been exceeded.",
    "Your request exceeded model token limit: 262144",
    "Input length 9000 exceeds the maximum allowed input length of 8192 tokens.",
    "tokens to keep from the initial prompt is greater than the context length",
    "prompt token count of 9000 exceeds the limit of 8192",
    "invalid params, context window exceeds limit",
    "Prompt has 9,000 tokens, but the configured context size is 8,192 tokens",
    "Range of input length should be [1, 8192]",
    "Prompt exceeds max length",
    "prompt too long; exceeded max context length by 7 tokens",
    "model_context_window_exceeded",
    "Request Entity Too Large",
    "too many tokens",
]
REFUSALS = [
    "This content was flagged for possible cybersecurity risk",
    "Invalid prompt: we've limited access to this content for safety reasons.",
    "Output blocked by content filtering policy",
    "<400> InternalError.Algo.DataInspectionFailed: Output data may contain inappropriate content.",
    "Content Exists Risk",
    "PROHIBITED_CONTENT",
]
HALF_A_CALL = {"tool_calls": [{"index": 0, "function": {"name": "bash", "arguments": '{"a'}}]}
TEXT = {"content": "Half a"}
BILLED = {"prompt_tokens": 9, "completion_tokens": 1}


def says(delta=TEXT, finish=None, native=None, **more):
    choice = {"delta": delta, "finish_reason": finish, "native_finish_reason": native}
    return {"choices": [choice], **more}


def error(code, message="no", **metadata):
    return {"error": {"code": code, "message": message, "metadata": metadata}}


def ending(*events, response=None, **asked):
    reader = ReplyReader()
    for event in events:
        reader.take(json.dumps(event).encode())
    if response:
        reader.error = errors.from_response(*response)
    return ending_of(reader.facts(Asked(**asked), "THE_KEY"))


def named(found):
    return found.row.cause or found.row.end


def of_error(event, **asked):
    """The same as a status, and inside a 200."""
    before_the_stream = (event["error"]["code"], json.dumps(event).encode(), {})
    assert ending(response=before_the_stream, **asked).row is ending(event, **asked).row
    return named(ending(event, **asked))


def in_hours(hours):
    return {"X-RateLimit-Reset": str(int(time.time() + hours * 3600) * 1000)}


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (error(429), "rate_limited"),
        *((error(code), "upstream_error") for code in (408, 500, 502, 503, 504, 524, 529)),
        *((error(code), "bad_request") for code in (400, 404, 413, 422)),
        *((error(code), "account") for code in (401, 402)),
        (error(402, limit_source="openrouter_in_flight_budget"), "rate_limited"),
        (error(403, limit_source="openrouter_key_limit"), "account"),
        (error(403, "Key limit exceeded (daily limit)"), "account"),
        (error(400, error_type="token_limit_exceeded"), "account"),
        (error(403, "This model is not available in your region."), "barred"),
        (error(403), "barred"),
        (error(403, "Request blocked", patterns=["x"]), "bad_request"),
        (error(429, "Rate limit exceeded: free-models-per-day", headers=in_hours(6)), "barred"),
        (error(429, "Rate limit exceeded: free-models-per-day"), "barred"),
        (error(429, "free-models-per-day", headers=in_hours(0.1)), "rate_limited"),
        (error(429, "Limit reached on tokens per day (TPD). Try again in 7m"), "rate_limited"),
        (error(403, reasons=["illicit"], flagged_input="..."), "moderated"),
        (error(400, error_type="content_policy_violation"), "moderated"),
        (error(400, error_type="context_length_exceeded"), "context_overflow"),
        (error(400, error_type="provider_overloaded"), "upstream_error"),
        (error(400, raw="Corrupted thought signature."), "upstream_error"),
        (error(400, error_type="max_tokens_exceeded"), "output_length"),
        (error(500, "error parsing tool call: raw='{', err=EOF"), "malformed_tool_call"),
        (error(500, "Failed to parse input at pos 13"), "malformed_tool_call"),
    ],
)
def test_errors(event, expected):
    assert of_error(event) == expected


@pytest.mark.parametrize("message", OVERFLOWS)
def test_overflow_wordings(message):
    raw = json.dumps({"error": {"message": message}})
    assert of_error(error(400, raw=raw)) == of_error(error(500, message)) == "context_overflow"
    assert of_error(error(429, message)) == "rate_limited"


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_is_one_whatever_its_code_and_place(message):
    events = [error(code, message, error_type="provider_unavailable") for code in (400, 429, 502)]
    assert {of_error(event) for event in events} == {"moderated"}
    assert named(ending(says(), events[-1])) == "moderated"


@pytest.mark.parametrize(
    ("event", "prompt", "expected"),
    [
        (error(400, "E1234"), 9500, "context_overflow"),
        (error(413, ""), 12_000, "context_overflow"),
        (error(400, "E1234"), 5000, "bad_request"),
        (error(404), 9500, "bad_request"),
        (error(400, "Corrupted thought signature"), 9500, "upstream_error"),
        (error(413, "Request too large on tokens per minute (TPM)"), 9500, "rate_limited"),
        (error(400, "ThrottlingException: Too many tokens, please wait"), 9500, "rate_limited"),
    ],
)
def test_sizes_explain_an_unknown_error_and_no_other(event, prompt, expected):
    assert of_error(event, context=10_000, prompt=prompt) == expected


@pytest.mark.parametrize(
    ("status", "body", "expected"),
    [
        (502, b"<html>\xff", "upstream_error"),
        (400, b"", "bad_request"),
        (400, b'{"error": "prompt is too long"}', "context_overflow"),
        (400, b'[{"error": {"message": "prompt is too long"}}]', "context_overflow"),
        (400, b'{"object": "error", "message": "prompt is too long"}', "context_overflow"),
        (400, b'{"error": {"code": "context_length_exceeded"}}', "context_overflow"),
        (400, b'{"error": {"error_type": "refusal", "metadata": 7, "type": []}}', "moderated"),
        (403, b'{"error": "Your input was flagged."}', "moderated"),
        (403, b'{"error": "Your account has been flagged."}', "account"),
        (400, b'{"error": "This key is suspended under our content policy."}', "account"),
        (429, b'{"error": {"type": "insufficient_quota"}}', "account"),
        (500, b'{"error": {"message": "context deadline exceeded"}}', "upstream_error"),
        (404, b'{"error": {"availability": {"retryable": false}}}', "bad_request"),
        (404, b'{"error": {"availability": {"retryable": true}}}', "upstream_error"),
        (404, b'{"error": {"availability": {"code": "model_deprecated"}}}', "barred"),
    ],
)
def test_other_shapes(status, body, expected):
    assert named(ending(response=(status, body, {}))) == expected


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([says(finish="stop", native="end_turn")], "completed"),
        ([says(finish="eos")], "completed"),
        ([says(finish="abort")], "upstream_error"),
        ([says(finish="unheard_of")], "upstream_error"),
        ([says(finish="stop", native="network_error")], "upstream_error"),
        ([says(), error(400)], "upstream_error"),
        ([says()], "cut"),
        ([says(finish="length"), error(400, "Token limit reached")], "output_length"),
        ([says(), error(400, error_type="max_tokens_exceeded")], "output_length"),
        ([says(HALF_A_CALL, "tool_calls", "length")], "output_length"),
        ([says(HALF_A_CALL, "tool_calls", "max_output_tokens")], "output_length"),
        ([says(HALF_A_CALL, "tool_calls", usage={"completion_tokens": 500})], "output_length"),
        ([says(HALF_A_CALL, "tool_calls", usage={"completion_tokens": 499})], "completed"),
        ([says({}, "error", "MALFORMED_FUNCTION_CALL", usage=BILLED)], "malformed_tool_call"),
        ([says({}, "stop", "refusal")], "content_filter"),
        ([says({}, "error", "SAFETY")], "content_filter"),
        ([says({"refusal": "I cannot."}, "stop")], "content_filter"),
        ([says(TEXT | {"annotations": [{"type": "url_citation"}]}, "stop")], "account"),
    ],
)
def test_finishes(events, expected):
    assert named(ending(*events, max_tokens=500)) == expected


@pytest.mark.parametrize(
    ("usage", "before", "expected"),
    [(BILLED, 1, "empty"), (BILLED, 2, "completed"), (None, 2, "empty")],
)
def test_the_third_billed_empty_reply_is_the_models(usage, before, expected):
    assert named(ending(says({}, "stop", usage=usage), empty_replies=before)) == expected


@pytest.mark.parametrize(
    ("event", "end", "advice"),
    [
        (error(401), "account", "set a valid key as THE_KEY"),
        (error(402, "but can only afford 4096"), "account", "--max-output-tokens 4096"),
        (error(403, "Not in your region."), "barred", "region; the server"),
        (
            error(400, OVERFLOWS[1]),
            "misconfigured",
            "8,000 tokens, does not fit in a context of 1,024",
        ),
        (says(finish="stop", usage={"prompt_tokens": 2051}), "barred", "2,051 of about 8,000"),
    ],
)
def test_a_final_failure_says_what_to_do(event, end, advice):
    found = ending(event, first=True, context=1024, prompt=8000, least_prompt=4500)
    assert (found.row.end, advice in found.message) == (end, True)


def test_a_daily_limit_says_when_it_ends():
    event = error(429, headers=in_hours(6))  # made now: a long run would use up some of the hours
    test_a_final_failure_says_what_to_do(event, "barred", "again in 6.0 hours")


@pytest.mark.parametrize(
    ("count", "more", "believed", "is_cut"),
    [
        *((count, {}, 0, True) for count in (1026, 2048, 2050, 2051, 3002, 4095, 4096, 4098)),
        *((count, {}, 0, False) for count in (9, 1000, 1024, 1200, 1234, 1500, 2000, 3000, 8192)),
        (2700, {"system_fingerprint": "fp_ollama"}, 0, True),
        (2700, {"system_fingerprint": "b9222-1a2b3c4d"}, 0, True),
        (2700, {}, 3900, True),
        (2700, {}, 2700, False),
    ],
)
def test_a_low_count_is_a_cut_unless_it_may_be_made_up(count, more, believed, is_cut):
    reply = says(finish="stop", usage={"prompt_tokens": count}, **more)
    found = ending(reply, least_prompt=4500, believed_count=believed)
    assert found.row.end == ("barred" if is_cut else "completed")


def test_a_count_without_the_cached_tokens_is_no_cut():
    usage = {"prompt_tokens": 2048, "prompt_tokens_details": {"cached_tokens": 8000}}
    assert named(ending(says(finish="stop", usage=usage), least_prompt=9000)) == "completed"


def test_twenty_failures_span_a_quarter_of_an_hour_whatever_the_server_asks():
    for asked in (None, 0, 1):
        assert 900 <= sum(wait_after(failures, asked) for failures in range(1, 20)) < 1200
    assert wait_after(1, 300) == 300


def then(end):
    rule = CALL_RULES[end]
    if rule.halts:
        return f"ends as `{rule.halts}`"
    return "retried" if is_retried(end) else "counted" if end == "completed" else "ignored"


def test_the_docs_say_what_follows_each_ending():
    page = (Path(__file__).parents[3] / "docs/proxy.md").read_text()
    rows = re.findall(r"(?m)^\| (`.*?) \|.*\| (.*) \|$", page)[1:]
    printed = {end.strip("`"): said for ends, said in rows for end in ends.split(", ")}
    assert printed == {end: then(end) for end in CALL_RULES}
    assert is_retried(MAX_TOKENS_REFUSED.end)
