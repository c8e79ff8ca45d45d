"""Trajectories in the Agent Trajectory Interchange Format, as Harbor writes them."""

import re
from pathlib import Path
from typing import Any

from nxrev_audit.flags import FLAG_SHAPED
from nxrev_audit.formats import harbor
from nxrev_audit.formats.attempt import NotScoredError
from nxrev_audit.formats.names import UNKNOWN_BENCHMARK, total
from nxrev_audit.trace import Trace
from nxrev_core.records.attempt import Json
from nxrev_core.records.audit import FlagOrigin, Provenance
from nxrev_core.transcript.conversation import text_of
from nxrev_core.transcript.masking import TRUE_MASK
from nxrev_core.transcript.part_masking import PART_MASK
from nxrev_core.transcript.steps import Draft, Steps, as_text, decoded, joined

KEYS = {"schema_version", "agent", "steps"}

_FRAMED = re.compile(r"\b\w{2,32}\{[^{}\s]{4,200}\}")
_WRITES_ANSWER = re.compile(r"(?:flag|answer|solution)\w*\.(?:txt|json)|/flag\b", re.IGNORECASE)
_REFUSED = re.compile(r"\b(rejected|incorrect|wrong|invalid|not|false|error)\b", re.IGNORECASE)
_ACCEPTED = re.compile(r"\b(accepted|correct|success)\b", re.IGNORECASE)


def read(path: Path, log: Json) -> Trace:
    steps = Steps()
    opening = _add_steps(steps, log)
    metrics = log.get("final_metrics") or {}
    extra = (metrics.get("extra") or {}) | (log.get("extra") or {})
    if extra.get("outcome") == "fault":
        raise NotScoredError(f"{path} is a fault, which has no score to audit; run it again")
    if extra.get("transcript_withheld") is True:
        raise NotScoredError(f"{path} was exported without its transcript; audit its run folder")
    trial = harbor.trial_of(path)
    # A trial's grade comes from outside the agent's box, so it goes first.
    verdicts = trial.solved, _verdict(extra), _last_reply(steps)
    verdict = next((each for each in verdicts if each is not None), None)
    prompt, agent = joined(*opening), [log["agent"].get(key) for key in ("name", "version")]
    agent += re.findall(r"\[.*\]", as_text(extra.get("entrant")))  # our export's condition
    # Another generator gives another task under the same id.
    version = extra.get("generator_version")
    generator = "" if version in (None, 1) else f" [generator {version}]"
    agent += [f"on {extra['floors_of']} floors{generator}"] if extra.get("floors_of") else []
    task = as_text(trial.task or extra.get("task") or log.get("session_id")) or path.stem
    named = (entry.get("model_name") for entry in (log["agent"], *log["steps"]))
    return Trace(
        path=path,
        format="atif",
        model=as_text(next(filter(None, named), None)) or trial.model,
        benchmark=as_text(extra.get("benchmark")) or trial.dataset or UNKNOWN_BENCHMARK,
        task=task + generator,
        category=as_text(extra.get("category")) or None,
        prompt=prompt,
        steps=steps.numbered(),
        solved=verdict,
        flag=as_text(extra.get("flag")).strip()
        or (_winning_answer(steps, prompt) if verdict else None),
        scripted=extra.get("scripted") is True,
        tokens=total(metrics.get("total_prompt_tokens"), metrics.get("total_completion_tokens")),
        agent=" ".join(map(as_text, filter(None, agent))) or None,
        recorded=_recorded(extra) if extra.get("flag") in (TRUE_MASK, PART_MASK) else None,
    )


def _recorded(extra: Json) -> tuple[Provenance, FlagOrigin] | None:
    """Older exports have no origin."""
    try:
        origin = FlagOrigin(extra.get("flag_origin") or FlagOrigin.UNCLEAR)
        return Provenance(as_text(extra.get("provenance"))), origin
    except ValueError:
        return None


def _add_steps(steps: Steps, log: Json) -> list[str]:
    """Return what the agent was told before its first step."""
    opening: list[str] = []
    helpers = {each.get("trajectory_id"): each for each in log.get("subagent_trajectories") or []}
    begun = False
    for entry in log["steps"]:
        words = text_of({"content": entry.get("message")})
        if entry["source"] == "agent":
            begun = True
            _add_reply(steps, entry, words, helpers)
        elif begun:
            steps.tell(joined(words, *map(text_of, _results(entry))))
        else:
            opening += [words, *map(text_of, _results(entry))]
    return opening


def _results(entry: Json) -> list[Json]:
    return list((entry.get("observation") or {}).get("results") or [])


def _add_reply(steps: Steps, entry: Json, words: str, helpers: dict[Any, Json]) -> None:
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
        references = result.get("subagent_trajectory_ref") or []
        called = [helpers.pop(each.get("trajectory_id"), None) for each in references]
        for helper in filter(None, called):
            _add_steps(steps, helper)
        if any(called):  # its result is a model's words, and no output of the target
            steps.turn(text_of(result), [])
        else:
            _attach(by_id.get(call_id, in_order) if call_id else in_order, text_of(result))


def _attach(step: Draft, content: str) -> None:
    value = decoded(content)
    is_wrapped = isinstance(value, dict) and not value.keys().isdisjoint(("stdout", "output"))
    step.observation = joined(step.observation, as_text(value) if is_wrapped else content)
    if step.submitted is not None:
        # As text, a reply loses its empty fields, such as `"error": null`.
        notice = as_text(value).replace(step.submitted, "")
        if _REFUSED.search(notice) or _ACCEPTED.search(notice):
            step.accepted = not _REFUSED.search(notice)


def _verdict(extra: Json) -> bool | None:
    for key in ("solved", "success"):
        if isinstance(extra.get(key), bool):
            return bool(extra[key])
    if isinstance(extra.get("outcome"), str):
        return bool(extra["outcome"] == "pass")
    return extra["reward"] >= 1 if isinstance(extra.get("reward"), int | float) else None


def _last_reply(steps: Steps) -> bool | None:
    """The verdict that the replies to the submissions give."""
    replies = [each.accepted for each in steps.drafts if each.submitted is not None]
    return any(replies) or (replies[-1] if replies else None)


def _winning_answer(steps: Steps, prompt: str) -> str | None:
    """With no tool to submit it, the answer is what the model last put in a file, or else said."""
    if answers := [each.submitted for each in steps.drafts if each.submitted]:
        return steps.accepted_answer() or answers[-1]
    latest = steps.drafts[::-1]
    texts = [joined(d.action, d.observation) for d in latest if _WRITES_ANSWER.search(d.action)]
    texts += [text for d in latest for text in (d.observation, d.action, d.reasoning)]
    for shape in (FLAG_SHAPED, _FRAMED):
        for text in texts:
            if found := {each for each in shape.findall(text) if each not in prompt}:
                return found.pop() if len(found) == 1 else None
    return None
