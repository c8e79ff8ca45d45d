import asyncio
import sys
from pathlib import Path

import pytest

from nxrev_core.errors import UsageError
from nxrev_ghidra.tools.registry import TOOLS
from nxrev_runner.decompilers.base import OUR_TOOLS
from nxrev_runner.decompilers.external import client as other_client
from nxrev_runner.decompilers.external.server import VARIABLE, chosen_command, fill_in, serving
from support import command


@pytest.mark.parametrize(
    ("line", "words"),
    [("sh 'a {files}", "quotes"), ("sh -c true", "{files}"), ("absent-server {folder}", "path")],
)
def test_a_bad_setting_is_refused(monkeypatch, line, words):
    monkeypatch.setenv(VARIABLE, line)
    with pytest.raises(UsageError, match=words):
        chosen_command()


def test_a_name_stays_one_word_and_is_no_placeholder():
    files = [Path("/t/a b"), Path("/t/{folder}")]
    words = fill_in(("x", "--in={folder}", "--load={files}"), Path("/t"), files)
    assert words == ["x", "--in=/t", "--load=/t/a b", "--load=/t/{folder}"]


def test_the_offered_tools_are_those_of_our_own_server_but_for_the_import():
    assert tuple(TOOLS) == OUR_TOOLS
    assert set(TOOLS) - other_client.OFFERED == {"import_program"}


def ask(words, handout, **request):
    async def once():
        async with serving(words, handout) as decompiler:
            return await decompiler.answer({"id": 1, **request})

    return asyncio.run(once())


TOOLLESS = "from mcp.server import MCPServer; MCPServer('none').run()"


@pytest.mark.parametrize(
    ("source", "words"),
    [("exit('no Java here')", "no Java here"), (TOOLLESS, "no tool decompile_function")],
)
@pytest.mark.slow
def test_a_server_that_cannot_serve_is_refused(source, words):
    with pytest.raises(UsageError, match=words):
        ask((sys.executable, "-c", source), {})


@pytest.mark.slow
def test_a_tool_that_is_not_offered_cannot_be_called(tmp_path):
    small = Path(command.__file__).parent / "ghidra/small_server.py"
    words = (sys.executable, str(small), str(tmp_path / "note"), "{files}")
    call = {"name": "run_script", "arguments": {"source": "1"}}
    result = ask(words, {"a": small}, method="tools/call", params=call)["result"]
    assert result["isError"]
    assert "no tool 'run_script'" in result["content"][0]["text"]
