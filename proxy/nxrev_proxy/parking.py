"""Keep a request out of memory while its call is under way.

A call takes minutes and its request holds the whole conversation, which only a retry and the log
need again.
"""

import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress
from io import BytesIO
from itertools import accumulate
from typing import IO, Any

from nxrev_core.records.attempt import Json
from nxrev_proxy.lenient import encode, parse
from nxrev_proxy.request import ChatRequest

_OPENING = b'{"messages":['


class Parked:
    """A request's upstream body, in a temporary file that has no name."""

    def __init__(self, request: ChatRequest, body: Json) -> None:
        self.digests, self.turn, self.tool_names = request.digests, request.turn, request.tool_names
        self._size = request.size()
        rest = encode({name: value for name, value in body.items() if name != "messages"})
        parts = [part for message in request.encoded for part in (message, b",")]
        parts = [_OPENING, *parts[:-1], b"],", rest[1:]]
        ends = list(accumulate(map(len, parts)))
        self.length = ends[-1]
        self._starts, self._end = ends[:-2:2], ends[-3]  # of the messages
        self._file = _on_disk(parts) or BytesIO(b"".join(parts))

    def size(self) -> int:
        return self._size

    def messages_from(self, first: int) -> list[Json]:
        if first >= len(self.digests):
            return []
        messages: list[Json] = parse(b"[%s]" % self._read(self._starts[first], self._end))
        return messages

    @property
    def tools(self) -> list[Json]:
        tools: list[Json] = self._rest().get("tools", [])
        return tools

    def whole(self) -> ChatRequest:
        rest = self._rest()
        return ChatRequest(
            self.messages_from(0), rest.get("tools", []), rest.get("tool_choice"), rest["stream"]
        )

    async def when_connected(self) -> AsyncIterator[bytes]:
        """In one piece. The write of a later one could fail before an early refusal is read."""
        yield self._read(0, self.length)

    def close(self) -> None:
        self._file.close()

    def _rest(self) -> Any:
        return parse(b"{" + self._read(self._end + len(b"],"), self.length))

    def _read(self, start: int, end: int) -> bytes:
        self._file.seek(start)
        return self._file.read(end - start)


def _on_disk(parts: list[bytes]) -> IO[bytes] | None:
    """None if there is no room, which is no reason to fail a call."""
    with suppress(OSError), ExitStack() as unless_written:
        file = unless_written.enter_context(tempfile.TemporaryFile())
        for first in range(0, len(parts), 64):  # few writes, and no copy of the whole
            file.write(b"".join(parts[first : first + 64]))
        file.flush()
        unless_written.pop_all()
        return file
    return None
