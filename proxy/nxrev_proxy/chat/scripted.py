"""A scripted model: a request in, a completion out."""

import json
import re
from collections.abc import Sequence
from typing import Any

from nxrev_core.records.attempt import Json
from nxrev_core.records.control import ScriptedTurn
from nxrev_service.upstream.lenient import text


def play(script: Sequence[ScriptedTurn], messages: Sequence[Json]) -> Json:
    number = sum(message["role"] == "assistant" for message in messages)
    if number >= len(script):
        return _completion({"content": "The script is done."})
    turn, found = script[number], None
    if turn.expect is not None:
        match = re.search(turn.expect, _latest_result(messages))
        if match is None:
            missed = f"I expected the last tool result to match {turn.expect}, and it does not."
            return _completion({"content": missed})
        found = (match[1] or "") if match.re.groups else match[0]
    if turn.tool is None:
        return _completion({"content": turn.text or "The script is done."})
    arguments = turn.arguments if found is None else _filled(turn.arguments, found)
    calls = [
        {
            "id": f"call_{number}_{index}",
            "type": "function",
            "function": {"name": turn.tool, "arguments": json.dumps(each)},
        }
        for index, each in enumerate((arguments, *turn.more_arguments))
    ]
    return _completion({"content": turn.text, "tool_calls": calls})


def _latest_result(messages: Sequence[Json]) -> str:
    return next((text(m.get("content")) for m in reversed(messages) if m["role"] == "tool"), "")


def _filled(value: Any, found: str) -> Any:
    if isinstance(value, dict):
        return {name: _filled(item, found) for name, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, found) for item in value]
    return value.replace("{found}", found) if isinstance(value, str) else value


def _completion(message: Json) -> Json:
    finish = "tool_calls" if "tool_calls" in message else "stop"
    return {
        "choices": [{"message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": 0, "completion_tokens": 0, "cost": 0.0},
    }
