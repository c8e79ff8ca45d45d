"""Habits of the pinned OpenCode that would cost a model its score."""

from nxrev_runner.sandbox.inside import layout
from support.upstream import Raw, Say, Tool, Upstream, chunk


def bash(command, **more):
    return Tool("bash", command=command, **more)


def tool_results(upstream):
    messages = upstream.requests[-1].body["messages"]
    return [str(each["content"]) for each in messages if each["role"] == "tool"]


def test_plain_reasoning_goes_back_in_the_field_in_which_it_came(user):
    call = {"index": 0, "id": "a", "function": {"name": "bash", "arguments": '{"command": "ls"}'}}
    steps = [
        Raw(chunk({"reasoning_content": "One."}) + chunk({"tool_calls": [call]}, "tool_calls")),
        Say(tools=[bash("ls")]),
        Say(reasoning="Lost.", end="cut"),
        Say(tools=[bash("pwd")], reasoning="Three."),
        Say("Done."),
    ]
    with Upstream(steps) as upstream:
        user.run(upstream)

    replies = [m for m in upstream.requests[-1].body["messages"] if m["role"] == "assistant"]
    assert [(m.get("reasoning_content"), m.get("reasoning")) for m in replies] == [
        ("One.", None),
        (None, None),
        (None, "Three."),
    ]


def test_a_stray_error_does_not_turn_a_model_that_stops_into_a_fault(user):
    output = layout.SCRATCH["output"].path
    fill = f"for n in 1 2 3; do head -c 250M /dev/zero > {output}/$n; done"
    steps = [bash(f"{fill}; truncate -s -200K {output}/3"), bash("seq 900000")]
    with Upstream([*(Say(tools=[step]) for step in steps), Say("I give up.")]) as upstream:
        result = user.run(upstream)

    assert "No space left" in tool_results(upstream)[0]
    assert (result.outcome, result.cause, result.calls.counted) == ("no_answer", "stopped", 3)


def test_a_command_that_times_out_in_the_queue_is_told_so_and_never_runs(user):
    slow_to_check = "; ".join(["cat /work/a"] * 1000)  # so that it is second in the queue
    steps = [[bash("sleep 12"), bash(f"touch late; {slow_to_check}", timeout=4000)], [bash("ls")]]
    with Upstream([*(Say(tools=tools) for tools in steps), Say("Done.")]) as upstream:
        user.run(upstream)

    _, queued, listing = tool_results(upstream)
    assert "The command never started" in queued
    assert listing.split() == ["task"]


def test_a_command_may_name_its_home_and_the_libraries(user):
    steps = [Say(tools=[bash("mkdir ~/made && cd ~ && ls; cat /lib/absent")]), Say("Done.")]
    with Upstream(steps) as upstream:
        user.run(upstream)

    assert {"made", "task"} <= set(tool_results(upstream)[0].split())


def test_a_model_that_opencode_has_struck_off_its_list_runs_with_its_own_tools(user):
    model = "openai/gpt-5-chat"
    with Upstream(models=[model]) as upstream:
        result = user.run(upstream, "--model", model)

    assert (result.model, result.cause) == (model, "stopped")
    body = upstream.requests[0].body
    assert f"the model named {model}." in str(body["messages"][0])
    assert "apply_patch" in {tool["function"]["name"] for tool in body["tools"]}
