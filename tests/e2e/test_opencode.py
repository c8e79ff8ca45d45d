"""Habits of the pinned OpenCode that would cost a model its score, all in one attempt."""

import json

from nxrev_runner.sandbox.inside import layout
from support.upstream import Raw, Say, Tool, Upstream, chunk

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
    _, *results = (str(each["content"]) for each in messages if each["role"] == "tool")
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
