"""Serve one request of the agent: reserve budget, ask upstream, log, and retry or answer."""

import asyncio

from aiohttp import web

from nxrev_core.records.attempt import CallEnd, Cause, Reply
from nxrev_core.records.control import HEARTBEAT_SECONDS
from nxrev_proxy.chat import scripted
from nxrev_proxy.chat.downstream import Downstream
from nxrev_proxy.chat.request import MAX_REQUEST_BYTES, ChatRequest, NotAllowedError, admit
from nxrev_proxy.chat.upstream_body import upstream_body
from nxrev_proxy.ledger import Flight, Ledger
from nxrev_service.upstream.client import UpstreamClient, read_up_to
from nxrev_service.upstream.endings import BILLED_EMPTY, MAX_TOKENS_REFUSED, Asked, CallEnding
from nxrev_service.upstream.exchange import Exchange
from nxrev_service.upstream.lenient import encode
from nxrev_service.upstream.retry import wait_after


class Relay:
    _request: ChatRequest
    _exchange: Exchange

    def __init__(self, client: UpstreamClient, ledger: Ledger, agent: Downstream) -> None:
        self._client, self._ledger, self._agent = client, ledger, agent
        self._registration = ledger.registration
        self._empty_replies = 0

    async def serve(self, incoming: web.Request) -> web.StreamResponse:
        ledger, agent = self._ledger, self._agent
        if not await self._admit(incoming):
            return await agent.refuse()
        agent.streamed = self._request.stream
        max_tokens = ledger.context_use.max_tokens(self._request)
        while flight := await ledger.reserve(self._request):
            ending, reply = await self._call(flight, max_tokens)
            end, error = ending.row.end, self._exchange.reader.error
            if reply is None:
                break
            if end is CallEnd.COMPLETED:
                # If the server kept an unreadable tool call to itself, the model is asked again.
                withheld = reply.cause is Cause.MALFORMED_TOOL_CALL and not reply.tool_calls
                if not (withheld and ledger.serving):
                    return await self._hand_over(reply)
            elif end is CallEnd.CONTEXT_OVERFLOW and not agent.started:
                return await agent.fail(400, "the maximum context length is exceeded")
            elif ending.row is MAX_TOKENS_REFUSED and max_tokens:
                max_tokens = ledger.context_use.lowered(self._request, max_tokens, error.message)
            else:
                self._empty_replies += ending.row is BILLED_EMPTY
                ledger.wait(wait_after(ledger.meter.failed_in_a_row, error.wait))
            if agent.started and ledger.serving:
                # The agent must ask again. It gets none of upstream's words, or it might give up.
                ledger.agent_saw_failure = True
                return await agent.fail(502, f"upstream call failed: {end}")
        return await agent.refuse()

    async def _admit(self, incoming: web.Request) -> bool:
        ledger, data = self._ledger, await read_up_to(incoming.content, MAX_REQUEST_BYTES)
        if len(data) > MAX_REQUEST_BYTES:
            # The model can cause this through its tools, and no context is that large.
            end, why = CallEnd.CONTEXT_OVERFLOW, f"the request is over {MAX_REQUEST_BYTES} bytes"
        else:
            try:
                self._request = ledger.history.repair(
                    admit(data, self._registration.required_tools)
                )
                return True
            except NotAllowedError as error:
                end, why = CallEnd.NOT_SENT, str(error)
        if ledger.serving:
            ledger.settle(Flight(ledger.now()), ChatRequest([], []), end, message=why)
        return False

    async def _call(
        self, flight: Flight, max_tokens: int | None
    ) -> tuple[CallEnding, Reply | None]:
        """The reply is as it was logged, or None if the agent must get nothing."""
        ledger, limits = self._ledger, self._registration.limits
        patience = min(limits.stall_timeout, limits.timeout)
        # An agent gives up after a few broken streams, so after one it gets only a whole reply.
        listener = None if ledger.agent_saw_failure else self._agent.pass_on
        flight.exchange = self._exchange = Exchange(self._client, patience, listener)
        try:
            ending = await self._ask(max_tokens)
            if ending.row.end is CallEnd.COMPLETED and ledger.past_deadline:
                # The reply is late. The runner gets time to end the attempt before the agent acts.
                ledger.changed.set()
                await asyncio.sleep(4 * HEARTBEAT_SECONDS)
        except asyncio.CancelledError:
            self._settle_abandoned(flight)
            raise
        if ending.row.end is CallEnd.COMPLETED and (ledger.closed or self._agent.gone):
            self._settle_abandoned(flight)
            return ending, None
        return ending, self._settle(flight, ending.row.end, ending.message, ending.row.cause)

    async def _ask(self, max_tokens: int | None) -> CallEnding:
        request, use, openrouter = self._request, self._ledger.context_use, self._client.openrouter
        if (script := self._registration.script) is not None:
            return await self._exchange.play(encode(scripted.play(script, request.messages)))
        asked = Asked(
            max_tokens=max_tokens,
            context=use.context,
            prompt=use.estimate(request),
            # OpenRouter is told not to cut prompts, and its providers count in many ways.
            least_prompt=0 if openrouter else use.least_prompt(request),
            believed_count=use.believed_count,
            first=not (request.turn or self._ledger.meter.counted),
            empty_replies=self._empty_replies if request.turn else 0,
        )
        session_id = self._ledger.attempt_id if openrouter else None
        body = upstream_body(request, self._registration.model, max_tokens, session_id)
        return await self._exchange.run(body, asked)

    async def _hand_over(self, reply: Reply) -> web.StreamResponse:
        ledger, request, reader = self._ledger, self._request, self._exchange.reader
        after_piece, ledger.agent_saw_failure = ledger.agent_saw_failure, False
        ledger.history.note(request.turn, reply, reader.reasoning_field, after_piece=after_piece)
        if reader.tokens and reader.tokens.input:
            ledger.context_use.measured(request, reader.tokens, reply)
        return await self._agent.finish(reply, reader.tokens)

    def _settle_abandoned(self, flight: Flight) -> None:
        if self._ledger.closed:
            self._settle(flight, CallEnd.CANCELLED, "the attempt ended")
        else:
            self._settle(flight, CallEnd.HUNG_UP, "the agent hung up")

    def _settle(
        self, flight: Flight, end: CallEnd, message: str, cause: Cause | None = None
    ) -> Reply | None:
        exchange, reader = self._exchange, self._exchange.reader
        reply, first = reader.reply(self._request.tool_names, cause), exchange.first_output_at
        logged = self._ledger.settle(
            flight,
            self._request,
            end,
            message=None if end is CallEnd.COMPLETED else message,
            http_status=exchange.status,
            provider=reader.provider,
            served_model=reader.model,
            generation_id=reader.generation_id,
            tokens=reader.tokens,
            cost_usd=reader.cost,
            first_output_seconds=first and round(first - exchange.started_at, 6),
            reply=reply,
        )
        return reply if logged else None
