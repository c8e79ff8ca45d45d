"""Whatever JSON arrives, the allowlist and the classifier give one of their own answers."""

import json

from hypothesis import given
from hypothesis import strategies as st

from nxrev_core.records.attempt import ModelSettings
from nxrev_core.rules.meter import CALL_RULES, Counting
from nxrev_proxy.chat.history import History
from nxrev_proxy.chat.request import NotAllowedError, admit
from nxrev_proxy.chat.request_log import RequestLog
from nxrev_proxy.chat.upstream_body import upstream_body
from nxrev_service.upstream.endings import Asked, ending_of
from nxrev_service.upstream.errors import from_response
from nxrev_service.upstream.reply import ReplyReader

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
    except NotAllowedError:
        return
    sent = upstream_body(request, ModelSettings(id="claude"), 5, "session")
    assert sent["model"] == "claude"
    assert OUTSIDE not in json.dumps(sent, allow_nan=False)
    assert len(RequestLog().advance(request)["new_messages"]) == len(request.messages)


words = junk | st.sampled_from(["prompt is too long", "max_tokens: 9 > 1", "was flagged"])
metadata = shaped({}, raw=words, error_type=junk, reasons=junk, limit_source=junk)
errors = shaped({}, message=words, detail=words, code=junk, type=junk, metadata=metadata)
wrapped = errors.flatmap(lambda error: st.sampled_from([error, {"error": error}, [error]]))


@given(st.integers(201, 599), wrapped.map(lambda e: json.dumps(e).encode()) | st.binary())
def test_any_error_is_a_failed_call_and_the_plain_statuses_keep_their_meaning(status, body):
    reader = ReplyReader()
    reader.error = from_response(status, body, {})
    end = ending_of(reader.facts(Asked(max_tokens=9), "")).row.end
    assert CALL_RULES[end].counting is Counting.FAILED
    assert end in (
        {401: "account", 402: "account", 429: "rate_limited"}.get(status, end),
        "moderated",
    )
