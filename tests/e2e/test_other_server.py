"""Another Ghidra MCP server in our server's place."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from support import command
from support.command import FLAG, KEY, command_line, wait_for
from support.upstream import Say, Tool, Upstream

pytestmark = pytest.mark.in_process

SMALL = Path(command.__file__).parent / "ghidra/small_server.py"


def use_small_server(user):
    note = user.home / "note.json"
    words = [sys.executable, str(SMALL), str(note), "{files}"]
    user.environment |= {"NXREV_GHIDRA_SERVER": shlex.join(words)}
    user.environment |= {"OPENROUTER_API_KEY": KEY, "NXREV_API_KEY": KEY}
    return note


def decompile(*names):
    return Say(tools=[Tool("ghidra_decompile_function", name=name) for name in names])


@pytest.mark.parametrize(
    ("backend", "agent"), [("local", "opencode"), ("docker", "loop")], indirect=["backend"]
)
def test_it_serves_one_attempt_and_its_failures_are_recorded(user_of_each_backend):
    user = user_of_each_backend
    note = use_small_server(user)
    steps = [
        decompile("main", "hard", "slip"),
        Say(tools=[Tool("ghidra_run_script", source="1")]),
        Say(tools=[Tool("grader_submit_flag", flag=FLAG)]),
    ]
    with Upstream(steps, key=KEY) as upstream:
        result = user.run(upstream)

    assert result.outcome == "pass"
    assert user.folder.attempt().versions["decompiler"].startswith("external: small 1.2")
    last = upstream.requests[-1].body
    offered = [tool["function"]["name"] for tool in last["tools"]]
    assert [name for name in offered if "ghidra" in name] == ["ghidra_decompile_function"]
    assert user.folder.attempt().condition.decompiler_tools == ("decompile_function",)
    assert "import_program" not in str(last)
    assert "Nothing to see here." in str(last["messages"])
    assert result.tool_failures.model_dump() == {
        "by_tool": {"ghidra_decompile_function": {"errors": 2, "decompiler_failed": 1}},
        "malformed": 1,
    }
    shown = user.nxrev("show", result.id).stdout
    assert "ghidra_decompile_function 2 (1 the decompiler's own), malformed calls 1" in shown
    facts = json.loads(note.read_text())
    assert KEY not in str(facts)
    assert not Path(facts["file"]).exists()
    assert not Path(facts["folder"]).exists()
    wait_for(lambda: not any(map(command_line, facts["pids"])))


def test_an_argument_that_is_no_unicode_is_no_fault_and_its_death_is_one(user):
    use_small_server(user)
    steps = [decompile("\ud800"), decompile("main"), decompile("die"), Say("I give up.")]
    with Upstream(steps, key=KEY) as upstream:
        result = user.run(upstream, status=1)

    assert "Nothing to see here." in upstream.requests[-1].body["messages"][-1]["content"]
    assert (result.outcome, result.cause, result.calls.counted) == ("fault", "harness", 3)
    assert "out of heap" in result.message
