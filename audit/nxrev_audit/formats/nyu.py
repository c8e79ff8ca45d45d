"""The NYU CTF baseline agent's conversations."""

import re
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

from nxrev_audit.formats.enigma import CATEGORIES
from nxrev_audit.formats.names import NYU_BENCHMARK, task_name
from nxrev_audit.trace import Trace
from nxrev_core.records.attempt import Json
from nxrev_core.transcript.steps import Draft, Steps, as_text, decoded, joined

KEYS = {"messages", "challenge", "solved"}

_SETS_TASK = "The CTF challenge is a"
_REPEATED_RESULTS = re.compile(r"\s*(```\w*\s*)?<function_results>")
_WRITTEN_CALLS = re.compile(r"(```xml\s*)?<function_calls>.*?(</function_calls>|\Z)", re.DOTALL)


def read(path: Path, log: Json) -> Trace:
    if not isinstance(log["solved"], bool | None):
        raise TypeError
    challenge, settings = log["challenge"], log.get("args") or {}
    key = challenge.get("flag")
    flag = as_text(key.get("content") if isinstance(key, dict) else key).strip() or None
    messages = [each[1] if isinstance(each, list) else each for each in log["messages"]]
    start = _introduction(messages)
    opening = [each for each in messages[:start] if each.get("role") == "system"]
    task = [each for each in messages[start : start + 1] if each.get("role") == "user"]
    told = dict.fromkeys(as_text(each["content"]) for each in opening + task)
    steps = _steps(messages[start + len(task) :], set(told), flag)
    category = _category(path, settings, challenge)
    return Trace(
        path=path,
        format="nyu-baseline",
        model=as_text(settings.get("model")) or None,
        benchmark=NYU_BENCHMARK,
        task=task_name(category, as_text(challenge.get("name")) or path.parent.name),
        category=category,
        prompt=joined(*told),
        steps=steps.numbered(),
        solved=log["solved"],
        flag=flag or steps.accepted_answer(),
    )


def _introduction(messages: list[Json]) -> int:
    """Where the task is set. A scripted lesson in the use of tools may come before it."""
    users = [index for index, each in enumerate(messages) if each.get("role") == "user"]
    setting = (index for index in users if _SETS_TASK in as_text(messages[index]["content"]))
    spoken = (index for index, each in enumerate(messages) if each.get("role") != "system")
    return next(chain(setting, spoken), len(messages))


def _steps(messages: list[Json], told: set[str], flag: str | None) -> Steps:
    steps = Steps()
    waiting: list[tuple[Any, Draft]] = []
    raw = ""  # some back ends log each reply as written, and then as parsed
    for message in messages:
        role, content = message.get("role"), message.get("content")
        if role == "assistant":
            calls = message.get("tool_calls") or []
            made = _reply(steps, as_text(content), raw, calls, flag)
            waiting = [(call.get("id"), step) for call, step in zip(calls, made, strict=True)]
            raw = ""
            continue
        steps.turn(raw, [])
        raw = as_text(message.get("text")) if role is None else ""
        if role == "tool":
            _attach(waiting, message.get("tool_call_id"), decoded(content))
        elif role and (text := as_text(content)) not in told and not _REPEATED_RESULTS.match(text):
            steps.tell(text)
    steps.turn(raw, [])
    return steps


def _reply(steps: Steps, words: str, raw: str, calls: list[Json], flag: str | None) -> list[Draft]:
    parsed = [(each["function"]["name"], decoded(each["function"]["arguments"])) for each in calls]
    if raw:
        words = _WRITTEN_CALLS.sub("", raw).strip() if calls else raw
        # The harness's parser drops text, and the model has written the flag all the same.
        if flag and flag in raw and flag not in joined(words, *(as_text(a) for _, a in parsed)):
            words = raw
    return steps.turn(words, parsed)


def _attach(waiting: list[tuple[Any, Draft]], call_id: Any, result: Any) -> None:
    if not waiting:
        return
    index = next((index for index, (each, _) in enumerate(waiting) if each == call_id), 0)
    _, step = waiting.pop(index)
    step.observation = as_text(result)
    if step.submitted is not None and isinstance(result, dict) and "correct" in result:
        step.accepted = result["correct"] is True


def _category(path: Path, settings: Json, challenge: Json) -> str | None:
    """The challenge's own field is often a label such as "warm-up", so its folder comes first."""
    folders = PurePosixPath(as_text(settings.get("challenge_json"))).parts[-3:-2]
    named = (*folders, *path.parts[-3:-2])
    own = as_text(challenge.get("category")) or None
    return next((each for each in named if each in CATEGORIES), own)
