"""One chat request to the upstream, from its first byte to its ending."""

import asyncio
import time
from codecs import BOM_UTF8
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

import aiohttp

from nxrev_core.records.attempt import CallEnd, Json
from nxrev_service.upstream import errors
from nxrev_service.upstream.client import BREAKS, UpstreamClient, read_up_to
from nxrev_service.upstream.endings import Asked, Break, CallEnding, ending_of
from nxrev_service.upstream.lenient import parse
from nxrev_service.upstream.reply import ReplyReader
from nxrev_service.upstream.sse import MAX_EVENT_BYTES, EventParser, EventTooLargeError

USAGE_WAIT_SECONDS = 10  # after the finish reason
GATHER_SECONDS = 0.1  # passing a chunk on costs more than reading it, so they go in batches
_BATCH_BYTES = 1 << 13
_MAX_ERROR_BYTES = 1 << 16
_BLANK = b" \t\r\n" + BOM_UTF8
_SSE_STARTS = b":deir"  # a comment, data, event, id or retry

Listener = Callable[[list[Json]], Awaitable[None]]


class Exchange:
    """`listener` gets the text and reasoning as they arrive. Moments are `time.monotonic()`."""

    def __init__(
        self, client: UpstreamClient, stall_timeout: float, listener: Listener | None = None
    ) -> None:
        self.reader = ReplyReader()
        self.status: int | None = None
        self.started_at = self.heard_at = self.output_at = time.monotonic()
        self.first_output_at: float | None = None
        self._client, self._stall_timeout, self._listener = client, stall_timeout, listener
        self._deadline: asyncio.Timeout | None = None  # a script has none
        self._unread = bytearray()

    async def run(self, body: Json, asked: Asked) -> CallEnding:
        try:
            async with asyncio.timeout(self._stall_timeout) as self._deadline:
                await self._ask(body)
        except EventTooLargeError as error:
            self.reader.fail(f"upstream sent {error}")
        except BREAKS as error:
            self.reader.break_off(self._explain(error))
        return self._ending(asked)

    async def play(self, completion: bytes) -> CallEnding:
        """Take a scripted completion as if the upstream had sent it."""
        await self._take([completion])
        return self._ending(Asked())

    def _ending(self, asked: Asked) -> CallEnding:
        self.output_at = time.monotonic()
        row, message = ending_of(self.reader.facts(asked, self._client.key_variable))
        return CallEnding(row, self._client.safe_line(message))

    def _explain(self, error: Exception) -> Break:
        if self._deadline and self._deadline.expired():
            return Break(CallEnd.STALLED, f"no output for {self._stall_timeout:g} s")
        reason = str(error) or type(error).__name__
        if self.status is None:
            return Break(CallEnd.UNREACHABLE, f"cannot reach {self._client.url}: {reason}")
        return Break(CallEnd.CUT, f"the connection broke: {reason}")

    async def _ask(self, body: Json) -> None:
        async with self._client.send("/chat/completions", body) as response:
            self.status = response.status
            if generation := response.headers.get("X-Generation-Id"):
                self.reader.generation_id = self._client.safe_line(generation)
            if response.status == 200:
                await self._follow(response)
                return
            said = b""
            with suppress(*BREAKS):
                said = self._client.scrub(await read_up_to(response.content, _MAX_ERROR_BYTES))
            self.reader.error = errors.from_response(response.status, said, response.headers)

    async def _follow(self, response: aiohttp.ClientResponse) -> None:
        # The first bytes tell a stream from plain JSON. Content types are too often wrong.
        stream = response.content
        while not self._unread.lstrip(_BLANK) and not stream.at_eof():
            del self._unread[:-3]
            await self._read(stream)
        if self._unread.lstrip(_BLANK)[:1] in _SSE_STARTS:
            await self._follow_events(response)
            return
        whole = bytes(self._unread) + await read_up_to(stream, MAX_EVENT_BYTES)
        if len(whole) > MAX_EVENT_BYTES:
            raise EventTooLargeError(f"a reply of more than {MAX_EVENT_BYTES} bytes")
        self.reader.in_one_piece = True
        await self._take([whole])

    async def _follow_events(self, response: aiohttp.ClientResponse) -> None:
        parser, stream = EventParser(), response.content
        try:
            while self._unread:
                with _paused(response):
                    while batch := bytes(self._unread[:_BATCH_BYTES]):
                        del self._unread[:_BATCH_BYTES]
                        await self._take(parser.feed(batch))
                if self.reader.done:
                    return
                await self._read(stream)
                if self.first_output_at:
                    await self._gather(stream)
        except asyncio.CancelledError:  # the call may not count, but its cost is kept
            with suppress(EventTooLargeError):
                for event in parser.feed(bytes(self._unread)):
                    self.reader.take(self._client.scrub(event))
            raise
        # A last event may lack its blank line. Half of one is a cut.
        await self._take(event for event in parser.feed(b"\n\n") if parse(event))

    async def _read(self, stream: aiohttp.StreamReader) -> None:
        self._unread += await stream.readany()
        self.heard_at = time.monotonic()

    async def _gather(self, stream: aiohttp.StreamReader) -> None:
        """By reading, not by sleeping: after a break, aiohttp withholds what came before it."""
        with suppress(*BREAKS):  # the next read meets the same break
            with suppress(TimeoutError):
                async with asyncio.timeout(min(GATHER_SECONDS, self._stall_timeout / 20)):
                    while len(self._unread) < _BATCH_BYTES and not stream.at_eof():
                        await self._read(stream)
            self._unread += stream.read_nowait()

    async def _take(self, events: Iterable[bytes]) -> None:
        reader = self.reader
        before = reader.outputs, reader.finish_reason
        deltas = [delta for event in events if (delta := reader.take(self._client.scrub(event)))]
        if (reader.outputs, reader.finish_reason) == before:
            return
        self.output_at = time.monotonic()
        if reader.outputs:
            self.first_output_at = self.first_output_at or self.output_at
        self._allow(self._stall_timeout)
        # If its first output comes with an error, a call can still be retried unseen.
        if self._listener and (before[0] or not reader.error.status):
            await self._listener(deltas)
        if reader.finish_reason:  # only now, or a slow listener would use up this wait
            self._allow(min(self._stall_timeout, USAGE_WAIT_SECONDS))

    def _allow(self, seconds: float) -> None:
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(asyncio.get_running_loop().time() + seconds)


@contextmanager
def _paused(response: aiohttp.ClientResponse) -> Iterator[None]:
    """Take nothing off the wire, so that a slow listener does not fill our memory."""
    transport = response.connection.transport if response.connection else None
    with suppress(AttributeError):  # the answer is all in, or its TLS connection has closed
        transport.pause_reading()  # type: ignore[union-attr]
    try:
        yield
    finally:
        with suppress(AttributeError):
            transport.resume_reading()  # type: ignore[union-attr]
