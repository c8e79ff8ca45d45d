"""The upstream request is built from an allowlist: nothing else in the agent's gets through."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Any, Protocol

from nxrev_core.records.attempt import Json, ModelSettings
from nxrev_proxy.lenient import encode, mapping, mappings, parse, text

MAX_REQUEST_BYTES = 64 << 20
ATTACHMENT_NOTE = "[An attachment was left out: only text reaches the model. Use the shell.]"

# Up to this context, OpenRouter drops the middle of a long prompt unless it is told not to.
_COMPRESSED_CONTEXT = 8192

_COMMON_FIELDS = ("role", "content", "cache_control")
_MESSAGE_FIELDS = {
    "system": _COMMON_FIELDS,
    "developer": _COMMON_FIELDS,
    "user": _COMMON_FIELDS,
    "assistant": (*_COMMON_FIELDS, "tool_calls", "reasoning", "reasoning_details"),
    "tool": (*_COMMON_FIELDS, "tool_call_id", "name"),
}
_FUNCTION_FIELDS = ("name", "description", "parameters", "strict")


class RefusedError(Exception):
    """Nothing that a model does through OpenCode leads here."""


class Request(Protocol):
    """What the log and the meter need of a request, in memory or on disk."""

    @property
    def digests(self) -> list[bytes]:
        """One for each message, whatever its cache marks."""

    @property
    def turn(self) -> int:
        """The number of assistant messages."""

    @property
    def tools(self) -> list[Json]: ...

    def size(self) -> int: ...

    def messages_from(self, first: int) -> list[Json]: ...


@dataclass(frozen=True)
class ChatRequest:
    messages: list[Json]
    tools: list[Json]
    tool_choice: Any = None
    stream: bool = False

    @property
    def tool_names(self) -> frozenset[str]:
        return frozenset(tool["function"]["name"] for tool in self.tools)

    @property
    def turn(self) -> int:
        return sum(message["role"] == "assistant" for message in self.messages)

    @cached_property
    def encoded(self) -> list[bytes]:
        """The messages, written once for their size, their digests and the upstream."""
        return [encode(message) for message in self.messages]

    @property
    def digests(self) -> list[bytes]:
        return [
            sha256(written if (plain := unmarked(message)) is message else encode(plain)).digest()
            for message, written in zip(self.messages, self.encoded, strict=True)
        ]

    def size(self) -> int:
        return sum(map(len, self.encoded)) + len(encode(self.tools))

    def messages_from(self, first: int) -> list[Json]:
        return self.messages[first:]


def unmarked(message: Json) -> Json:
    """OpenCode moves its cache marks with each request, and wraps marked text in a list."""
    if "cache_control" not in message and not isinstance(message.get("content"), list):
        return message
    plain = {name: value for name, value in message.items() if name != "cache_control"}
    if isinstance(parts := plain.get("content"), list):
        plain["content"] = "\n".join(str(part.get("text", "")) for part in parts)
    return plain


def admit(data: bytes, required_tools: tuple[str, ...]) -> ChatRequest:
    body = mapping(parse(data))
    messages, tools = body.get("messages"), body.get("tools") or []
    if not messages or not isinstance(messages, list) or not isinstance(tools, list):
        raise RefusedError("the request is no JSON object with a list of messages and of tools")
    request = ChatRequest(
        messages=[_message(mapping(message)) for message in messages],
        tools=[_tool(mapping(tool)) for tool in tools],
        tool_choice=_tool_choice(body.get("tool_choice")),
        stream=body.get("stream") is True,
    )
    if missing := sorted(set(required_tools) - request.tool_names):
        raise RefusedError(f"OpenCode did not offer {', '.join(missing)}: an MCP server is down")
    return request


def upstream_body(
    request: ChatRequest, model: ModelSettings, max_tokens: int | None, *, openrouter: bool
) -> Json:
    body: Json = {"model": model.id, "messages": request.messages, "stream": request.stream}
    if request.tools:
        body["tools"] = request.tools
        if request.tool_choice:
            body["tool_choice"] = request.tool_choice
    if max_tokens is not None:
        body["max_tokens"] = max_tokens
    if model.temperature is not None:
        body["temperature"] = model.temperature
    if model.providers:
        body["provider"] = {"order": list(model.providers), "allow_fallbacks": False}
    if model.deny_data_collection:  # to any address, since it may be a gateway to OpenRouter
        body["provider"] = body.get("provider", {}) | {"data_collection": "deny"}
    if effort := model.reasoning_effort:
        body |= {"reasoning": {"effort": effort}} if openrouter else {"reasoning_effort": effort}
    if openrouter and 0 < (model.context_length or 0) <= _COMPRESSED_CONTEXT:
        body["plugins"] = [{"id": "context-compression", "enabled": False}]
    if request.stream and not openrouter:
        body["stream_options"] = {"include_usage": True}
    return body


def _only(fields: tuple[str, ...], value: Json) -> Json:
    return {name: value[name] for name in fields if value.get(name) is not None}


def _message(message: Json) -> Json:
    fields = _MESSAGE_FIELDS.get(text(message.get("role")))
    if fields is None:
        raise RefusedError("a message has no known role")
    allowed = _only(fields, message)
    content = allowed.get("content", "")
    if not isinstance(content, str):
        allowed["content"] = [_part(part) for part in mappings(content)]
    return allowed


def _part(part: Json) -> Json:
    """A URL would be fetched for the model, and a file handed to a parser on the web."""
    if part.get("type") == "text":
        return _only(("type", "text", "cache_control"), part)
    return {"type": "text", "text": ATTACHMENT_NOTE} | _only(("cache_control",), part)


def _tool(tool: Json) -> Json:
    function = mapping(tool.get("function"))
    if tool.get("type") != "function" or not text(function.get("name")):
        raise RefusedError("only tools of the type `function` are allowed")
    return {"type": "function", "function": _only(_FUNCTION_FIELDS, function)}


def _tool_choice(choice: Any) -> Any:
    if choice in (None, "auto", "none", "required"):
        return choice
    return _tool(mapping(choice))
