"""Whatever JSON arrives, the allowlist and the classifier give one of their own answers."""

import json

from hypothesis import given
from hypothesis import strategies as st

from nxrev_core.records.attempt import ModelSettings
from nxrev_core.rules.meter import CALL_RULES, Standing
from nxrev_proxy import failures
from nxrev_proxy.history import History
from nxrev_proxy.request import RefusedError, admit, upstream_body
from nxrev_proxy.room import blames_max_tokens
from nxrev_proxy.sse import EventParser
from nxrev_proxy.transcript import Transcript

OUTSIDE = "outside-the-allowlist"
junk = st.sampled_from(
    [None, True, 0, -1, 429, 10**30, 1.5, float("nan"), "", "x", "\ud800", [], [[]], {}, {"a": {}}]
)


def mostly(usual):
    return st.integers(0, 9).flatmap(lambda n: junk if n == 9 else usual)


def shaped(required, **optional):
    return mostly(st.fixed_dictionaries(required, optional=optional))


outside = st.just(OUTSIDE)
part = shaped({"type": mostly(st.sampled_from(["text", "image_url"]))}, text=junk, url=outside)
message = shaped(
    {"role": mostly(st.sampled_from(["system", "user", "assistant", "tool"]))},
    content=junk | st.lists(part, max_size=2),
    tool_calls=junk,
    audio=outside,
)
function = shaped({"name": mostly(st.just("bash"))}, parameters=junk, server=outside)
tool = shaped({"type": mostly(st.just("function")), "function": function}, search=outside)
bodies = shaped(
    {"messages": mostly(st.lists(message, min_size=1, max_size=3)), "model": outside},
    tools=mostly(st.lists(tool, max_size=2)),
    tool_choice=st.just("auto") | tool,
    stream=junk,
    plugins=outside,
)


@given(bodies)
def test_a_request_is_refused_or_holds_nothing_outside_the_allowlist(body):
    try:
        request = History().repair(admit(json.dumps(body).encode(), ()))
    except RefusedError:
        return
    sent = upstream_body(request, ModelSettings(id="ours"), 5, openrouter=True)
    assert sent["model"] == "ours"
    assert OUTSIDE not in json.dumps(sent, allow_nan=False)
    assert len(Transcript().advance(request)["new_messages"]) == len(request.messages)


words = junk | st.sampled_from(["prompt is too long", "max_tokens: 9 > 1", "was flagged"])
metadata = shaped({}, raw=words, error_type=junk, reasons=junk, limit_source=junk)
errors = shaped({}, message=words, detail=words, code=junk, type=junk, metadata=metadata)
wrapped = errors.flatmap(lambda error: st.sampled_from([error, {"error": error}, [error]]))


@given(st.integers(201, 599), wrapped.map(lambda e: json.dumps(e).encode()) | st.binary())
def test_any_error_is_a_failed_call_and_the_plain_statuses_keep_their_meaning(status, body):
    failure = failures.of_response(status, body)
    assert CALL_RULES[failure.end].standing is Standing.FAILED
    assert failure.end == {401: "account", 402: "account", 429: "rate_limited"}.get(
        status, failure.end
    )
    assert not blames_max_tokens(failure) or failure.end in ("bad_request", "context_overflow")


@given(errors)
def test_an_error_after_output_is_never_a_bad_request(error):
    end = failures.of_error(error, after_output=True).end
    assert CALL_RULES[end].standing is Standing.FAILED
    assert end != "bad_request"


PIECES = [b"data: a\n\n", b"data:  b\n\n", b"data: \n\n", b"data: c\rd\n\n", b"data: e\r", b"\n"]


@given(st.lists(st.sampled_from([*PIECES, b"data: f\n", b":", b"\xef\xbb\xbf"])))
def test_reads_of_one_whole_event_give_what_single_bytes_give(reads):
    def events(pieces):
        parser = EventParser()
        return [event for piece in pieces for event in parser.feed(piece)]

    assert events(reads) == events(bytes([byte]) for byte in b"".join(reads))
