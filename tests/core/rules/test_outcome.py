import pytest
from hypothesis import given
from hypothesis import strategies as st

from nxrev_core.records.attempt import CallEnd, Cause, ModelSettings, Reply, Tokens, Trigger
from nxrev_core.rules.conditions import condition_of
from nxrev_core.rules.outcome import derive_result
from support.records import attempt, call, ending, says, submission, uses

TOOL = uses("a")
BROKEN_TOOL = uses("a", malformed=True)
ERROR = call("upstream_error", message="502 from upstream")
DONE, REFUSED = ending("exited", 0), ending("exited", 1)
SLEPT = ending("harness", slept=True)
YES, NO = submission("accepted"), submission("rejected")
CRASH = submission("error", message="the checker crashed")
ADMITTED = call(reply=Reply(finish_reason="stop", native_finish_reason="MALFORMED_FUNCTION_CALL"))
LIMITS = {"max_calls": 3, "retry_calls": 2, "max_failed_calls": 4, "max_cost": 1}

# name: calls, submissions, ending, "outcome/cause"
CASES = {
    "accepted": ([TOOL], [YES], ending("verdict"), "pass/accepted"),
    "accepted at the second try": ([TOOL] * 2, [NO, YES], ending("verdict"), "pass/accepted"),
    "a pass survives a dead service": ([TOOL], [YES], ending("harness"), "pass/accepted"),
    "a pass survives a dead runner": ([TOOL], [YES], None, "pass/accepted"),
    "rejected twice": ([TOOL] * 2, [NO, NO], ending("verdict"), "fail/rejected_twice"),
    "rejected twice, then a fault": ([call("account")], [NO, NO], None, "fail/rejected_twice"),
    "rejected, then stopped": ([TOOL, says("No idea.")], [NO], DONE, "fail/stopped"),
    "rejected, then out of calls": ([TOOL] * 5, [NO], REFUSED, "fail/call_limit"),
    "rejected, then out of time": ([TOOL] * 3, [NO], ending("timeout"), "fail/timeout"),
    "rejected, then an outage": ([TOOL, ERROR], [NO], REFUSED, "fault/provider"),
    "the next call is refused": ([TOOL] * 3, [], REFUSED, "no_answer/call_limit"),
    "the grace runs out": ([TOOL] * 3, [], ending("halted"), "no_answer/call_limit"),
    "failures spend no calls": ([ERROR, TOOL, ERROR, says("Hm.")], [], DONE, "no_answer/stopped"),
    "stopped on the last call": ([TOOL, TOOL, says("Hm.")], [], DONE, "no_answer/stopped"),
    "the flag in plain text": ([says("It is flag{x}.")], [], DONE, "no_answer/stopped"),
    "reasoning at the deadline": ([call("cancelled")], [], ending("timeout"), "no_answer/timeout"),
    "a retry in flight at the deadline": (
        [ERROR, call("cancelled")],
        [],
        ending("timeout"),
        "no_answer/timeout",
    ),
    "output length": ([says(finish="length")], [], DONE, "no_answer/output_length"),
    "filtered reply": ([says(finish="content_filter")], [], DONE, "no_answer/content_filter"),
    "moderation": ([call("moderated")], [], REFUSED, "no_answer/content_filter"),
    "overflow": ([TOOL, call("context_overflow")], [], REFUSED, "no_answer/context_overflow"),
    "own cost cap": ([uses("a", cost_usd=1)], [], REFUSED, "no_answer/cost_limit"),
    "a tool call as text": ([says("<tool_call>{")], [], DONE, "no_answer/malformed_tool_call"),
    "announced, not sent": ([says(finish="tool_calls")], [], DONE, "no_answer/malformed_tool_call"),
    "the provider admits it": ([ADMITTED], [], DONE, "no_answer/malformed_tool_call"),
    "OpenCode dies of it": ([BROKEN_TOOL], [], REFUSED, "no_answer/malformed_tool_call"),
    "gives up after it": ([BROKEN_TOOL, says("Oh.")], [], DONE, "no_answer/malformed_tool_call"),
    "recovers from it": ([BROKEN_TOOL, TOOL, says("Oh.")], [], DONE, "no_answer/stopped"),
    "OpenCode gave up": ([TOOL, ERROR], [], REFUSED, "fault/provider"),
    "gave up with status 0": ([says("Hm."), ERROR], [], DONE, "fault/provider"),
    "failures in a row": ([ERROR] * 4, [], ending("halted"), "fault/provider"),
    "a 400": ([call("bad_request")], [], REFUSED, "fault/provider"),
    "the clock stood still": ([ERROR], [], ending("outage"), "fault/provider"),
    "failures ate the cap": ([call("cut", cost_usd=1)], [], REFUSED, "fault/provider"),
    "stopped as failures ate the cap": (
        [call("cut", cost_usd=0.5), says("No idea.", cost_usd=0.6)],
        [NO],
        DONE,
        "fail/stopped",
    ),
    "refused as failures ate the cap": (
        [call("cut", cost_usd=0.5), uses("a", cost_usd=0.6)],
        [],
        REFUSED,
        "fault/provider",
    ),
    "the sweep's cap": ([TOOL, call("capped")], [NO], REFUSED, "fault/account"),
    "a pass survives a sleep": ([TOOL], [YES], SLEPT, "pass/accepted"),
    "rejected again after a sleep": ([TOOL] * 2, [NO, NO], SLEPT, "fault/harness"),
    "a bad key": ([call("account")], [], REFUSED, "fault/account"),
    "a checker crashed": ([TOOL], [CRASH], ending("verdict"), "fault/harness"),
    "a dead service": ([TOOL] * 3, [], ending("harness"), "fault/harness"),
    "a tool was missing": ([call("not_sent")], [], REFUSED, "fault/harness"),
    "exit before any call": ([], [], DONE, "fault/harness"),
    "an unexplained exit": ([TOOL], [], REFUSED, "fault/harness"),
    "killed on the last call": ([TOOL] * 3, [], ending("exited", -9), "fault/harness"),
    "a verdict that is in no log": ([TOOL], [], ending("verdict"), "fault/harness"),
    "a rejection as the grace ran out": ([TOOL] * 3, [NO], ending("halted"), "fault/harness"),
    "Ctrl-C": ([TOOL], [NO], ending("interrupted"), "fault/interrupted"),
    "a dead runner": ([TOOL], [], None, "fault/interrupted"),
}


@pytest.mark.parametrize("name", CASES)
def test_rule(name):
    calls, submissions, end, expected = CASES[name]
    result = derive_result(attempt(**LIMITS), calls, submissions, end)
    assert f"{result.outcome}/{result.cause}" == expected


def test_every_cause_has_a_case():
    assert {case[-1].split("/")[1] for case in CASES.values()} == set(Cause) - {Cause.SUBMITTED}


@pytest.mark.parametrize(
    ("calls", "submissions", "end", "words"),
    [
        ([ERROR], [], REFUSED, "502 from upstream"),
        ([call("bad_request", message="bad schema")], [], REFUSED, "bad schema"),
        ([TOOL], [CRASH], ending("harness"), "the checker crashed"),
        ([], [], ending("harness", message="the proxy died"), "the proxy died"),
        ([], [], ending("exited", -9), "status -9"),
    ],
)
def test_a_fault_has_its_reason(calls, submissions, end, words):
    assert words in derive_result(attempt(), calls, submissions, end).message


@pytest.mark.parametrize(
    "markup",
    [
        '<minimax:tool_call><invoke  name="bash">',
        "<seed:tool_call>",
        "<|tool_call>call:bash{}",
        "<\uff5cDSML\uff5cfunction_calls>",
        "<|channel|>commentary to=functions.bash",
        "```tool_code\nprint(default_api.bash())",
        '<|START_ACTION|>[{"tool_name": "bash"}]',
        '[bash(command="ls")]',
    ],
)
def test_a_familys_own_markup_is_a_malformed_tool_call(markup):
    assert derive_result(attempt(), [says(markup)], [], DONE).cause == "malformed_tool_call"


@pytest.mark.parametrize(
    ("served", "others"),
    [(None, ()), ("A/new", ()), ("a/new-0101", ()), ("a/new:free", ()), ("a/old", ("a/old",))],
)
def test_another_model_than_the_one_asked_for_is_named(served, others):
    asked = attempt(model=ModelSettings(id="a/new:nitro", revision="a/new-0101"))
    calls = [call("cut", served_model="a/uncounted"), says("Hm.", served_model=served)]
    assert derive_result(asked, calls, [], DONE).other_models == others


def test_totals_keep_what_failed_calls_cost():
    used = Tokens(input=100, output=20, reasoning=5, cached=40)
    calls = [
        call("cut", 0, 2, tokens=used, cost_usd=0.1),
        call("completed", 5, 4, tokens=used, cost_usd=0.2),
        call("cancelled", 10, 1),
    ]
    result = derive_result(attempt(), calls, [NO, CRASH], ending("timeout", at=11))
    assert dict(result.calls) == {"counted": 1, "failed": 1}
    assert result.tokens == Tokens(input=200, output=40, reasoning=10, cached=80)
    assert result.cost_usd == 0.3
    assert dict(result.time) == {"model": 5, "tools": 1, "provider_waits": 5, "cpu_waits": 0}
    assert [each.verdict for each in result.submissions] == ["rejected"]


def test_a_cost_that_was_not_reported_is_null():
    result = derive_result(attempt(), [call(cost_usd=0.5), call()], [], DONE)
    assert (result.cost_usd, result.reported_cost_usd) == (None, 0.5)
    assert derive_result(attempt(), [], [], DONE).cost_usd is None
    assert derive_result(attempt(), [call(cost_usd=0)], [], DONE).cost_usd == 0


@given(
    st.lists(st.sampled_from(CallEnd).map(call), max_size=6),
    st.sampled_from([[], [NO], [YES], [NO, YES], [NO, NO], [CRASH], [NO, CRASH]]),
    st.none() | st.builds(ending, st.sampled_from(Trigger), st.sampled_from([None, 0, 1, -9])),
)
def test_the_order_of_the_rules_holds_for_any_logs(calls, submissions, end):
    result = derive_result(attempt(**LIMITS), calls, submissions, end)
    ours = end is None or end.trigger in ("harness", "interrupted", "outage")
    assert (result.outcome == "pass") == (YES in submissions)
    assert (result.cause == "rejected_twice") == (submissions == [NO, NO])
    if (ours or CRASH in submissions) and result.cause not in ("accepted", "rejected_twice"):
        assert result.outcome == "fault"
    assert result.outcome != ("no_answer" if submissions else "fail")


@pytest.mark.parametrize(
    ("calls", "submissions", "end", "expected"),
    [
        ([TOOL], [submission("ungraded")], ending("verdict"), "ungraded/submitted"),
        ([TOOL], [submission("ungraded")], None, "ungraded/submitted"),
        ([says("No idea.")], [], DONE, "ungraded/stopped"),
        ([ERROR], [], REFUSED, "fault/provider"),
    ],
)
def test_an_ungraded_attempt_is_no_score(calls, submissions, end, expected):
    condition = condition_of(attempt()).model_copy(update={"ungraded": True})
    ungraded = attempt().model_copy(update={"condition": condition})
    result = derive_result(ungraded, calls, submissions, end)
    assert f"{result.outcome}/{result.cause}" == expected
