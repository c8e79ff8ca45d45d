"""The Agent Trajectory Interchange Format: one document for each attempt."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from nxrev_core.records.attempt import Json
from nxrev_core.storage.folder import path_part
from nxrev_core.transcript.conversation import Message
from nxrev_report.attempts.grouping import GroupedAttempt
from nxrev_report.exports.content import (
    WITHHELD,
    ExportedAttempt,
    ExportedCall,
    ExportOptions,
    cached,
    content_of,
)
from nxrev_report.exports.output import new_files

SCHEMA = "ATIF-v1.8"


def write(attempts: Sequence[GroupedAttempt], out: Path, options: ExportOptions) -> int:
    taken: Counter[str] = Counter()
    with new_files(out, transcripts=options.disclosure.transcripts) as folder:
        for grouped in attempts:
            attempt = grouped.row.attempt
            parts = (attempt.model.name, attempt.task.id, attempt.id)
            # In ASCII, so that the name's length in bytes is bounded too.
            stem = "_".join(path_part(part.encode("ascii", "replace").decode()) for part in parts)
            taken[stem.lower()] += 1
            suffix = f"~{taken[stem.lower()]}" if taken[stem.lower()] > 1 else ""
            text = json.dumps(document(content_of(grouped, options)), indent=1)
            (folder / f"{stem}{suffix}.json").write_text(text + "\n", encoding="ascii")
    return len(attempts)


def document(content: ExportedAttempt) -> Json:
    attempt, result, facts = content.row.attempt, content.row.result, content.facts
    tokens, audit = result.known_tokens, content.row.audit
    entries = content.conversation or (Message("system", WITHHELD),)
    steps = [{"step_id": number} | _step(entry) for number, entry in enumerate(entries, 1)]
    verdict = {
        "benchmark": "nxrev generated" if attempt.task.origin else "nxrev",
        "category": "rev",
        "reward": content.score,
        "flag": content.accepted,
        "flag_origin": audit and audit.finding.origin,
        "answers": [each.model_dump() for each in content.submissions],
        "transcript_withheld": not content.conversation,
    }
    return {
        "schema_version": SCHEMA,
        "session_id": facts["attempt"],
        "agent": {
            "name": facts["agent"],
            "version": facts["agent_version"] or "unknown",
            "model_name": facts["model"],
        },
        "steps": steps,
        "final_metrics": _known(
            total_prompt_tokens=tokens and tokens.input,
            total_completion_tokens=tokens and tokens.output,
            total_cached_tokens=tokens and cached(tokens),
            total_cost_usd=result.cost_usd,
            total_steps=len(steps),
        ),
        "extra": facts | _known(**verdict),
    }


def _step(entry: Message | ExportedCall) -> Json:
    if isinstance(entry, Message):
        return {"source": entry.role, "message": entry.text}
    calls = [
        {"tool_call_id": tool.id, "function_name": tool.name, "arguments": tool.arguments}
        for tool in entry.tools
    ]
    results = [
        {"source_call_id": tool.id, "content": tool.result}
        for tool in entry.tools
        if tool.result is not None
    ]
    return _known(
        source="agent",
        timestamp=entry.started_at.isoformat(),
        message=entry.content,
        reasoning_content=entry.reasoning or None,
        tool_calls=calls or None,
        observation={"results": results} if results else None,
        metrics=_metrics(entry) or None,
        extra=_known(counted=entry.counted, end=entry.end, provider=entry.provider),
    )


def _metrics(request: ExportedCall) -> Json:
    cost = _known(cost_usd=request.cost_usd)
    if request.tokens is None:
        return cost
    return cost | {
        "prompt_tokens": request.tokens.input,
        "completion_tokens": request.tokens.output,
        "cached_tokens": cached(request.tokens),
        "extra": {"reasoning_tokens": request.tokens.reasoning},
    }


def _known(**values: object) -> Json:
    return {key: value for key, value in values.items() if value is not None}
