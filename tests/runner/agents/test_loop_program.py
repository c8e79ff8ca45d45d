import json

import pytest

from nxrev_runner.agents.loop import program
from nxrev_service.upstream.reply import ReplyReader
from support.upstream import chunk, event

TEXT, SUMMARY = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.summary", "index": 0}
SECRET = {"type": "reasoning.encrypted", "data": "x"}
FRAGMENTS = {
    "a signature that comes last": [
        TEXT | {"text": "Lo"},
        TEXT | {"text": "ok.", "signature": None},
        TEXT | {"signature": "s"},
    ],
    "a block after a signed one": [TEXT | {"text": "A", "signature": "s"}, TEXT | {"text": "B"}],
    "two blocks": [TEXT | {"text": "A"}, TEXT | {"text": "B", "index": 1}],
    "other kinds": [SUMMARY | {"summary": "A"}, SUMMARY | {"summary": "B"}, SECRET, SECRET],
}


@pytest.mark.parametrize("case", FRAGMENTS)
def test_reasoning_goes_back_as_the_proxy_logs_it(case):
    lines = [chunk({"reasoning_details": [each]}) for each in FRAGMENTS[case]]
    logged = ReplyReader()
    for line in lines:
        logged.take(line.removeprefix(b"data: "))

    reply = program.read_reply([*lines, b"data: [DONE]\n"])

    assert reply["reasoning_details"] == list(logged.reply(frozenset()).reasoning_details)


def test_a_failed_call_is_asked_again_and_a_dead_proxy_is_no_reply():
    assert program.read_reply([chunk({"content": "Lost."}), event({"error": {}})]) is None
    with pytest.raises(ConnectionError):
        program.read_reply([chunk({"content": "Lost."})])


@pytest.mark.parametrize(
    ("name", "written", "runs"),
    [
        ("bash", '{"a": 1}', True),
        ("Bash", " ", True),
        ("bash<|channel|>", "{}", False),
        ("bash", '{"a": ', False),
        ("bash", "[]", False),
        ("bash", '{"a": NaN}', False),
        ("bash", f'{{"a": {"9" * 5000}}}', False),
        ("bash", "[" * 100_000, False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_call_runs_unless_the_log_calls_it_malformed(name, written, runs, capsys):
    call = {"id": "a", "function": {"name": name, "arguments": written}}
    logged = ReplyReader()
    logged.take(chunk({"tool_calls": [call]}).removeprefix(b"data: "))

    result = program.use_tool(call, {"bash": program.Tool({}, lambda _: "done")})

    assert logged.reply(frozenset({"bash"})).tool_calls[0].malformed is not runs
    assert (result == "done") is runs
    assert call["function"]["name"] == ("bash" if runs else "invalid")
    assert isinstance(json.loads(call["function"]["arguments"]), dict)
    assert json.loads(capsys.readouterr().out)["part"]["state"]["output"] == result
