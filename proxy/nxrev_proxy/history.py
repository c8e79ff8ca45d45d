"""Undo what OpenCode does to the model's history.

Of a stream that failed halfway, it replays the piece that it got as an assistant message of its
own, ahead of the retry's. It also takes out of the retry's reasoning any block with the same text
as one in that piece. And as it takes every server for OpenRouter, it drops reasoning that came
without `reasoning_details`, which is all that llama.cpp and vLLM send.
"""

from dataclasses import replace

from nxrev_core.records.attempt import Json, Reply
from nxrev_proxy.request import ChatRequest, Request


class History:
    """A turn is known by the number of assistant messages before it."""

    def __init__(self) -> None:
        self._retried: dict[int, Json] = {}  # the reasoning of the reply that counted
        self._plain: dict[int, Json] = {}

    def note_plain(self, request: Request, reply: Reply, field: str) -> None:
        """For a counted reply. Its reasoning goes back in the field in which it came."""
        plain = reply.reasoning and not reply.reasoning_details
        self._plain[request.turn] = {field: reply.reasoning} if plain else {}

    def note(self, request: Request, reply: Reply, *, counted: bool) -> None:
        turn = request.turn
        if not reply.reasoning_details:
            return
        if not counted:
            self._retried.setdefault(turn, {})
        elif turn in self._retried:
            words = {"reasoning": reply.reasoning} if reply.reasoning else {}
            self._retried[turn] = words | {"reasoning_details": list(reply.reasoning_details)}

    def repair(self, request: ChatRequest) -> ChatRequest:
        messages: list[Json] = []
        turn, after_piece = 0, False
        next_roles = [*(message["role"] for message in request.messages[1:]), None]
        for message, next_role in zip(request.messages, next_roles, strict=True):
            if message["role"] != "assistant":
                messages.append(message)
            elif next_role == "assistant" and not message.get("tool_calls"):
                after_piece = True  # a counted reply either calls a tool or is the last
            else:
                retried = self._retried.get(turn, {}) if after_piece else {}
                messages.append(message | retried | self._plain.get(turn, {}))
                turn, after_piece = turn + 1, False
        return replace(request, messages=messages)
