"""The outcome rules: an attempt's logs in, its result out."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nxrev_core.records.attempt import (
    AgentEvent,
    AgentExit,
    Attempt,
    Call,
    CallCounts,
    CallEnd,
    Cause,
    Ending,
    Floors,
    GradedAnswer,
    ModelSettings,
    Outcome,
    PartSubmission,
    Reply,
    Result,
    Submission,
    TimeSplit,
    Trigger,
    Verdict,
)
from nxrev_core.rules.floors import floor_calls
from nxrev_core.rules.meter import Halt, Meter
from nxrev_core.transcript.tool_failures import count_tool_failures

FAULTS = frozenset({Cause.PROVIDER, Cause.ACCOUNT, Cause.HARNESS, Cause.INTERRUPTED})
_BARRING = (CallEnd.BARRED, CallEnd.MISCONFIGURED)

# How chat templates mark a tool call. In a reply's text, it is one that no parser could read.
_TOOL_CALL_MARKS = (
    r"<tool_call>|<function[=_]|<invoke name=",  # Qwen, GLM, Llama, Claude
    r"\[TOOL_CALLS\]|<\|python_tag\|>",  # Mistral, Llama
    r"<[|\uff5c]tool[_\u2581]calls?[_\u2581]",  # Kimi, DeepSeek
    r'\{\s*"name"\s*:\s*"\w+"\s*,\s*"(?:arguments|parameters)"\s*:',  # bare JSON
    # MiniMax, Seed, Grok, Gemma, Granite, Nemotron, Hunyuan and others
    r"(?i)</?\|?(?:\w+[:_])?(?:tool_?(?:calls?|use)|function_?calls?)\b",
    r"<[|\uff5c]DSML[|\uff5c]|<arg_key>|<\w+:invoke\b",  # DeepSeek, GLM, Claude
    r"\bto=functions\.|<\|channel\|>commentary|<\|call\|>",  # gpt-oss
    r"```tool_(?:code|call)|\bdefault_api[.:]\w+",  # Gemma, Gemini
    r"<\|(?:START_ACTION|action_start|tools_prefix)\|>",  # Command, InternLM, Apertus
    r"\[TOOL_(?:CALL|REQUEST)\]|\w\[ARGS\]\{|\bfunctools\[",  # LM Studio, Mistral, Phi
    r"\A\s*\[\w+\(\w+=",  # Llama's Python lists
)
# These choose among the providers or the downloads of one model.
_SAME_MODEL = re.compile(r":(?:free|nitro|floor|exacto|thinking|extended|latest)$")


@dataclass(frozen=True)
class Facts:
    """All that the rules may look at."""

    accepted: bool
    submitted_ungraded: bool
    rejected: int
    out_of_submissions: bool
    grader_error: str | None
    ending: Ending
    halt: Halt | None
    failure: str | None  # set if the latest calls failed
    last: Reply | None  # of the last counted call
    malformed: bool  # the model's last try at calling a tool was unreadable

    def ended_by(self, trigger: Trigger) -> bool:
        return self.ending.trigger is trigger

    def halted_by(self, *causes: Cause) -> bool:
        return self.halt is not None and self.halt.cause in causes

    def finished_on(self, reason: str, cause: Cause) -> bool:
        """Under the first rules, a reply had no cause."""
        last = self.last
        return last is not None and (last.cause is cause or last.finish_reason == reason)

    @property
    def model_ended(self) -> bool:
        """The agent left because of the model's last reply, not because a call was refused."""
        if self.ending.agent_exit is None or self.last is None or self.failure:
            return False
        if self.ending.agent_exit is AgentExit.DONE:
            return True
        unreadable = any(call.malformed for call in self.last.tool_calls)
        return self.ending.agent_exit is AgentExit.GAVE_UP and unreadable and self.halt is None


class Rule(NamedTuple):
    applies: Callable[[Facts], object]
    cause: Cause
    message: Callable[[Facts], str | None] = lambda _: None


def _halted_by(cause: Cause) -> Rule:
    return Rule(lambda f: f.halted_by(cause), cause, lambda f: f.halt.message if f.halt else None)


def _ended_by(trigger: Trigger, cause: Cause) -> Rule:
    return Rule(lambda f: f.ended_by(trigger), cause, lambda f: f.ending.message)


def _unexplained(facts: Facts) -> str:
    ending = facts.ending
    return ending.message or f"{ending.agent} ended unexpectedly (status {ending.exit_code})"


# The first row that applies decides.
RULES: tuple[Rule, ...] = (
    Rule(lambda f: f.accepted, Cause.ACCEPTED),
    # Ahead of the second rejection, since that came after the sleep.
    Rule(lambda f: f.ending.slept, Cause.HARNESS, lambda f: f.ending.message),
    Rule(lambda f: f.out_of_submissions, Cause.REJECTED_TWICE),
    Rule(lambda f: f.submitted_ungraded, Cause.SUBMITTED),
    # Faults.
    Rule(lambda f: f.grader_error is not None, Cause.HARNESS, lambda f: f.grader_error),
    _ended_by(Trigger.HARNESS, Cause.HARNESS),
    _halted_by(Cause.HARNESS),
    _halted_by(Cause.ACCOUNT),
    # A cost cap that failed calls used up took nothing from a model that had already stopped.
    _halted_by(Cause.PROVIDER)._replace(
        applies=lambda f: f.halted_by(Cause.PROVIDER) and not f.model_ended
    ),
    _ended_by(Trigger.INTERRUPTED, Cause.INTERRUPTED),
    _ended_by(Trigger.OUTAGE, Cause.PROVIDER),
    Rule(lambda f: f.ending.agent_exit is AgentExit.CRASHED, Cause.HARNESS, _unexplained),
    Rule(
        lambda f: f.ended_by(Trigger.EXITED) and f.failure and f.halt is None,
        Cause.PROVIDER,
        lambda f: f"{f.ending.agent} gave up after failed calls; the last: {f.failure}",
    ),
    # The model's own doing.
    _halted_by(Cause.CONTEXT_OVERFLOW),
    _halted_by(Cause.CONTENT_FILTER),
    Rule(
        lambda f: f.model_ended and f.finished_on("length", Cause.OUTPUT_LENGTH),
        Cause.OUTPUT_LENGTH,
    ),
    Rule(
        lambda f: f.model_ended and f.finished_on("content_filter", Cause.CONTENT_FILTER),
        Cause.CONTENT_FILTER,
    ),
    Rule(lambda f: f.model_ended and f.malformed, Cause.MALFORMED_TOOL_CALL),
    Rule(lambda f: f.model_ended, Cause.STOPPED),
    _halted_by(Cause.CALL_LIMIT),
    _halted_by(Cause.COST_LIMIT),
    _ended_by(Trigger.TIMEOUT, Cause.TIMEOUT),
    # An ending that no row explains is a harness fault.
    Rule(lambda _: True, Cause.HARNESS, _unexplained),
)


def outcome_of(cause: Cause, answers: int, *, ungraded: bool = False) -> Outcome:
    if cause is Cause.ACCEPTED:
        return Outcome.PASS
    if cause in FAULTS:
        return Outcome.FAULT
    if ungraded:  # also without an answer: if only those counted, the model would score 0%
        return Outcome.UNGRADED
    return Outcome.FAIL if answers else Outcome.NO_ANSWER


def derive_result(
    attempt: Attempt,
    calls: Sequence[Call],
    submissions: Sequence[Submission],
    ending: Ending | None,
    agent_log: Iterable[AgentEvent | Ending] = (),
    parts: Sequence[PartSubmission] = (),
) -> Result:
    """`ending` is None when the runner died before it could write one."""
    ending = ending or _ending_of_dead_runner(attempt, calls)
    meter = Meter.over(calls, attempt.limits, attempt.model.prices)
    replies = [call.reply for call in calls if call.counted]
    facts = _facts(meter, replies, submissions, ending)
    rule = next(rule for rule in RULES if rule.applies(facts))
    ungraded = attempt.condition is not None and attempt.condition.ungraded
    opened, height = floor_calls(parts, calls), attempt.task.floors
    return Result(
        id=attempt.id,
        model=attempt.model.id,
        variant=attempt.variant,
        task=attempt.task.id,
        scripted=attempt.model.scripted,
        outcome=outcome_of(rule.cause, facts.rejected + len(parts), ungraded=ungraded),
        cause=rule.cause,
        message=rule.message(facts),
        calls=CallCounts(counted=meter.counted, failed=meter.failed),
        submissions=tuple(
            GradedAnswer(answer=each.answer, verdict=each.verdict)
            for each in submissions
            if each.verdict is not Verdict.ERROR
        ),
        tokens=meter.tokens,
        cost_usd=_dollars(meter.reported_cost) if meter.cost_is_complete else None,
        reported_cost_usd=_dollars(meter.reported_cost),
        lost_slice_usd=ending.lost_slice_usd,
        seconds=round(ending.seconds, 3),
        time=_split_time(meter, ending),
        tool_failures=count_tool_failures(replies, agent_log),
        floors=Floors(opened=len(opened), of=height) if height else None,
        floor_calls=opened,
        rules_version=attempt.rules_version,
        other_models=_other_models(attempt.model, calls),
        model_barred=rule.cause in FAULTS and any(call.end in _BARRING for call in calls),
    )


def causes_that_fit(
    attempt: Attempt,
    calls: Sequence[Call],
    submissions: Sequence[Submission],
    ending: Ending | None,
) -> set[Cause]:
    """The cause of every row that applies, not of the first alone.

    Other versions of the rules may have ranked these otherwise, or estimated costs otherwise.
    """
    replies = [call.reply for call in calls if call.counted]
    ending = ending or _ending_of_dead_runner(attempt, calls)
    causes = set()
    for prices in (attempt.model.prices, None):
        facts = _facts(Meter.over(calls, attempt.limits, prices), replies, submissions, ending)
        causes |= {rule.cause for rule in RULES[:-1] if rule.applies(facts)} or {RULES[-1].cause}
    return causes


def has_tool_call_as_text(reply: Reply) -> bool:
    return any(re.search(mark, reply.content) for mark in _TOOL_CALL_MARKS)


def _facts(
    meter: Meter, replies: Sequence[Reply], submissions: Sequence[Submission], ending: Ending
) -> Facts:
    rejected = sum(each.verdict is Verdict.REJECTED for each in submissions)
    errors = [each.message or "" for each in submissions if each.verdict is Verdict.ERROR]
    return Facts(
        accepted=any(each.verdict is Verdict.ACCEPTED for each in submissions),
        submitted_ungraded=any(each.verdict is Verdict.UNGRADED for each in submissions),
        rejected=rejected,
        out_of_submissions=rejected >= meter.limits.max_submissions,
        grader_error=errors[0] if errors else None,
        ending=ending,
        halt=meter.halt(rejected),
        failure=meter.last_failure if meter.failed_in_a_row else None,
        last=replies[-1] if replies else None,
        malformed=_ends_malformed(replies),
    )


def _other_models(model: ModelSettings, calls: Sequence[Call]) -> tuple[str, ...]:
    def plain(name: str) -> str:
        return _SAME_MODEL.sub("", name.casefold())

    asked = {plain(model.id), plain(model.revision or model.id)}
    served = {call.served_model for call in calls if call.counted and call.served_model}
    return tuple(sorted(name for name in served if plain(name) not in asked))


def _ends_malformed(replies: Sequence[Reply]) -> bool:
    """Whether the last reply, or the one that it gave up on, failed at calling a tool."""
    for reply in reversed(replies[-2:]):
        if reply.tool_calls:
            return all(call.malformed for call in reply.tool_calls)
        announced = reply.finish_reason == "tool_calls"
        admitted = "malformed" in (reply.native_finish_reason or "").lower()
        as_text = has_tool_call_as_text(reply)
        if announced or admitted or as_text or reply.cause is Cause.MALFORMED_TOOL_CALL:
            return True
    return False


def _ending_of_dead_runner(attempt: Attempt, calls: Sequence[Call]) -> Ending:
    ends = [(call.started_at - attempt.started_at).total_seconds() + call.seconds for call in calls]
    return Ending(
        trigger=Trigger.INTERRUPTED,
        message="the runner died before it could close the attempt",
        seconds=max(ends, default=0),
        at=max((call.at + call.seconds for call in calls), default=None),
    )


def _split_time(meter: Meter, ending: Ending) -> TimeSplit:
    end = ending.at or 0
    waits = meter.stopped_seconds(end)
    return TimeSplit(
        model=round(meter.model_seconds, 3),
        tools=round(max(0, end - meter.model_seconds - waits), 3),
        provider_waits=round(waits, 3),
        cpu_waits=round(ending.cpu_wait, 3),
    )


def _dollars(amount: float | None) -> float | None:
    return None if amount is None else round(amount, 10)
