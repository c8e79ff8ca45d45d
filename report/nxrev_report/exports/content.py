"""What any export may say of an attempt. All text is masked here, so that no format can forget."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from nxrev_core.options import DEFAULT_AGENT
from nxrev_core.records.attempt import CallEnd, GradedAnswer, Json, Tokens, Verdict
from nxrev_core.rules.conditions import condition_of
from nxrev_core.storage.store import DamagedFileError
from nxrev_core.transcript.conversation import Message, ToolUse, Turn, transcript
from nxrev_core.transcript.masking import Mask
from nxrev_report.attempts.disclosure import Disclosure
from nxrev_report.attempts.endings import why_it_ended
from nxrev_report.attempts.grouping import GroupedAttempt
from nxrev_report.attempts.masking import masker
from nxrev_report.attempts.row import AttemptRow
from nxrev_report.attempts.suites import NO_SUITE, suites_of

WITHHELD = "The transcript is not part of this export."
VERSIONED = ("nxrev", DEFAULT_AGENT, "decompiler")
DEEPEST_ARGUMENT = 32  # the readers of both formats recurse


@dataclass(frozen=True)
class ExportOptions:
    disclosure: Disclosure
    warn: Callable[[str], None]


@dataclass(frozen=True)
class ExportedToolCall:
    id: str  # ours, since some providers repeat theirs
    name: str
    arguments: Json
    malformed: bool
    result: str | None


@dataclass(frozen=True)
class ExportedCall:
    """One upstream request. If it did not count, the agent saw nothing of it: it has no text."""

    started_at: datetime
    seconds: float
    end: CallEnd
    counted: bool
    provider: str | None
    tokens: Tokens | None
    cost_usd: float | None
    content: str = ""
    reasoning: str = ""
    tools: tuple[ExportedToolCall, ...] = ()


@dataclass(frozen=True)
class ExportedAttempt:
    row: AttemptRow
    facts: Json  # flat, with the same keys for every attempt
    submissions: tuple[GradedAnswer, ...]
    conversation: tuple[Message | ExportedCall, ...]  # empty if it is withheld

    @property
    def score(self) -> int | None:
        """1 or 0. None without one, so that an average leaves the attempt out."""
        is_scored = self.row.has_verdict and not self.facts["needs_rescore"]
        return int(self.row.passed) if is_scored else None

    @property
    def accepted(self) -> str | None:
        answers = (each.answer for each in self.submissions if each.verdict is Verdict.ACCEPTED)
        return next(answers, None)


def content_of(grouped: GroupedAttempt, options: ExportOptions) -> ExportedAttempt:
    row = grouped.row
    hide, private = masker(row, options.disclosure.flags), row.attempt.task.private

    def mask(text: str) -> str:
        return encodable(hide(text))

    conversation: tuple[Message | ExportedCall, ...] = ()
    if options.disclosure.transcripts and not private:
        try:
            conversation = tuple(_conversation(row, mask))
        except DamagedFileError as error:
            options.warn(f"nxrev: exported without its transcript: {error}")
    graded = () if private else row.result.submissions
    submissions = (GradedAnswer(answer=mask(each.answer), verdict=each.verdict) for each in graded)
    return ExportedAttempt(row, _facts(grouped), tuple(submissions), conversation)


def encodable(text: str) -> str:
    """Models emit lone surrogates, which UTF-8 cannot hold."""
    return text.encode(errors="backslashreplace").decode()


def cached(tokens: Tokens) -> int:
    """Both formats take it for a part of the input, whatever a provider reported."""
    return min(tokens.cached, tokens.input)


def _facts(grouped: GroupedAttempt) -> Json:
    row = grouped.row
    attempt, result, audit = row.attempt, row.result, row.audit
    model, task = attempt.model, attempt.task
    facts = {
        "attempt": attempt.id,
        "started_at": row.started_at.isoformat(),
        "sweep": attempt.sweep,
        "repeat": attempt.repeat,
        "model": model.name,
        "model_id": model.id,
        "scripted": model.scripted,
        "task": task.id,
        "suite": None if (suite := suites_of(task)[0]) == NO_SUITE else suite,
        "key_status": task.key_status.value,
        "private": task.private,
        "counterpart": task.counterpart,
        "outcome": result.outcome.value,
        "cause": result.cause.value,
        "message": why_it_ended(row) if result.message else None,
        "floors_opened": result.floors and result.floors.opened,
        "floors_of": task.floors,
        "needs_rescore": grouped.needs_rescore,
        "served_by": " ".join(result.other_models),
        "provenance": audit.finding.provenance.value if audit else None,
        "submissions": len(result.submissions),
        "calls_counted": result.calls.counted,
        "calls_failed": result.calls.failed,
        "malformed_tool_calls": result.tool_failures.malformed,
        **{f"tokens_{kind}": result.known_tokens and count for kind, count in result.tokens},
        "cost_usd": result.cost_usd,
        "seconds": result.seconds,
        **{f"seconds_{part}": seconds for part, seconds in result.time},
        **_conditions(grouped),
    }
    return {key: encodable(each) if isinstance(each, str) else each for key, each in facts.items()}


def _conditions(grouped: GroupedAttempt) -> Json:
    attempt = grouped.row.attempt
    model, origin = attempt.model, attempt.task.origin
    condition = condition_of(attempt)

    def sha256(text: str) -> str | None:
        """None for a hidden seed, which could be searched for until it gives this hash."""
        digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
        return None if grouped.row.seed_is_hidden else digest

    return {
        "entrant": grouped.model.name,
        "task_variant": grouped.task.name,
        "variant": attempt.variant,
        "agent": condition.agent,
        "agent_version": condition.agent_version,
        "decompiler": condition.decompiler,
        "closed_book": condition.closed_book,
        "prompt_template": condition.prompt,
        "rules_version": attempt.rules_version,
        **dict(attempt.limits),
        "model_revision": model.revision,
        "reasoning_effort": model.reasoning_effort,
        "providers": " ".join(model.providers),
        "temperature": condition.temperature,
        "server": condition.server,
        "context_length": condition.context_length,
        "backend": attempt.backend,
        **{f"{part}_version": attempt.versions.get(part) for part in VERSIONED},
        "prompt_sha256": sha256(attempt.prompt),
        "files_sha256": sha256(json.dumps(attempt.task.files, sort_keys=True)),
        "family": origin.family if origin else None,
        "generator_version": origin.generator_version if origin else None,
        "seed": origin.seed if origin and not grouped.row.seed_is_hidden else None,
        "may_run": " ".join(attempt.task.may_run),
    }


def _conversation(row: AttemptRow, mask: Mask) -> Iterator[Message | ExportedCall]:
    entries = transcript(row.folder.calls(), row.folder.agent_log())
    if not any(isinstance(entry, Message) for entry in entries):
        yield Message("user", mask(row.attempt.prompt))
    for entry in entries:
        if isinstance(entry, Message):
            yield Message("user" if entry.role == "user" else "system", mask(entry.text))
        else:
            yield _request(entry, mask)


def _request(turn: Turn, mask: Mask) -> ExportedCall:
    call = turn.call
    return ExportedCall(
        started_at=call.started_at,
        seconds=call.seconds,
        end=call.end,
        counted=call.counted,
        provider=call.provider and encodable(call.provider),
        tokens=call.tokens,
        cost_usd=call.cost_usd,
        content=mask(call.reply.content) if call.counted else "",
        reasoning=mask(call.reply.reasoning) if call.counted else "",
        tools=tuple(
            _tool(f"call_{turn.number}_{index}", use, mask)
            for index, use in enumerate(turn.tools, 1)
        ),
    )


def _tool(call_id: str, use: ToolUse, mask: Mask) -> ExportedToolCall:
    try:
        arguments = _masked(json.loads(use.call.arguments or "{}"), mask, DEEPEST_ARGUMENT)
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        arguments = {"unparsed": mask(use.call.arguments)}
    result = None if use.result is None else mask(use.result)
    return ExportedToolCall(
        call_id, mask(use.call.name) or "unnamed", arguments, use.call.malformed, result
    )


def _masked(value: Any, mask: Mask, depth: int) -> Any:
    if depth < 0 or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError("no other reader would take this for JSON")
    if isinstance(value, dict):
        return {mask(key): _masked(each, mask, depth - 1) for key, each in value.items()}
    if isinstance(value, list):
        return [_masked(each, mask, depth - 1) for each in value]
    # An answer may be a number.
    hidden = mask(str(value))
    return value if hidden == str(value) else hidden
