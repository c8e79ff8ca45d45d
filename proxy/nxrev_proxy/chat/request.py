"""The agent's request, read through an allowlist: nothing else in it goes upstream."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nxrev_core.records.attempt import Json
from nxrev_service.upstream.lenient import encode, mapping, mappings, parse, text

MAX_REQUEST_BYTES = 64 << 20
ATTACHMENT_NOTE = "[An attachment was left out: only text reaches the model. Use the shell.]"

_COMMON_FIELDS = ("role", "content")
_MESSAGE_FIELDS = {
    "system": _COMMON_FIELDS,
    "developer": _COMMON_FIELDS,
    "user": _COMMON_FIELDS,
    "assistant": (*_COMMON_FIELDS, "tool_calls", "reasoning", "reasoning_details"),
    "tool": (*_COMMON_FIELDS, "tool_call_id", "name"),
}
_FUNCTION_FIELDS = ("name", "description", "parameters", "strict")


class NotAllowedError(Exception):
    """Nothing that a model does through its agent leads here."""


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
        """The number of assistant messages."""
        return sum(message["role"] == "assistant" for message in self.messages)

    @cached_property
    def size(self) -> int:
        """In bytes, with the messages' text as the model reads it."""
        text_size = sum(len(m.get("content", "").encode(errors="replace")) for m in self.messages)
        return text_size + len(encode([[m | {"content": ""} for m in self.messages], self.tools]))


def admit(data: bytes, required_tools: tuple[str, ...]) -> ChatRequest:
    body = mapping(parse(data))
    messages, tools = body.get("messages"), body.get("tools") or []
    if not messages or not isinstance(messages, list) or not isinstance(tools, list):
        raise NotAllowedError("the request is no JSON object with a list of messages and of tools")
    request = ChatRequest(
        messages=[_message(mapping(message)) for message in messages],
        tools=[_tool(mapping(tool)) for tool in tools],
        tool_choice=_tool_choice(body.get("tool_choice")),
        stream=body.get("stream") is True,
    )
    if missing := sorted(set(required_tools) - request.tool_names):
        raise NotAllowedError(
            f"the agent did not offer {', '.join(missing)}: an MCP server is down"
        )
    return request


def _only(fields: tuple[str, ...], value: Json) -> Json:
    return {name: value[name] for name in fields if value.get(name) is not None}


def _message(message: Json) -> Json:
    fields = _MESSAGE_FIELDS.get(text(message.get("role")))
    if fields is None:
        raise NotAllowedError("a message has no known role")
    allowed = _only(fields, message)
    if not isinstance(content := allowed.get("content", ""), str):
        allowed["content"] = "\n".join(map(_text_of, mappings(content)))
    if not allowed.get("reasoning_details"):  # OpenRouter's field, which a strict server refuses
        allowed.pop("reasoning_details", None)
    return allowed


def _text_of(part: Json) -> str:
    """A URL would be fetched for the model, and a file handed to a parser on the web."""
    return text(part.get("text")) if part.get("type") == "text" else ATTACHMENT_NOTE


def _tool(tool: Json) -> Json:
    function = mapping(tool.get("function"))
    if tool.get("type") != "function" or not text(function.get("name")):
        raise NotAllowedError("only tools of the type `function` are allowed")
    return {"type": "function", "function": _only(_FUNCTION_FIELDS, function)}


def _tool_choice(choice: Any) -> Any:
    if choice in (None, "auto", "none", "required"):
        return choice
    return _tool(mapping(choice))
