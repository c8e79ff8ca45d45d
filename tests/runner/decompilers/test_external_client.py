"""Our client against a server that was not made with the Python SDK."""

import asyncio
import json
import sys
from pathlib import Path

import pytest

from nxrev_runner.decompilers.external import client as other_client
from nxrev_runner.decompilers.external.server import serving
from support import command

pytestmark = pytest.mark.slow

ODD = Path(command.__file__).parent / "ghidra/odd_server.py"


@pytest.fixture
def converse(tmp_path):
    """The text of each call's result, in one session."""

    async def session(calls, cursors):
        words = (sys.executable, str(ODD), str(tmp_path / "note"), json.dumps(cursors))
        async with asyncio.timeout(20), serving(words, {}) as decompiler:
            texts = []
            for arguments in calls:
                call = {"name": "decompile_function", "arguments": arguments}
                answer = await decompiler.answer({"id": 1, "method": "tools/call", "params": call})
                result = answer["result"]
                texts.append("error: " * result["isError"] + result["content"][0]["text"])
            return texts

    return lambda *calls, cursors=("2", None): asyncio.run(session(calls, cursors))


@pytest.mark.parametrize("cursors", [("2", None), ("", None), ("2", "2")])
def test_every_page_of_tools_is_read_once(converse, cursors):
    assert converse({"name": "main"}, cursors=cursors) == ["main"]


@pytest.mark.parametrize(
    ("code", "text"),
    [
        (-32602, "error: no"),
        (-32603, "error: The decompiler failed: no"),
        (-32000, "error: The decompiler failed: no"),  # also the SDK's code for a lost connection
    ],
)
def test_a_protocol_error_fails_one_call(converse, code, text):
    assert converse({"code": code}, {"name": "main"}) == [text, "main"]


def test_an_answer_with_broken_text_still_arrives(converse):
    assert converse({"name": "half a pair"}, {"name": "latin-1"}) == ["a?b", "a\ufffdb"]


def test_a_slow_server_may_ping_and_is_told_to_give_up(converse, monkeypatch, tmp_path):
    monkeypatch.setattr(other_client, "CALL_SECONDS", 2)
    late, after = converse({"hang": True}, {"name": "main"})
    assert (late, after) == ("error: The decompiler failed: no answer in 2 s.", "main")
    assert (tmp_path / "note").read_text().split() == ["pong", "cancelled"]


def test_a_server_that_outlives_its_input_is_asked_to_end_before_it_is_killed(converse, tmp_path):
    converse({"stay": True})
    assert (tmp_path / "note").read_text() == "SIGTERM\n"
