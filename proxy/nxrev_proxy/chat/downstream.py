"""What the agent gets.

Every event is written afresh. An agent may fail on small departures from its schema, such as a null
cost or a tool call without a type, and such a failure after a counted call would read as ours.
"""

import socket
from collections.abc import Iterable
from contextlib import suppress

from aiohttp import web

from nxrev_core.records.attempt import Cause, Json, Reply, Tokens
from nxrev_service.upstream.lenient import encode
from nxrev_service.upstream.reply import CUT_SHORT

# An agent may retry when an error's body holds certain words or digits, so this one is fixed.
FINAL_STATUS, FINAL_MESSAGE = 402, "call budget spent"

# Buffers stay small: whatever is sent to a stalled agent is also held for the log.
_BUFFER_BYTES = 1 << 12


class Downstream:
    """The answer to one request. Its status line is held until there is output to show."""

    def __init__(self, request: web.Request, model: str) -> None:
        self.streamed = False
        self._request, self._model = request, model
        self._stream: web.StreamResponse | None = None

    @property
    def started(self) -> bool:
        return self._stream is not None

    @property
    def gone(self) -> bool:
        transport = self._request.transport
        return transport is None or transport.is_closing()

    async def pass_on(self, deltas: Iterable[Json]) -> None:
        if self.streamed and (events := b"".join(map(_delta_event, deltas))):
            await self._write(events)

    async def finish(self, reply: Reply, tokens: Tokens | None) -> web.StreamResponse:
        calls = _tool_calls(reply)
        ending = {"index": 0, "finish_reason": _finish_reason(reply, calls)}
        about = {"model": self._model} | ({"usage": _usage(tokens)} if tokens else {})
        whole = {
            "reasoning": reply.reasoning,
            "reasoning_details": reply.reasoning_details,
            "content": reply.content,
        }
        # A stream that has started has had all but the tool calls.
        rest = ({} if self.started else whole) | {"tool_calls": calls}
        rest = {name: value for name, value in rest.items() if value}
        if self.streamed:
            last = _event({"choices": [{**ending, "delta": {}}], **about})
            return await self._write(_delta_event(rest) + last + b"data: [DONE]\n\n")
        choice = {**ending, "message": {"role": "assistant", "content": "", **rest}}
        return web.json_response({"object": "chat.completion", "choices": [choice], **about})

    async def fail(self, status: int, message: str) -> web.StreamResponse:
        error = {"error": {"code": status, "message": message}}
        if self.started:
            return await self._write(_event(error))
        return web.Response(body=encode(error), status=status, content_type="application/json")

    async def refuse(self) -> web.StreamResponse:
        return await self.fail(FINAL_STATUS, FINAL_MESSAGE)

    def _shrink_buffers(self) -> None:
        if transport := self._request.transport:
            transport.set_write_buffer_limits(_BUFFER_BYTES)
            with suppress(OSError):
                connection = transport.get_extra_info("socket")
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)

    async def _write(self, events: bytes) -> web.StreamResponse:
        try:
            if self._stream is None:
                self._stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
                self._shrink_buffers()
                await self._stream.prepare(self._request)
                events = _delta_event({"role": "assistant"}) + events
            await self._stream.write(events)
            await self._request.writer.drain()  # by itself it would wait only every 64 KiB
        except ConnectionError:
            pass  # the handler is about to be cancelled, and `gone` says so
        assert self._stream is not None
        return self._stream


def _event(value: Json) -> bytes:
    return b"data: %s\n\n" % encode(value)


def _delta_event(delta: Json) -> bytes:
    return _event({"choices": [{"index": 0, "delta": delta}]})


def _tool_calls(reply: Reply) -> list[Json]:
    """A broken call goes through, so that the model hears of it, unless the reply was cut short."""
    cut_short = reply.cause in CUT_SHORT
    calls = [call for call in reply.tool_calls if not (cut_short and call.malformed)]
    return [
        {
            "index": index,
            "id": call.id,
            "type": "function",
            "function": {"name": call.name or "unnamed", "arguments": call.arguments or "{}"},
        }
        for index, call in enumerate(calls)
    ]


def _finish_reason(reply: Reply, calls: list[Json]) -> str:
    """The log keeps upstream's word. Any but these may make an agent loop or crash."""
    if calls:
        return "tool_calls"
    return "length" if reply.cause is Cause.OUTPUT_LENGTH else "stop"


def _usage(tokens: Tokens) -> Json:
    return {
        "prompt_tokens": tokens.input,
        "completion_tokens": tokens.output,
        "total_tokens": tokens.total,
        "prompt_tokens_details": {"cached_tokens": tokens.cached},
        "completion_tokens_details": {"reasoning_tokens": tokens.reasoning},
    }
