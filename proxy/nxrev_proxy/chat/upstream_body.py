"""The request that goes upstream. OpenRouter's own fields go to OpenRouter alone."""

import re

from nxrev_core.records.attempt import Json, ModelSettings
from nxrev_proxy.chat.request import ChatRequest

# An account can turn these on for all its requests. They search the web, ask other models, or edit
# the prompt or the reply.
_PLUGINS = ("web", "fusion", "context-compression", "response-healing")
# These cache a prompt only up to its marks. A gateway to Claude takes marks too.
_CLAUDE, _ALIBABA = (
    re.compile("claude", re.IGNORECASE),
    re.compile(r"qwen/|deepseek/deepseek-v3\.2"),
)
_MARK = {"cache_control": {"type": "ephemeral"}}


def upstream_body(
    request: ChatRequest, model: ModelSettings, max_tokens: int | None, session_id: str | None
) -> Json:
    """`session_id` is None for any server but OpenRouter. It keeps an attempt at one provider."""
    messages = request.messages
    if _CLAUDE.search(model.id) or (session_id and _ALIBABA.match(model.id)):
        messages = _with_cache_marks(messages)
    body = {
        "model": model.id,
        "messages": messages,
        "stream": request.stream,
        "tools": request.tools or None,
        "tool_choice": request.tool_choice if request.tools else None,
        "max_tokens": max_tokens,
        "temperature": model.temperature,
    }
    effort = model.reasoning_effort
    if session_id is None:
        usage = {"include_usage": True} if request.stream else None
        body |= {"reasoning_effort": effort, "stream_options": usage}
    else:
        provider = (
            {"order": list(model.providers), "allow_fallbacks": False} if model.providers else {}
        )
        if model.deny_data_collection:
            provider["data_collection"] = "deny"
        body |= {
            "session_id": session_id,
            "provider": provider or None,
            "reasoning": {"effort": effort} if effort else None,
            "plugins": [{"id": name, "enabled": False} for name in _PLUGINS],
        }
    return {name: value for name, value in body.items() if value is not None}


def _with_cache_marks(messages: list[Json]) -> list[Json]:
    """On a text part of the first message, and of the last two that are not the model's own."""
    marked = list(messages)
    places = [
        n for n, each in enumerate(marked) if each["role"] != "assistant" and each.get("content")
    ]
    for place in {*places[:1], *places[-2:]}:
        part = {"type": "text", "text": marked[place]["content"], **_MARK}
        marked[place] = marked[place] | {"content": [part]}
    return marked
