"""Serve one request of the agent: reserve budget, ask upstream, log, and retry or answer."""

import asyncio
import random
from contextlib import closing

from aiohttp import web

from nxrev_core.records.attempt import CallEnd, Reply
from nxrev_proxy.downstream import Downstream
from nxrev_proxy.exchange import Exchange
from nxrev_proxy.failures import Failure
from nxrev_proxy.ledger import Flight, Ledger
from nxrev_proxy.link import Link, read_up_to
from nxrev_proxy.parking import Parked
from nxrev_proxy.request import MAX_REQUEST_BYTES, ChatRequest, RefusedError, admit, upstream_body
from nxrev_proxy.room import blames_max_tokens, size_less_reasoning, with_replayed_reasoning

FIRST_WAIT, LONGEST_WAIT = 0.25, 4.0
_LEAST_TRIES = 4
_OPENCODE_RETRIES = 5
_HUNG_UP = Failure(CallEnd.HUNG_UP, "the agent hung up")
_CANCELLED = Failure(CallEnd.CANCELLED, "the attempt ended")


class Relay:
    _body: Parked

    def __init__(self, link: Link, ledger: Ledger, agent: Downstream) -> None:
        self._link, self._ledger, self._agent = link, ledger, agent
        self._settings = ledger.settings

    async def serve(self, incoming: web.Request) -> web.StreamResponse:
        request = await self._admit(incoming)
        if request is None:
            return await self._agent.refuse()
        self._agent.streamed = request.stream
        size = size_less_reasoning(request)
        max_tokens = self._ledger.room.max_tokens(size)
        self._park(request, max_tokens)
        del request  # or it would stay in memory after all
        try:
            return await self._try(size, max_tokens)
        finally:
            self._body.close()

    def _park(self, request: ChatRequest, max_tokens: int | None) -> None:
        model, openrouter = self._settings.model, self._link.openrouter
        body = upstream_body(request, model, max_tokens, openrouter=openrouter)
        self._body = Parked(request, body)

    async def _try(self, size: int, max_tokens: int | None) -> web.StreamResponse:
        ledger = self._ledger
        # Enough, with OpenCode's own retries, to reach `max_failed_calls`.
        tries = max(_LEAST_TRIES, self._settings.limits.max_failed_calls // _OPENCODE_RETRIES)
        while flight := await ledger.reserve(self._body):
            exchange = Exchange(self._link, ledger, self._agent)
            failure = await self._call(exchange, flight)
            refitted, early = False, not exchange.reader.outputs
            if failure and max_tokens and early and blames_max_tokens(failure):
                note = f"max_tokens {max_tokens} was refused, to be lowered: {failure.message}"
                max_tokens, refitted = ledger.room.refit(failure, size, max_tokens), True
                failure = Failure(CallEnd.UPSTREAM_ERROR, note)
            if (reply := self._settle(exchange, flight, failure)) is None:
                break
            if failure is None:
                ledger.history.note_plain(self._body, reply, exchange.reader.reasoning_field)
                tokens = exchange.reader.tokens
                if tokens and tokens.input:
                    ledger.room.measured(size, with_replayed_reasoning(tokens, reply))
                return await self._agent.finish(reply, tokens)
            if failure.end is CallEnd.CONTEXT_OVERFLOW and not self._agent.started:
                return await self._agent.fail(400, "the maximum context length is exceeded")
            if refitted:
                with closing(self._body) as refused:
                    self._park(refused.whole(), max_tokens)
            if refitted or not ledger.serving:
                continue
            wait, tries = self._wait(exchange.retry_after), tries - 1
            if self._agent.started or not tries:
                return await self._give_back(failure, wait)
            await asyncio.sleep(wait)
        return await self._agent.refuse()

    async def _admit(self, incoming: web.Request) -> ChatRequest | None:
        data = await read_up_to(incoming.content, MAX_REQUEST_BYTES)
        if len(data) > MAX_REQUEST_BYTES:
            # The model can cause this through its tools, and no context is that large.
            end, why = CallEnd.CONTEXT_OVERFLOW, f"the request is over {MAX_REQUEST_BYTES} bytes"
        else:
            try:
                return self._ledger.history.repair(admit(data, self._settings.required_tools))
            except RefusedError as error:
                end, why = CallEnd.NOT_SENT, str(error)
        if self._ledger.serving:
            self._ledger.settle(Flight(self._ledger.now()), ChatRequest([], []), end, message=why)
        return None

    async def _call(self, exchange: Exchange, flight: Flight) -> Failure | None:
        try:
            failure = await exchange.run(self._body)
        except asyncio.CancelledError:
            self._settle(exchange, flight, _CANCELLED if self._ledger.closed else _HUNG_UP)
            raise
        if failure is None and self._ledger.closed:
            return _CANCELLED
        return failure or (_HUNG_UP if self._agent.gone else None)

    def _settle(self, exchange: Exchange, flight: Flight, failure: Failure | None) -> Reply | None:
        """The reply as it was logged. None if it could not be."""
        reader, first, request = exchange.reader, exchange.first_output_at, self._body
        reply = reader.reply(request.tool_names)
        logged = self._ledger.settle(
            flight,
            request,
            failure.end if failure else CallEnd.COMPLETED,
            message=self._link.safe_line(failure.message) if failure else None,
            http_status=exchange.status,
            provider=reader.provider,
            generation_id=reader.generation_id,
            tokens=reader.tokens,
            cost_usd=reader.cost,
            first_output_seconds=None if first is None else round(first - flight.at, 6),
            reply=reply,
        )
        return reply if logged else None

    def _wait(self, retry_after: float | None) -> float:
        if retry_after is not None:
            return max(retry_after, 0.001)
        doublings = min(max(self._ledger.meter.failed_in_a_row - 1, 0), 10)
        # The jitter keeps the attempts of a sweep from coming back all at once.
        return min(FIRST_WAIT * 2.0**doublings, LONGEST_WAIT) * random.uniform(0.8, 1.2)

    async def _give_back(self, failure: Failure, wait: float) -> web.StreamResponse:
        """Have OpenCode retry. It gets none of upstream's words, which could make it give up."""
        status = 429 if failure.end is CallEnd.RATE_LIMITED else failure.status
        if self._agent.started or not (status in (408, 429) or 500 <= status < 600):
            status = 502
        return await self._agent.fail(status, f"upstream call failed: {failure.end}", wait)
