"""Store each request as its difference from the one before, so that the log grows linearly."""

import hashlib

from nxrev_core.records.attempt import Json
from nxrev_proxy.lenient import encode
from nxrev_proxy.request import Request, unmarked


class Transcript:
    def __init__(self) -> None:
        self._messages: list[bytes] = []
        self._tools: bytes | None = None

    def advance(self, request: Request) -> Json:
        """The fields of a `Call` that describe `request`."""
        digests, tools = request.digests, request.tools
        tools_digest = hashlib.sha256(encode(tools)).digest()
        shared = min(len(digests), len(self._messages))
        kept = next((i for i in range(shared) if digests[i] != self._messages[i]), shared)
        fields = {
            "kept_messages": kept,
            "new_messages": [unmarked(message) for message in request.messages_from(kept)],
            "tools": None if tools_digest == self._tools else tools,
        }
        self._messages, self._tools = digests, tools_digest
        return fields
