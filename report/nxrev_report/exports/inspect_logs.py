"""Logs for Inspect AI, written by its own package: one for each model and set of conditions."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from statistics import fmean
from typing import Any

from inspect_ai import event, log, model, scorer, tool

from nxrev_core.records.attempt import Cause, Tokens
from nxrev_core.transcript.conversation import Message
from nxrev_report.attempts.grouping import GroupedAttempt, by_key
from nxrev_report.attempts.row import AttemptRow
from nxrev_report.exports.content import (
    WITHHELD,
    ExportedAttempt,
    ExportedCall,
    ExportOptions,
    cached,
    content_of,
    encodable,
)
from nxrev_report.exports.output import new_files

SCORER, FLOORS = "nxrev", "floors"


def write(attempts: Sequence[GroupedAttempt], out: Path, options: ExportOptions) -> int:
    # As in the report, floors are never averaged over heights or generators.
    groups = by_key(attempts, lambda each: (each.model.name, each.row.is_tower and each.task.name))
    with new_files(out, transcripts=options.disclosure.transcripts) as folder:
        for (name, _), members in groups.items():
            ids = [each.row.attempt.id for each in members]
            identity = hashlib.sha256(ascii((name, ids)).encode()).hexdigest()[:16]
            label = re.sub("[^A-Za-z0-9.]+", "-", members[0].row.attempt.model.name)[:60]
            # Inspect takes the task and its id from a name of this shape.
            moment = members[0].row.started_at
            path = folder / f"{moment:%Y-%m-%dT%H-%M-%S}_nxrev_{label}_{identity}.eval"
            log.write_eval_log(_log(identity, members, options), str(path.absolute()))
    return len(groups)


def _log(identity: str, attempts: Sequence[GroupedAttempt], options: ExportOptions) -> log.EvalLog:
    rows = [each.row for each in attempts]
    epochs: Counter[str] = Counter()
    samples = []
    # Repeats start from 1 in every sweep, so epochs are counted anew, and faults take the last.
    for grouped in sorted(attempts, key=lambda each: not each.is_scored):
        sample_id = _sample_id(grouped)
        epochs[sample_id] += 1
        samples.append(_sample(content_of(grouped, options), sample_id, epochs[sample_id]))
    first, tasks = samples[0].metadata, sorted({sample.id for sample in samples})
    scripted = ["scripted"] if first["scripted"] else []
    unverified = any(sample.metadata["key_status"] != "verified" for sample in samples)
    spec = log.EvalSpec(
        eval_id=identity,
        run_id=identity,
        task_id=identity,
        created=rows[0].started_at.isoformat(),
        task="nxrev",
        task_display_name="nxrev (scripted model)" if scripted else "nxrev",
        tags=scripted + ["unconfirmed keys"] * unverified,
        dataset=log.EvalDataset(name="nxrev", samples=len(tasks), sample_ids=tasks),
        model=first["entrant"],
        config=log.EvalConfig(epochs=max(epochs.values()), epochs_reducer=["mean"]),
        metadata={what: encodable(value) for what, value in attempts[0].model.conditions.items()},
    )
    costs = [row.result.cost_usd for row in rows]
    totals = {kind: sum(getattr(row.result.tokens, kind) for row in rows) for kind, _ in Tokens()}
    tokens = Tokens(**totals) if all(row.result.known_tokens for row in rows) else None
    cost = None if None in costs else sum(filter(None, costs))
    stats = log.EvalStats(
        started_at=spec.created,
        completed_at=max(map(_ended, rows)).isoformat(),
        model_usage=_usage(spec.model, tokens, cost),
    )
    results = _results(attempts)
    return log.EvalLog(status="success", eval=spec, results=results, stats=stats, samples=samples)


def _sample_id(grouped: GroupedAttempt) -> str:
    """The unit of the report's mean: a task with all its seeds, or one tower."""
    name, task = grouped.task.name, grouped.row.attempt.task
    return encodable(name.replace(task.family_or_id, task.id, 1) if grouped.row.is_tower else name)


def _results(attempts: Sequence[GroupedAttempt]) -> log.EvalResults:
    """As Inspect reduces epochs: the mean over samples of each sample's mean."""
    scored = [each for each in attempts if each.is_scored]

    def score(name: str, metric: str, value: Callable[[AttemptRow], int]) -> log.EvalScore:
        mean = fmean(
            fmean(value(a.row) for a in own) for own in by_key(scored, _sample_id).values()
        )
        metrics = {metric: log.EvalMetric(name=metric, value=mean)}
        return log.EvalScore(name=name, scorer=name, metrics=metrics)

    scores = [score(SCORER, "accuracy", lambda row: row.passed)] if scored else []
    if scored and scored[0].row.is_tower:
        scores.insert(0, score(FLOORS, "mean", lambda row: row.score))
    return log.EvalResults(
        total_samples=len(attempts), completed_samples=len(scored), scores=scores
    )


def _sample(content: ExportedAttempt, sample_id: str, epoch: int) -> log.EvalSample:
    row, facts = content.row, content.facts
    told = (each for each in content.conversation if isinstance(each, Message))
    messages: list[model.ChatMessage] = []
    events: list[event.Event] = []
    for entry in content.conversation:
        added = list(_messages(entry))
        if isinstance(entry, ExportedCall):
            events += _events(facts["entrant"], entry, messages, added)
        messages = messages + added
    return log.EvalSample(
        id=sample_id,
        epoch=epoch,
        input=next((each.text for each in told if each.role == "user"), WITHHELD),
        target="",
        messages=messages,
        events=events,
        metadata=facts,
        model_usage=_usage(facts["entrant"], row.result.known_tokens, row.result.cost_usd),
        started_at=row.started_at.isoformat(),
        completed_at=_ended(row).isoformat(),
        total_time=row.result.seconds,
        limit=_limit(row),
        **_verdict(content),
    )


def _events(
    name: str,
    call: ExportedCall,
    sent: list[model.ChatMessage],
    added: Sequence[model.ChatMessage],
) -> Iterator[event.Event]:
    """Inspect's data frames and its viewer's transcript read these, and not the messages."""
    usage = call.tokens and _model_usage(call.tokens, call.cost_usd)
    stop_reason = "tool_calls" if call.tools else "unknown"
    choices = [
        model.ChatCompletionChoice(message=each, stop_reason=stop_reason) for each in added[:1]
    ]
    ended = call.started_at + timedelta(seconds=call.seconds)
    yield event.ModelEvent(
        timestamp=call.started_at,
        completed=ended,
        working_time=call.seconds,
        model=name,
        input=sent,
        tools=[],
        tool_choice="auto",
        config=model.GenerateConfig(),
        output=model.ModelOutput(model=name, choices=choices, usage=usage),
        error=None if call.counted else f"not counted: {call.end}",
    )
    for each in call.tools:
        yield event.ToolEvent(
            timestamp=ended,
            id=each.id,
            function=each.name,
            arguments=each.arguments,
            result=each.result or "",
        )


def _verdict(content: ExportedAttempt) -> dict[str, Any]:
    row, facts = content.row, content.facts
    reason = ": ".join(filter(None, (facts["outcome"], facts["cause"], facts["message"])))
    if facts["needs_rescore"]:
        reason = "graded before the task's key changed; run `nxrev rescore`"
    if row.is_fault or facts["needs_rescore"]:
        return {"error": log.EvalError(message=reason, traceback=reason, traceback_ansi="")}
    last = content.submissions[-1].answer if content.submissions else None
    value = scorer.CORRECT if row.passed else scorer.INCORRECT
    score = scorer.Score(value=value, answer=content.accepted or last, explanation=reason)
    floors = {FLOORS: scorer.Score(value=row.score)} if row.is_tower else {}
    return {"scores": floors | {SCORER: score}}


def _limit(row: AttemptRow) -> log.EvalSampleLimit | None:
    limits = row.attempt.limits
    spent = {
        Cause.CALL_LIMIT: ("turn", row.result.calls.counted),
        Cause.TIMEOUT: ("time", limits.timeout),
        Cause.COST_LIMIT: ("cost", limits.max_cost or 0),
        Cause.CONTEXT_OVERFLOW: ("context", row.attempt.model.context_length or -1),
    }.get(row.result.cause)
    return log.EvalSampleLimit(type=spent[0], limit=spent[1]) if spent else None


def _messages(entry: Message | ExportedCall) -> Iterator[model.ChatMessage]:
    if isinstance(entry, Message):
        kind = model.ChatMessageUser if entry.role == "user" else model.ChatMessageSystem
        yield kind(content=entry.text)
    elif entry.counted:
        thought = [model.ContentReasoning(reasoning=entry.reasoning)] if entry.reasoning else []
        calls = [
            tool.ToolCall(
                each.id, each.name, each.arguments, "malformed" if each.malformed else None
            )
            for each in entry.tools
        ]
        content = [*thought, model.ContentText(text=entry.content)]
        yield model.ChatMessageAssistant(content=content, tool_calls=calls or None)
        for each in entry.tools:
            if each.result is not None:
                yield model.ChatMessageTool(
                    content=each.result, tool_call_id=each.id, function=each.name
                )


def _usage(name: str, tokens: Tokens | None, cost: float | None) -> dict[str, model.ModelUsage]:
    """Inspect has no value for unknown tokens, so it gets no usage then."""
    return {name: _model_usage(tokens, cost)} if tokens else {}


def _model_usage(tokens: Tokens, cost: float | None) -> model.ModelUsage:
    """Inspect's input leaves out what was read from the cache or written to it."""
    written = min(tokens.cache_writes, tokens.input - cached(tokens))
    return model.ModelUsage(
        input_tokens=tokens.input - cached(tokens) - written,
        input_tokens_cache_write=written,
        input_tokens_cache_read=cached(tokens),
        output_tokens=tokens.output,
        reasoning_tokens=tokens.reasoning,
        total_tokens=tokens.total,
        total_cost=cost,
    )


def _ended(row: AttemptRow) -> datetime:
    return row.started_at + timedelta(seconds=row.result.seconds)
