"""The code that only OpenRouter gets, in a whole attempt."""

import pytest

from nxrev_runner.agents import AGENTS
from support.command import FLAG, KEY, TASK
from support.openrouter import openrouter
from support.upstream import USAGE, Raw, Say, Tool, chunk, model_entry

CLAUDE = "anthropic/claude-test"
SIGNATURE = {"google": {"thought_signature": "zz"}}


@pytest.mark.parametrize("agent", AGENTS)
def test_an_attempt_at_a_private_task(user):
    (user.task / "task.toml").write_text(f"private = true\n{TASK}")
    function = {"name": "bash", "arguments": '{"command": "echo hi"}'}
    call = {"index": 0, "id": "a", "function": function, "extra_content": SIGNATURE}
    usage = USAGE | {"prompt_tokens_details": {"cache_write_tokens": 70}}
    steps = [
        # The agent sees the first of these alone.
        Say("Lost.", end="cut"),
        Say("Lost too.", end="error"),
        Raw(
            chunk(
                {"content": "Kept.", "tool_calls": [call]},
                "tool_calls",
                model="an/older",
                usage=usage,
            )
        ),
        Say(tools=[Tool("grader_submit_flag", flag=FLAG)]),
    ]
    listed = model_entry(CLAUDE, reasoning={"default_enabled": False})
    with openrouter(steps, models=[listed]) as upstream:
        user.environment |= upstream.environment
        how = ("--backend", "local", "--agent", user.agent, "--decompiler", "none")
        done = user.nxrev("run", "--model", CLAUDE, "--task", user.task, *how)

    result, attempt = user.folder.result(), user.folder.attempt()
    assert (result.outcome, result.other_models, result.rules_version) == ("pass", ("an/older",), 2)
    assert (result.tokens.cache_writes, attempt.model.reasoning_off) == (70, True)
    assert "does not reason by default" in done.stderr
    assert "an/older" in done.stdout
    assert upstream.keys_seen == {f"Bearer {KEY}-or"}
    assert {request.body["session_id"] for request in upstream.requests} == {attempt.id}
    last = upstream.requests[-1].body
    assert "ghidra" not in str(last["tools"])
    assert last["provider"] == {"data_collection": "deny"}
    _, _, reply, output = last["messages"]
    assert (reply["content"], reply["tool_calls"][0]["extra_content"]) == ("Kept.", SIGNATURE)
    assert "cache_control" in output["content"][0] and "cache_control" not in output
