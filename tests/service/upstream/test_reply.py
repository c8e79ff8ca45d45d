import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nxrev_core.records.attempt import Tokens
from nxrev_service.upstream import reply
from nxrev_service.upstream.endings import Asked, ending_of
from nxrev_service.upstream.reply import ReplyReader


def read(*events):
    reader = ReplyReader()
    for event in events:
        reader.take(json.dumps(event).encode())
    return reader


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


def piece(name=None, arguments=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@pytest.mark.parametrize(
    ("usage", "tokens", "cost"),
    [
        ({"prompt_tokens": 3, "completion_tokens": 4}, Tokens(input=3, output=4), None),
        ({"prompt_tokens": "3", "completion_tokens": -1, "cost": "0.5"}, Tokens(input=3), 0.5),
        ({"prompt_tokens": None, "cost": float("nan")}, None, None),
        ({"prompt_tokens": 10**400, "cost": "inf"}, None, None),
        ({"cost": -1}, None, None),
        ({"cost": 0}, None, 0),
        ({"cost": 1, "cost_details": {"upstream_inference_cost": 1}}, None, 1),
        ({"cost": 1, "is_byok": True, "cost_details": {"upstream_inference_cost": 20}}, None, 21),
        ({"cost": 1, "is_byok": True}, None, None),
        (
            {"prompt_tokens": 3, "prompt_tokens_details": {"cache_write_tokens": 2}},
            Tokens(input=3, cache_writes=2),
            None,
        ),
        ("many", None, None),
    ],
)
def test_usage(usage, tokens, cost):
    reader = read({"choices": [], "usage": usage})
    assert (reader.tokens, reader.cost) == (tokens, cost)


@pytest.mark.parametrize(
    ("name", "arguments", "malformed"),
    [
        ("bash", '{"command": "ls"}', False),
        ("Bash", "", False),
        ("bash", {"command": "ls"}, False),
        ("", "{}", True),
        ("other", "{}", True),
        ("bash", '{"command', True),
        ("bash", '{"a": NaN}', True),
        ("bash", "[]", True),
        ("bash", "[" * 5000, True),
    ],
    ids=range(9),
)
def test_malformed_tool_calls(name, arguments, malformed):
    (call,) = read(piece(name, arguments), delta("tool_calls")).reply({"bash"}).tool_calls
    assert call.malformed is malformed


@pytest.mark.parametrize(
    "pieces",
    [
        [piece("a", "{", index=0), piece("b", "{}", index=1), piece(None, "}", index=0)],
        [piece("a", "{", id="1"), piece(None, "}"), piece("b", "{}", id="2")],
        [piece("a", "{}", id="1", index=0), piece("b", "{}", id="2", index=0)],
        [piece("a", "{", id="1", index=0), piece("a", "}", id="1", index=0), piece("b", "{}")],
    ],
)
def test_tool_calls_are_put_together(pieces):
    calls = read(*pieces).reply(set()).tool_calls
    assert [(call.name, call.arguments) for call in calls] == [("a", "{}"), ("b", "{}")]


def test_fragments_of_reasoning_are_joined_for_the_log():
    text, secret = {"type": "reasoning.text"}, {"type": "reasoning.encrypted", "data": "zz"}
    parts = [text | {"text": "a"}, text | {"text": "b"}, text | {"signature": "s"}]
    parts += [text | {"text": "c"}, secret, secret]
    details = read(*(delta(reasoning_details=[part]) for part in parts)).reply(set())
    signed = text | {"text": "ab", "signature": "s"}
    assert details.reasoning_details == (signed, text | {"text": "c"}, secret, secret)


def test_the_first_finish_reason_stands():
    assert read(delta("length", content="a"), delta("stop")).finish_reason == "length"


def test_a_reply_has_a_size_cap(monkeypatch):
    monkeypatch.setattr(reply, "MAX_REPLY_BYTES", 1000)
    assert (
        read(*[delta(content="a")] * 50, delta("stop")).facts(Asked(), "").broke.end
        == "upstream_error"
    )


junk = (
    st.none() | st.floats() | st.integers() | st.text(max_size=2) | st.sampled_from([[], [1], {}])
)


def shaped(**fields):
    return junk | st.fixed_dictionaries({}, optional=fields)


call = shaped(index=junk, id=junk, function=shaped(name=junk, arguments=junk))
detail = shaped(type=junk | st.just("reasoning.text"), text=junk)
message = shaped(content=junk, tool_calls=st.lists(call), reasoning_details=st.lists(detail))
choices = junk | st.lists(shaped(delta=message, finish_reason=junk), max_size=1)


@given(st.lists(shaped(choices=choices, id=junk, error=shaped(code=junk), usage=shaped(cost=junk))))
def test_any_events_give_a_record_that_is_strict_json(events):
    reader = read(*events)
    json.dumps([reader.reply(set()).model_dump(), reader.cost], allow_nan=False)
    assert ending_of(reader.facts(Asked(), "")).row.end != "completed" or reader.finish_reason
