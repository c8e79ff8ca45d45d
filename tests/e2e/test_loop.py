"""What is the loop agent's own. `test_attempts.py` has the outcomes, for each agent."""

import json

import pytest

from nxrev_runner.agents.loop import Loop
from support.command import FLAG
from support.upstream import Raw, Say, Tool, Upstream, chunk, tool_results

pytestmark = pytest.mark.in_process


def bash(command, **more):
    return Tool("bash", command=command, **more)


# Each call, and a part of its result.
CALLS = [
    (bash("echo kept > x; cd task"), "(no output)"),
    (bash("cat x; pwd; echo oops >&2; exit 3"), "oops\n"),
    (bash("exit 3"), "[exit status 3]"),
    (bash("seq 900000"), "characters were left out]"),
    (bash("printf '\\377a'; echo '\ud800'"), "\ufffda?"),
    (bash("echo \0"), "null byte"),
    (bash("sleep 60", timeout=100), "took more than 0.1 s"),
    (bash("echo ran", timeout="5000"), "ran"),
    (bash("true", timeout=-1), "milliseconds above 0"),
    (Tool("bash", cmd="ls"), "Give `command`"),
    (bash("cp /bin/true .; ./true"), "Permission denied"),
    (bash("env; ls /home/agent; cat /proc/*/cmdline"), "HOME=/work"),
    (Tool("bash", '{"command": '), "no JSON"),
    (Tool("read", filePath="x"), "no such tool; there are bash, grader_submit_flag, ghidra_"),
    (Tool("ghidra_decompile_function", name="\ud800"), "rror"),
]


def test_tools_reasoning_and_the_readers_of_the_attempt(user_of_each_backend):
    user = user_of_each_backend
    unnamed = {"index": 0, "function": {"name": "bash", "arguments": '{"command": "ls"}'}}
    steps = [
        Raw(chunk({"reasoning_content": "One."}) + chunk({"tool_calls": [unnamed]}, "tool_calls")),
        Say(tools=[tool for tool, _ in CALLS]),
        Say(tools=[bash("sleep 600", timeout=10**6), Tool("grader_submit_flag", flag=FLAG)]),
    ]
    with Upstream(steps) as upstream:
        result = user.run(upstream, "--max-calls", len(steps))

    assert result.outcome == "pass"  # though a command that outlasts the grace came first
    assert result.tool_failures.malformed == 2
    assert result.tool_failures.by_tool["bash"].errors == 2
    last = upstream.requests[-1].body
    _, *results = tool_results(last)
    pairs = zip((part for _, part in CALLS), results, strict=True)
    assert [(part, text) for part, text in pairs if part not in text] == []
    assert "kept\n/work\n" in results[1]
    assert results[3].startswith("1\n2\n") and results[3].endswith("900000\n")
    assert len(results[3]) < 50_100
    assert "loop.py" not in str(results)
    _, _, first, answer, *_ = last["messages"]
    assert (first["reasoning_content"], first.get("reasoning")) == ("One.", None)
    assert first["tool_calls"][0]["id"] == answer["tool_call_id"] != ""
    if user.backend == "local":
        check_readers(user)


def check_readers(user):
    assert "ACCEPTED" in user.nxrev("show", user.folder.path).stdout  # which is in no request
    user.nxrev("export", user.runs, "--format", "atif", "--out", "out")
    (exported,) = (json.loads(path.read_text()) for path in user.home.glob("out/**/*.json"))
    assert (exported["agent"]["name"], exported["agent"]["version"]) == ("loop", Loop.version)
