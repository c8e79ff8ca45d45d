"""Each real agent in the real box. Only the model's side is scripted."""

import os
import pty
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from nxrev_runner.agents import AGENTS
from support.command import FLAG, KEY
from support.upstream import HttpError, Say, Tool, Upstream, tool_results

pytestmark = pytest.mark.in_process
each_agent = pytest.mark.parametrize("agent", AGENTS)

SHELL_ONLY = ("--decompiler", "none")  # the first test has the decompiler, which is slow to start
DETAILS = [
    {"type": "reasoning.text", "text": "Look first.", "signature": "c2ln", "index": 0},
    {"type": "reasoning.encrypted", "data": "b3BhcXVl", "id": "r1", "index": 1},
]


def bash(command, **more):
    return Say(tools=[Tool("bash", command=command)], **more)


def submit(*flags):
    return Say(tools=[Tool("grader_submit_flag", flag=flag) for flag in flags])


def read_terminal(descriptor):
    shown = b""
    with os.fdopen(descriptor, "rb", buffering=0) as terminal, suppress(OSError):
        while data := terminal.read(4096):
            shown += data
    return shown.decode()


@pytest.mark.parametrize(  # `test_loop` has loop on Docker
    ("backend", "agent"),
    [*(("local", agent) for agent in AGENTS), ("docker", "opencode")],
    indirect=["backend"],
)
def test_the_reference_model_solves_demo_with_no_key(user_of_each_backend):
    user = user_of_each_backend
    (user.home / ".env").unlink()
    user.environment |= {"TERM": "xterm", "COLUMNS": "120"}
    arguments = ("run", "--model", "reference", "--task", "demo", "--backend", user.backend)
    arguments += ("--agent", user.agent)
    screen, stderr = pty.openpty()
    with ThreadPoolExecutor() as pool, user.start(*arguments, "--json", stderr=stderr) as process:
        os.close(stderr)
        shown = pool.submit(read_terminal, screen)
        result = user.result_of(process)

    assert (result.outcome, result.scripted, result.calls.counted) == ("pass", True, 3)
    assert re.search(r"calls \d/30 .* tokens in", shown.result())
    transcript = user.nxrev("show", result.id).stdout
    steps = r"\(scripted\).*ghidra_decompile_function.*tool bash.*ANSWER: .*ACCEPTED.*pass"
    assert re.search(steps, transcript, re.DOTALL)


@each_agent
def test_failed_calls_spend_nothing_and_a_flag_in_plain_text_is_no_answer(user):
    steps = [
        HttpError(429, retry_after=0),
        HttpError(503, retry_after=0),
        Say("Let me", end="error"),
        bash("touch counted", reasoning="Look first.", reasoning_details=DETAILS),
        Say("Now", [Tool("bash", command="touch cut"), *submit(FLAG).tools], end="cut"),
        bash("ls"),
        Say(f"The flag is {FLAG}"),
    ]
    with Upstream(steps, key=KEY) as upstream:
        result = user.run(upstream, *SHELL_ONLY, "--max-calls", 3)

    assert (result.outcome, result.cause, result.submissions) == ("no_answer", "stopped", ())
    assert dict(result.calls) == {"counted": 3, "failed": 4}
    assert (result.tokens.input, result.cost_usd) == (300, 0.003)
    assert result.time.provider_waits > 0
    assert len(upstream.requests) == len(steps)  # so there was no call for a title
    last = upstream.requests[-1].body
    assert tool_results(last)[-1].split() == ["counted", "task"]
    assert last["max_tokens"] == 128_000
    replies = [each for each in last["messages"] if each["role"] == "assistant"]
    assert [each["reasoning_details"] for each in replies if each.get("reasoning_details")] == [
        DETAILS
    ]
    assert user.folder.attempt().prompt in str(last["messages"][1]["content"]).replace("\\n", "\n")
    assert FLAG not in str(upstream.requests[0].body)
    assert FLAG not in (user.folder.path / "attempt.json").read_text()


@each_agent
def test_a_rejection_on_the_last_allowed_call_brings_the_extra_calls(user):
    steps = [submit(""), submit("test{wrong}"), bash("true"), submit(f" {FLAG}\n")]
    with Upstream(steps) as upstream:
        result = user.run(upstream, *SHELL_ONLY, "--max-calls", 2, "--retry-calls", 2)

    assert (result.outcome, result.calls.counted, len(upstream.requests)) == ("pass", 4, 4)
    assert [each.verdict for each in result.submissions] == ["rejected", "accepted"]
    assert "REJECTED" in tool_results(upstream.requests[2].body)[-1]


def test_a_third_submission_is_refused(user):
    """`test_unattended` has OpenCode end at its second rejection."""
    with Upstream([submit("test{1}"), submit("test{2}", "test{3}"), submit(FLAG)]) as upstream:
        result = user.run(upstream, *SHELL_ONLY)

    assert (result.outcome, result.cause) == ("fail", "rejected_twice")
    assert (len(result.submissions), len(upstream.requests)) == (2, 2)
    # On a busy machine the attempt is over before the agent has logged the refusal.
    shown = user.nxrev("show", user.folder.path).stdout
    assert "No further submission" in shown or "no result was recorded" in shown


@each_agent
def test_an_upstream_that_always_fails_is_a_fault(user):
    with Upstream(HttpError(503, "nobody home", retry_after=0)) as upstream:
        result = user.run(upstream, *SHELL_ONLY, "--max-failed-calls", 3, status=1)

    assert (result.outcome, result.cause) == ("fault", "provider")
    assert dict(result.calls) == {"counted": 0, "failed": 3}
    assert "nobody home" in result.message


@each_agent
def test_a_model_that_is_still_reasoning_at_the_deadline_is_a_timeout(user):
    with Upstream(Say(reasoning="Hmm. ", end="endless")) as upstream:
        result = user.run(upstream, *SHELL_ONLY, "--timeout", 1)

    assert (result.outcome, result.cause) == ("no_answer", "timeout")
    assert dict(result.calls) == {"counted": 0, "failed": 0}
    assert [call.end for call in user.folder.calls()] == ["cancelled"]
    assert result.time.model > 0.9


@each_agent
@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (Say(reasoning="Hmm.", finish="length"), "output_length"),
        (HttpError(400, "too long", {"error_type": "context_length_exceeded"}), "context_overflow"),
    ],
)
def test_the_agent_does_not_carry_on_past_the_models_own_limits(user, step, cause):
    with Upstream([bash("true"), step]) as upstream:
        result = user.run(upstream, *SHELL_ONLY)

    assert (result.outcome, result.cause, len(upstream.requests)) == ("no_answer", cause, 2)
