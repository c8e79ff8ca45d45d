"""Logs for Inspect AI, written by its own package: one for each model and set of conditions."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from statistics import fmean
from typing import Any

from inspect_ai import log, model, scorer, tool

from nxrev_core.records.attempt import Cause, Outcome, Tokens
from nxrev_core.transcript.conversation import Message
from nxrev_report.attempts.loading import AttemptRow, started
from nxrev_report.exports.content import (
    WITHHELD,
    ExportedAttempt,
    ExportedCall,
    ExportOptions,
    Subject,
    cached,
    content_of,
    encodable,
)
from nxrev_report.exports.output import new_files

SCORER = "nxrev"


def write(subjects: Sequence[Subject], out: Path, options: ExportOptions) -> int:
    groups: dict[str, list[Subject]] = defaultdict(list)
    for subject in subjects:
        groups[subject.entrant.name].append(subject)
    with new_files(out, transcripts=options.transcripts) as folder:
        for name, members in groups.items():
            attempts = [each.row.attempt.id for each in members]
            identity = hashlib.sha256(ascii((name, attempts)).encode()).hexdigest()[:16]
            label = re.sub("[^A-Za-z0-9.]+", "-", members[0].row.attempt.model.name)[:60]
            # Inspect takes the task and its id from a name of this shape.
            moment = started(members[0].row)
            path = folder / f"{moment:%Y-%m-%dT%H-%M-%S}_nxrev_{label}_{identity}.eval"
            log.write_eval_log(_log(identity, members, options), str(path.absolute()))
    return len(groups)


def _log(identity: str, subjects: Sequence[Subject], options: ExportOptions) -> log.EvalLog:
    rows = [each.row for each in subjects]
    epochs: Counter[str] = Counter()
    samples = []
    # Repeats start from 1 in every sweep, so epochs are counted anew, and faults take the last.
    for subject in sorted(subjects, key=lambda each: each.row.result.outcome is Outcome.FAULT):
        epochs[subject.variant.name] += 1
        samples.append(_sample(content_of(subject, options), epochs[subject.variant.name]))
    first, tasks = samples[0].metadata, sorted({sample.id for sample in samples})
    scripted = ["scripted"] if first["scripted"] else []
    unverified = any(sample.metadata["key_status"] != "verified" for sample in samples)
    spec = log.EvalSpec(
        eval_id=identity,
        run_id=identity,
        task_id=identity,
        created=started(rows[0]).isoformat(),
        task="nxrev",
        task_display_name="nxrev (scripted model)" if scripted else "nxrev",
        tags=scripted + ["unverified keys"] * unverified,
        dataset=log.EvalDataset(name="nxrev", samples=len(tasks), sample_ids=tasks),
        model=first["entrant"],
        config=log.EvalConfig(epochs=max(epochs.values()), epochs_reducer=["mean"]),
        metadata={what: encodable(value) for what, value in subjects[0].entrant.conditions.items()},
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
    results = _results(subjects)
    return log.EvalLog(status="success", eval=spec, results=results, stats=stats, samples=samples)


def _results(subjects: Sequence[Subject]) -> log.EvalResults:
    """As Inspect reduces epochs: the mean over tasks of each task's mean."""
    passes: dict[str, list[bool]] = defaultdict(list)
    for each in subjects:
        if each.row.result.outcome is not Outcome.FAULT:
            passes[each.variant.name].append(each.row.result.outcome is Outcome.PASS)
    scores = []
    if passes:
        accuracy = log.EvalMetric(name="accuracy", value=fmean(map(fmean, passes.values())))
        scores.append(log.EvalScore(name=SCORER, scorer=SCORER, metrics={"accuracy": accuracy}))
    scored = sum(map(len, passes.values()))
    return log.EvalResults(total_samples=len(subjects), completed_samples=scored, scores=scores)


def _sample(content: ExportedAttempt, epoch: int) -> log.EvalSample:
    row, facts = content.row, content.facts
    told = (each for each in content.conversation if isinstance(each, Message))
    return log.EvalSample(
        id=facts["task_variant"],
        epoch=epoch,
        input=next((each.text for each in told if each.role == "user"), WITHHELD),
        target="",
        messages=[message for entry in content.conversation for message in _messages(entry)],
        metadata=facts,
        model_usage=_usage(facts["entrant"], row.result.known_tokens, row.result.cost_usd),
        started_at=started(row).isoformat(),
        completed_at=_ended(row).isoformat(),
        total_time=row.result.seconds,
        limit=_limit(row),
        **_verdict(content),
    )


def _verdict(content: ExportedAttempt) -> dict[str, Any]:
    outcome, facts = content.row.result.outcome, content.facts
    reason = ": ".join(filter(None, (facts["outcome"], facts["cause"], facts["message"])))
    if outcome is Outcome.FAULT:
        return {"error": log.EvalError(message=reason, traceback=reason, traceback_ansi="")}
    last = content.submissions[-1].answer if content.submissions else None
    value = scorer.CORRECT if outcome is Outcome.PASS else scorer.INCORRECT
    score = scorer.Score(value=value, answer=content.accepted or last, explanation=reason)
    return {"scores": {SCORER: score}}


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
    return model.ModelUsage(
        input_tokens=tokens.input - cached(tokens),  # Inspect's leaves out what was cached
        input_tokens_cache_read=cached(tokens),
        output_tokens=tokens.output,
        reasoning_tokens=tokens.reasoning,
        total_tokens=tokens.total,
        total_cost=cost,
    )


def _ended(row: AttemptRow) -> datetime:
    return started(row) + timedelta(seconds=row.result.seconds)
