"""One attempt's budget, clock and log."""

import asyncio
import logging
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from nxrev_core.records.attempt import Call, CallEnd
from nxrev_core.records.control import ProxyRegistration, ProxyStatus, Verdicts
from nxrev_core.rules.meter import CAP_MESSAGE, Meter, charge
from nxrev_core.storage import store
from nxrev_proxy.chat.history import History
from nxrev_proxy.chat.request import ChatRequest
from nxrev_proxy.chat.request_log import RequestLog
from nxrev_proxy.cost_cap import NO_COST_MESSAGE, CapBalance, guess_tokens
from nxrev_proxy.max_tokens import ContextUse
from nxrev_service.upstream.exchange import Exchange

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Flight:
    """A call under way. It holds one unit of the budget."""

    at: float
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    exchange: Exchange | None = None


class Ledger:
    def __init__(
        self, attempt_id: str, registration: ProxyRegistration, log: Path, shared: CapBalance
    ) -> None:
        self.attempt_id = attempt_id
        self.registration = registration
        self.changed = asyncio.Event()
        self.meter = Meter(registration.limits, registration.model.prices)
        self.context_use = ContextUse(registration.model, registration.limits)
        self.history = History()
        self.closed = False
        self.agent_saw_failure = False  # a stream broke, and no reply has been whole since
        self.requests: set[asyncio.Task[Any]] = set()  # cut when the attempt closes
        self._path = log
        self._caps = (shared, CapBalance(registration.cost_slice))
        self._request_log = RequestLog()
        self._settled_at = self._retry_at = 0.0  # by `time.monotonic()`
        self._rejected, self._finished = 0, False
        self._error: str | None = None
        self._flights: set[Flight] = set()
        self._moved = asyncio.Event()
        self._epoch: float | None = None
        self._last_tools: tuple[str, ...] = ()

    @property
    def serving(self) -> bool:
        over = self.closed or self._finished or self._error
        return not over and self.meter.halt(self._rejected) is None

    @property
    def _budget(self) -> int:
        return self.registration.limits.call_budget(self._rejected)

    @property
    def past_deadline(self) -> bool:
        return self.status().agent_seconds >= self.registration.limits.timeout

    @property
    def _cap_cannot_work(self) -> bool:
        caps = [self.registration.limits.max_cost, *(cap.left for cap in self._caps)]
        unpriced = self.meter.reported_cost is None and self.meter.prices is None
        return unpriced and self.meter.counted > 0 and any(cap is not None for cap in caps)

    def wait(self, seconds: float) -> None:
        """Start no call for this long."""
        _log.info("%s: the next call waits %.1f s", self.attempt_id, seconds)
        self._retry_at = time.monotonic() + seconds

    def now(self) -> float:
        """The clock of `Call.at`. It starts when it is first read."""
        moment = time.monotonic()
        self._epoch = self._epoch or moment
        return round(moment - self._epoch, 6)

    async def reserve(self, request: ChatRequest) -> Flight | None:
        """Wait until the budget has room for one more call. None if it never will."""
        while self.serving:
            if self.meter.counted + len(self._flights) >= self._budget:
                await self._moved.wait()
            elif any(cap.empty for cap in self._caps):
                # Only here, so that the cap cuts no attempt that would have ended by itself.
                self.settle(Flight(self.now()), request, CallEnd.CAPPED, message=CAP_MESSAGE)
            elif self._cap_cannot_work:
                self.settle(
                    Flight(self.now()), request, CallEnd.MISCONFIGURED, message=NO_COST_MESSAGE
                )
            elif (wait := self._retry_at - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            else:
                self._flights.add(flight := Flight(self.now()))
                self.changed.set()
                return flight
        return None

    def settle(self, flight: Flight, request: ChatRequest, end: CallEnd, **facts: Any) -> bool:
        """Log and meter a call. If this returns False the agent must get nothing from it."""
        self._flights.discard(flight)
        self._settled_at = time.monotonic()
        call = Call(
            end=end,
            counted=end is CallEnd.COMPLETED,
            started_at=flight.started_at,
            at=flight.at,
            seconds=round(self.now() - flight.at, 6),
            **self._request_log.advance(request),
            **facts,
        )
        if call.cost_usd is None and not (call.tokens and call.tokens.total):
            call = call.model_copy(
                update={"guessed_tokens": guess_tokens(request, call.reply, end)}
            )
        for cap in self._caps:  # also if it cannot be logged
            cap.pay(charge(call, self.meter.prices))
        if self._error is None:
            self._write(call)
        # Not the message, in which a server may quote an answer.
        _log.info(
            "%s: call %s, HTTP %s, %.1f s", self.attempt_id, end, call.http_status, call.seconds
        )
        self._announce()
        return self._error is None

    def hear(self, verdicts: Verdicts) -> None:
        """Repeated and late messages change nothing."""
        self._rejected = max(self._rejected, verdicts.rejected)
        self._finished |= verdicts.finished
        self._announce()

    def break_down(self, reason: str) -> None:
        self._error = self._error or reason
        self._announce()

    def status(self) -> ProxyStatus:
        at = None if self._epoch is None else self.now()
        oldest = min((flight.at for flight in self._flights), default=at or 0)
        halt = self.meter.halt(self._rejected)
        moment, under_way = time.monotonic(), [f.exchange for f in self._flights if f.exchange]
        heard_at = max([self._settled_at, *(each.heard_at for each in under_way)])
        return ProxyStatus(
            counted=self.meter.counted,
            failed=self.meter.failed,
            rate_limited=self.meter.rate_limited,
            budget=self._budget,
            tokens=self.meter.tokens,
            cost_usd=self.meter.reported_cost,
            charged_usd=self.meter.charged,
            at=at,
            stopped_seconds=self.meter.stopped_seconds(oldest),
            in_flight=len(self._flights),
            retrying=self.meter.failed_in_a_row > 0,
            idle_seconds=moment - heard_at if heard_at else 0,
            silent_seconds=min((moment - each.output_at for each in under_way), default=0),
            tools=self._last_tools,
            halt=halt.cause if halt else None,
            error=self._error,
        )

    async def close(self) -> None:
        self.closed = True
        self._announce()
        for task in self.requests:
            task.cancel()
        if self.requests:
            await asyncio.wait(self.requests)

    def _write(self, call: Call) -> None:
        try:
            store.append(self._path, call)
        except OSError as error:
            self._error = f"the proxy cannot write {self._path.name}: {error.strerror}"
            return
        self.meter.add(call)
        if call.counted:
            self._last_tools = tuple(each.name for each in call.reply.tool_calls)

    def _announce(self) -> None:
        self.changed.set()
        self._moved.set()
        self._moved = asyncio.Event()
