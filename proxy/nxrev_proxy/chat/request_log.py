"""Store each request as its difference from the one before, so that the log grows linearly."""

from hashlib import sha256

from nxrev_core.records.attempt import Json
from nxrev_proxy.chat.request import ChatRequest
from nxrev_service.upstream.lenient import encode


class RequestLog:
    def __init__(self) -> None:
        self._messages: list[bytes] = []  # digests, so that an attempt at rest holds little
        self._tools: bytes | None = None

    def advance(self, request: ChatRequest) -> Json:
        """The fields of a `Call` that describe `request`."""
        messages = request.messages
        *digests, tools = (sha256(encode(each)).digest() for each in (*messages, request.tools))
        shared = min(len(digests), len(self._messages))
        kept = next((i for i in range(shared) if digests[i] != self._messages[i]), shared)
        fields = {
            "kept_messages": kept,
            "new_messages": messages[kept:],
            "tools": None if tools == self._tools else request.tools,
        }
        self._messages, self._tools = digests, tools
        return fields
