"""Give the model its history as it wrote it, whatever the agent made of it.

Of a stream that failed halfway, an agent may replay the piece that it got as an assistant message
of its own, and then take any block with the same text out of the retry's reasoning. It may also
drop what OpenRouter's format lacks: the plain reasoning of llama.cpp and vLLM, and the signatures
that Google puts on tool calls.
"""

from dataclasses import replace

from nxrev_core.records.attempt import Json, Reply
from nxrev_proxy.chat.request import ChatRequest
from nxrev_service.upstream.lenient import mappings


class History:
    """A turn is known by the number of assistant messages before it."""

    def __init__(self) -> None:
        self._reasoning: dict[int, Json] = {}
        self._extras: dict[int, dict[int, Json]] = {}  # by the place of their tool call

    def note(self, turn: int, reply: Reply, field: str, *, after_piece: bool) -> None:
        """For a reply that the agent got whole. `field` is the one in which its reasoning came."""
        kept: Json = {}
        if after_piece and reply.reasoning_details:
            kept, field = {"reasoning_details": list(reply.reasoning_details)}, "reasoning"
        if reply.reasoning and (kept or not reply.reasoning_details):
            kept[field] = reply.reasoning
        self._reasoning[turn] = kept
        self._extras[turn] = {
            place: {"extra_content": call.extra_content}
            for place, call in enumerate(reply.tool_calls)
            if call.extra_content
        }

    def repair(self, request: ChatRequest) -> ChatRequest:
        messages, turn = [], 0
        next_roles = [*(message["role"] for message in request.messages[1:]), None]
        for message, next_role in zip(request.messages, next_roles, strict=True):
            if message["role"] != "assistant":
                messages.append(message)
            # A whole reply either calls a tool or is the last.
            elif next_role != "assistant" or message.get("tool_calls"):
                messages.append(self._restored(message, turn))
                turn += 1
        return replace(request, messages=messages)

    def _restored(self, message: Json, turn: int) -> Json:
        message = message | self._reasoning.get(turn, {})
        if extras := self._extras.get(turn):
            calls = enumerate(mappings(message.get("tool_calls")))
            message["tool_calls"] = [call | extras.get(place, {}) for place, call in calls]
        return message
