"""One upstream request, from its first byte to its end."""

import asyncio
import time
from codecs import BOM_UTF8
from collections.abc import Iterable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from io import BytesIO

import aiohttp

from nxrev_core.records.attempt import CallEnd, Json
from nxrev_proxy import failures, scripted
from nxrev_proxy.batches import BREAKS, Batches
from nxrev_proxy.downstream import Downstream
from nxrev_proxy.failures import Failure
from nxrev_proxy.ledger import Ledger
from nxrev_proxy.lenient import amount, encode, parse
from nxrev_proxy.link import Link, read_up_to
from nxrev_proxy.parking import Parked
from nxrev_proxy.reply import ReplyReader
from nxrev_proxy.sse import MAX_EVENT_BYTES, EventParser, EventTooLargeError

USAGE_WAIT_SECONDS = 10  # after the finish reason
GATHER_SECONDS = 0.1  # the agent acts on no chunk before the end
_MAX_ERROR_BYTES = 1 << 16
_STEP_BYTES = 1 << 13  # held in several forms while a slow reader is waited for
_BLANK = b" \t\r\n" + BOM_UTF8
_SSE_STARTS = b":deir"  # a comment, data, event, id or retry


class Exchange:
    def __init__(self, link: Link, ledger: Ledger, agent: Downstream) -> None:
        self.reader = ReplyReader()
        self.status: int | None = None
        self.retry_after: float | None = None
        self.first_output_at: float | None = None
        self._link, self._ledger, self._agent = link, ledger, agent
        self._patience = ledger.settings.limits.stall_timeout
        self._deadline = asyncio.timeout(self._patience)

    async def run(self, body: Parked) -> Failure | None:
        """Return why the call does not count, or None if it does."""
        script = self._ledger.settings.script
        try:
            async with self._deadline:
                if script is None:
                    await self._ask(body)
                else:
                    await self._take([encode(scripted.play(script, body.messages_from(0)))])
        except EventTooLargeError as error:
            self.reader.fail(Failure(CallEnd.UPSTREAM_ERROR, f"upstream sent {error}"))
        except BREAKS as error:
            self.reader.break_off(self._explain(error))
        return self.reader.failure()

    def _explain(self, error: Exception) -> Failure:
        if self._deadline.expired():
            return Failure(CallEnd.STALLED, f"no output for {self._patience:g} s", 504)
        reason = str(error) or type(error).__name__
        if self.status is None:
            return Failure(CallEnd.UNREACHABLE, f"cannot reach {self._link.url}: {reason}")
        return Failure(CallEnd.CUT, f"the connection broke: {reason}")

    async def _ask(self, body: Parked) -> None:
        async with self._link.send("/chat/completions", body) as response:
            self.status = response.status
            self.retry_after = _seconds(response.headers.get("Retry-After", ""))
            if generation := response.headers.get("X-Generation-Id"):
                self.reader.generation_id = self._link.safe_line(generation)
            if response.status == 200:
                await self._follow(response)
                return
            said = b""
            with suppress(aiohttp.ClientError):
                said = await read_up_to(response.content, _MAX_ERROR_BYTES)
            failure = failures.of_response(response.status, self._link.scrub(said))
            if response.status == 401:
                advice = f"set a valid key as {self._link.key_variable}"
                failure = failure._replace(message=f"{failure.message[:400]}; {advice}")
            self.reader.fail(failure)

    async def _follow(self, response: aiohttp.ClientResponse) -> None:
        # The first bytes tell a stream from plain JSON. Content types are too often wrong.
        data, stream, batches = b"", response.content, Batches(response)
        while not data.lstrip(_BLANK) and not stream.at_eof():
            data = data[-3:] + await batches.next()
            self._ledger.heard_at = time.monotonic()
        if data.lstrip(_BLANK)[:1] not in _SSE_STARTS:
            await self._take_whole(data + await read_up_to(stream, MAX_EVENT_BYTES))
            return
        await self._follow_events(data, batches)

    async def _follow_events(self, data: bytes, batches: Batches) -> None:
        parser, gather_seconds = EventParser(), min(GATHER_SECONDS, self._patience / 20)
        try:
            while data:
                self._ledger.heard_at, batch = time.monotonic(), BytesIO(data)
                with batches.paused():
                    while step := batch.read(_STEP_BYTES):
                        await self._take(parser.feed(step))
                if self.reader.done:
                    return
                data = await batches.next(0 if self.first_output_at is None else gather_seconds)
        except asyncio.CancelledError:
            if not self._deadline.expired():  # the call will not count, but its cost is kept
                with suppress(EventTooLargeError):
                    for event in parser.feed(batch.read() + batches.arrived()):
                        self.reader.take(self._link.scrub(event))
            raise
        # A last event may lack its blank line. Half of one is a cut.
        await self._take(event for event in parser.feed(b"\n\n") if parse(event))

    async def _take_whole(self, body: bytes) -> None:
        if len(body) > MAX_EVENT_BYTES:
            raise EventTooLargeError(f"a reply of more than {MAX_EVENT_BYTES} bytes")
        delta = self.reader.take(self._link.scrub(body))
        self.reader.finish_reason = self.reader.finish_reason or "unknown"  # it is whole regardless
        await self._pass_on([delta] if delta else [], self.reader.outputs > 0)

    async def _take(self, events: Iterable[bytes]) -> None:
        reader, scrub = self.reader, self._link.scrub
        before = reader.outputs, reader.finish_reason
        deltas = [delta for event in events if (delta := reader.take(scrub(event)))]
        await self._pass_on(deltas, (reader.outputs, reader.finish_reason) != before)

    async def _pass_on(self, deltas: list[Json], progressed: bool) -> None:
        if not progressed:
            return
        if self.first_output_at is None and self.reader.outputs:
            self.first_output_at = self._ledger.now()
        self._allow(self._patience)
        if not (self.reader.done and self.reader.failure()):  # or it may still be retried unseen
            await self._agent.pass_on(deltas)
        if self.reader.finish_reason:  # only now, or a slow agent would use up this wait
            self._allow(min(self._patience, USAGE_WAIT_SECONDS))

    def _allow(self, seconds: float) -> None:
        due = asyncio.get_running_loop().time() + seconds
        # A little ahead, so that most batches need no new timer.
        slack = seconds * 0.002
        if not (self._deadline.expired() or due <= (self._deadline.when() or 0) <= due + slack):
            self._deadline.reschedule(due + slack)


def _seconds(retry_after: str) -> float | None:
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return amount(retry_after)
