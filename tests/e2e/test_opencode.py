"""Habits of the pinned OpenCode that would cost a model its score."""

import asyncio
import json
import re

import pytest

import nxrev
from nxrev_runner.sandbox.inside import layout
from support.command import KEY
from support.upstream import Raw, Say, Tool, Upstream, chunk, tool_results

pytestmark = [pytest.mark.parametrize("agent", ["opencode"]), pytest.mark.in_process]

MODEL = "openai/gpt-5-chat"  # which OpenCode has struck off its list
OUTPUT = layout.SCRATCH["output"].path
FILL = f"for n in 1 2 3; do head -c 250M /dev/zero > {OUTPUT}/$n; done"


def bash(command, **more):
    return Tool("bash", command=command, **more)


def patch(line):
    return Tool("apply_patch", patchText=f"*** Begin Patch\n*** {line}\n+new\n*** End Patch")


# For each reply, its tool calls and a part of each one's result.
REPLIES = [
    [
        (bash("echo kept > x; cd task && cat ../x"), "kept"),
        (bash("cat /dev/null /lib/absent || echo ran"), "ran"),
        (bash("mkdir o && cd o && cp ../task/hello . && ls"), "hello"),
        (bash("mkdir ~/made && cd ~ && ls -d made"), "made"),
        (bash("sleep 3; echo slept"), "slept"),
        (bash("sleep 0.1; echo its time starts late", timeout=2500), "its time starts late"),
        (bash("sleep 60", timeout=100), "took more than 0.1 s"),
        (bash("head -c 10M /dev/zero | tr '\\0' a > long"), "no output"),
    ],
    [
        (Tool("grep", pattern="a", path="/dev", include="absent"), "No files found"),
        (Tool("grep", pattern="^a", include="long"), "exceeded"),
        (Tool("grep", pattern="Noth'?ing t", include="hello"), "Nothing to see"),
        (Tool("read", filePath="long"), "too large"),
        (patch("Add File: mine"), "Success"),
        (patch("Add File: /proc/self/fd/1"), "closed to this tool"),
        (patch("Update File: long"), "too large"),
        # Each needs the one before it, whichever kind of tool that is, and even if one fails.
        (bash("sleep 0.5; cp /usr/bin/true late"), "no output"),
        (Tool("ghidra_import_program", binary_path="/work/late"), "Imported"),
        (Tool("ghidra_get_bytes", target="absent"), ""),
        (Tool("glob", pattern="lat?"), "/work/late"),
        (patch("Add File: last"), "Success"),
        (bash("cat last"), "new"),
    ],
    [(bash(f"{FILL}; truncate -s -200K {OUTPUT}/3"), "No space left")],
    [(bash("seq 900000"), "")],  # a stray error, which makes OpenCode's status 1
]


def test_tools_reasoning_and_a_stray_error(user):
    call = {"index": 0, "id": "a", "function": {"name": "bash", "arguments": '{"command": "ls"}'}}
    first, second, *rest = ([tool for tool, _ in reply] for reply in REPLIES)
    steps = [
        Raw(chunk({"reasoning_content": "One."}) + chunk({"tool_calls": [call]}, "tool_calls")),
        Say(tools=first),
        Say(reasoning="Lost.", end="cut"),
        Say(tools=second, reasoning="Three."),
        *(Say(tools=tools) for tools in rest),
        Say("I give up."),
    ]
    with Upstream(steps, models=[MODEL]) as upstream:
        result = user.run(upstream, "--model", MODEL)

    assert (result.model, result.outcome, result.cause) == (MODEL, "no_answer", "stopped")
    assert result.calls.counted == len(steps) - 1
    messages = upstream.requests[-1].body["messages"]
    assert f"the model named {MODEL}." in str(messages[0])
    _, *results = tool_results(upstream.requests[-1].body)
    expected = [part for reply in REPLIES for _, part in reply]
    assert [pair for pair in zip(expected, results, strict=True) if pair[0] not in pair[1]] == []
    replies = [each for each in messages if each["role"] == "assistant"]
    # Reasoning goes back in the field in which it came, and arguments as the model wrote them.
    assert [(each.get("reasoning_content"), each.get("reasoning")) for each in replies[:3]] == [
        ("One.", None),
        (None, None),
        (None, "Three."),
    ]
    arguments = [json.loads(each["function"]["arguments"]) for each in replies[1]["tool_calls"]]
    assert [each["timeout"] for each in arguments if "timeout" in each] == [2500, 100]


def test_no_tool_call_ends_the_attempt_early_through_the_python_api(user, monkeypatch):
    monkeypatch.chdir(user.home)
    model = "test/model{file:/missing}"

    def read_what_was_cut(body):
        saved = re.search(r"saved to: (\S+)", tool_results(body)[-1])[1]
        return Say(tools=[Tool("read", filePath=saved, limit=2)])

    steps = [
        Say(
            tools=[
                bash(
                    "echo SECRET=mine > a.env; python3 -c 'for n in range(9000): print(\"row\", n)'"
                )
            ]
        ),
        read_what_was_cut,
        Say(tools=[Tool("read", filePath="/work/a.env")] * 4),  # OpenCode's "doom loop"
        Say(tools=[Tool("read", filePath="/proc/self/environ")]),
        Say(tools=[Tool("bash", '{"command": '), Tool("no_such_tool")]),
        Say(tools=[bash("true")]),
    ]

    async def inside_a_loop():
        options = {"backend": user.backend, "base_url": upstream.url, "max_calls": len(steps)}
        return nxrev.run(model=model, task=user.task, **options)

    with Upstream(steps, models=[model], key=KEY) as upstream:
        result = asyncio.run(inside_a_loop())

    assert (result.outcome, result.cause, result.model) == ("no_answer", "call_limit", model)
    assert result.path == user.folder.path
    assert len(upstream.requests) == len(steps)
    last = upstream.requests[-1].body
    _, cut, *dotenv, outside, _, _ = tool_results(last)
    assert "row 0" in cut
    assert ["SECRET=mine" in each for each in dotenv] == [True] * 4
    assert "closed to this tool" in outside
    offered = {tool["function"]["name"] for tool in last["tools"]}
    assert not offered & {"task", "webfetch", "websearch", "skill", "question"}
