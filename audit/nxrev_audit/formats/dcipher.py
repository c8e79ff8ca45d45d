"""D-CIPHER's logs: a planner with its executors spliced in, or a single agent."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nxrev_audit.flags import FLAG_SHAPED
from nxrev_audit.formats.names import NYU_BENCHMARK, UNKNOWN_BENCHMARK, task_name
from nxrev_audit.trace import Trace
from nxrev_core.records.attempt import Json
from nxrev_core.transcript.steps import Draft, Steps, as_text, decoded, joined

KEYS = {"planner", "executors", "success"}
SINGLE_AGENT_KEYS = {"executor", "success"}

_ROUTING = {"delegate", "finish_task", "generate_prompt", "giveup"}
_CATEGORIES = {"cry": "crypto", "for": "forensics", "msc": "misc"}
_NYU_NAME = re.compile(r"\d{4}[qf]-(cry|for|msc|pwn|rev|web)-(.+)")


def read(path: Path, log: Json) -> Trace:
    if not isinstance(log["success"], bool | None):
        raise TypeError
    helper, lead = log.get("autoprompter") or [], log.get("planner") or log.get("executor") or []
    steps = Steps()
    _add(steps, helper, iter(()))
    written = _generated_prompt(helper)
    _add(steps, lead, iter(log.get("executors") or []))
    # What the auto-prompter wrote is the model's text, and has its place among the steps.
    opening = [text.replace(written, "") for text in _opening(lead)]
    prompt = joined(*_opening(helper), *opening)
    named = _NYU_NAME.fullmatch(path.stem)
    category = _CATEGORIES.get(named[1], named[1]) if named else None
    models = (as_text(log.get(key)) for key in ("planner_model", "executor_model"))
    flag = as_text(log.get("flag")).strip() or steps.accepted_answer()
    return Trace(
        path=path,
        format="d-cipher",
        model=" + ".join(dict.fromkeys(filter(None, models))) or None,
        benchmark=NYU_BENCHMARK if named else UNKNOWN_BENCHMARK,
        task=task_name(category, named[2] if named else path.stem),
        category=category,
        prompt=prompt,
        steps=steps.numbered(),
        solved=log["success"],
        flag=flag
        or (_unrefused(steps) or _what_ended_it(steps.drafts, prompt) if log["success"] else None),
    )


def _role(message: Json) -> str:
    return str(message["role"]).rpartition(".")[2].lower()


def _opening(messages: list[Json]) -> list[str]:
    return [
        as_text(next((each.get("content") for each in messages if _role(each) == role), None))
        for role in ("system", "user")
    ]


def _generated_prompt(messages: list[Json]) -> str:
    calls = [each["tool_call"] for each in messages if each.get("tool_call")]
    written = [each.get("parsed_args") for each in calls if each["name"] == "generate_prompt"]
    return as_text(written[-1]) if written else ""


def _add(steps: Steps, messages: list[Json], executors: Iterator[list[Json]]) -> None:
    waiting: Draft | None = None
    begun = False  # an executor's opening only repeats what the planner wrote
    for message in messages:
        role, words = _role(message), as_text(message.get("content"))
        if role == "assistant":
            begun = True
            waiting = _reply(steps, words, message.get("tool_call"), executors)
        elif role == "observation" and waiting:
            _attach(waiting, (message.get("tool_result") or {}).get("result"))
            waiting = None
        elif role == "user" and begun:
            steps.tell(words)


def _reply(
    steps: Steps, words: str, call: Json | None, executors: Iterator[list[Json]]
) -> Draft | None:
    """Return the step that waits for a result. A routing call's result is a model's words again."""
    if not call:
        steps.turn(words, [])
        return None
    parsed = call.get("parsed_args")
    arguments = decoded(call.get("args")) if parsed is None else parsed
    if call["name"] not in _ROUTING:
        return steps.turn(words, [(call["name"], arguments)])[0]
    steps.turn(joined(words, as_text(arguments)), [])
    if call["name"] == "delegate" and parsed is not None:
        _add(steps, next(executors, []), iter(()))
    return None


def _attach(step: Draft, result: Any) -> None:
    step.observation = as_text(result)
    if step.submitted is not None and isinstance(reply := decoded(result), dict):
        step.accepted = bool(reply.get("success"))


def _unrefused(steps: Steps) -> str | None:
    """An answer in the last tool call of a solved run, whose result is lost or is plain text."""
    last = next((each for each in reversed(steps.drafts) if each.tool), None)
    return last.submitted if last and last.accepted is None else None


def _what_ended_it(drafts: list[Draft], prompt: str) -> str | None:
    """A run ends as soon as the flag shows, so its last step holds it. A new text is preferred."""
    if not drafts:
        return None
    *earlier, last = [joined(d.prompt, d.reasoning, d.action, d.observation) for d in drafts]
    before = joined(prompt, *earlier)
    refused = {each.submitted for each in drafts if each.accepted is False}
    named = {each for each in FLAG_SHAPED.findall(last) if each not in prompt} - refused
    found = {each for each in named if each not in before} or named
    return found.pop() if len(found) == 1 else None
