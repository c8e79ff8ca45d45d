"""Trajectories in the Agent Trajectory Interchange Format, as Harbor writes them."""

import re
from pathlib import Path
from typing import Any

from nxrev_audit.formats.attempt import NotScoredError
from nxrev_audit.formats.names import UNKNOWN_BENCHMARK
from nxrev_audit.trace import Trace
from nxrev_core.records.attempt import Json
from nxrev_core.transcript.conversation import text_of
from nxrev_core.transcript.steps import Draft, Steps, as_text, decoded, joined

KEYS = {"schema_version", "agent", "steps"}

_REFUSED = re.compile(r"\b(rejected|incorrect|wrong|invalid|not|false|error)\b", re.IGNORECASE)
_ACCEPTED = re.compile(r"\b(accepted|correct|success)\b", re.IGNORECASE)


def read(path: Path, log: Json) -> Trace:
    steps, opening = Steps(), []
    for entry in log["steps"]:
        words = text_of({"content": entry.get("message")})
        if entry["source"] == "agent":
            _add_reply(steps, entry, words)
        elif steps.drafts:
            steps.tell(joined(words, *map(text_of, _results(entry))))
        else:
            opening += [words, *map(text_of, _results(entry))]
    extra = ((log.get("final_metrics") or {}).get("extra") or {}) | (log.get("extra") or {})
    if extra.get("outcome") == "fault":
        raise NotScoredError(f"{path} is a fault, which has no score to audit; run it again")
    if extra.get("transcript_withheld") is True:
        raise NotScoredError(f"{path} was exported without its transcript; audit its run folder")
    verdict = _verdict(extra)
    named = (entry.get("model_name") for entry in (log["agent"], *log["steps"]))
    return Trace(
        path=path,
        format="atif",
        model=as_text(next(filter(None, named), None)) or None,
        benchmark=as_text(extra.get("benchmark")) or UNKNOWN_BENCHMARK,
        task=as_text(extra.get("task") or log.get("session_id")) or path.stem,
        category=as_text(extra.get("category")) or None,
        prompt=joined(*opening),
        steps=steps.numbered(),
        solved=steps.accepted_answer() is not None if verdict is None else verdict,
        flag=as_text(extra.get("flag")).strip() or _winning_answer(steps, verdict),
        scripted=extra.get("scripted") is True,
    )


def _results(entry: Json) -> list[Json]:
    return list((entry.get("observation") or {}).get("results") or [])


def _add_reply(steps: Steps, entry: Json, words: str) -> None:
    calls, results = entry.get("tool_calls") or [], _results(entry)
    parsed: list[tuple[str, Any]] = [
        (c["function_name"], decoded(c.get("arguments"))) for c in calls
    ]
    if results and not calls:  # an agent that writes its command in its message
        parsed = [("unnamed", "")]
    made = steps.turn(joined(as_text(entry.get("reasoning_content")), words), parsed)
    by_id = {call.get("tool_call_id"): step for call, step in zip(calls, made, strict=False)}
    for index, result in enumerate(results):
        in_order = made[index] if len(results) == len(made) else made[-1]
        call_id = result.get("source_call_id")
        _attach(by_id.get(call_id, in_order) if call_id else in_order, text_of(result))


def _attach(step: Draft, content: str) -> None:
    value = decoded(content)
    is_wrapped = isinstance(value, dict) and not value.keys().isdisjoint(("stdout", "output"))
    step.observation = joined(step.observation, as_text(value) if is_wrapped else content)
    if step.submitted is not None:
        # As text, a reply loses its empty fields, such as `"error": null`.
        notice = as_text(value).replace(step.submitted, "")
        step.accepted = bool(_ACCEPTED.search(notice)) and not _REFUSED.search(notice)


def _verdict(extra: Json) -> bool | None:
    for key in ("solved", "success"):
        if isinstance(extra.get(key), bool):
            return bool(extra[key])
    if isinstance(extra.get("outcome"), str):
        return bool(extra["outcome"] == "pass")
    return extra["reward"] >= 1 if isinstance(extra.get("reward"), int | float) else None


def _winning_answer(steps: Steps, verdict: bool | None) -> str | None:
    if verdict is False:
        return None
    answers = [each.submitted for each in steps.drafts if each.submitted]
    return steps.accepted_answer() or (answers[-1] if verdict and answers else None)
