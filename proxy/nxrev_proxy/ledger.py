"""One attempt's budget, clock and log."""

import asyncio
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from nxrev_core.records.attempt import Call, CallEnd
from nxrev_core.records.control import ProxyRegistration, ProxyStatus, Registration, Verdicts
from nxrev_core.rules.meter import CAP_MESSAGE, Meter, charge
from nxrev_core.storage import store
from nxrev_proxy.history import History
from nxrev_proxy.purse import Purse, guess_tokens
from nxrev_proxy.request import Request
from nxrev_proxy.room import Room
from nxrev_proxy.transcript import Transcript


@dataclass(eq=False)
class Flight:
    """A call under way. It holds one unit of the budget."""

    at: float
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))


class Ledger:
    def __init__(self, registration: ProxyRegistration, log: Path, shared: Purse) -> None:
        self.registration: Registration = registration
        self.settings = registration
        self.changed = asyncio.Event()
        self.meter = Meter(registration.limits, registration.model.prices)
        self.room = Room(registration.model, registration.limits)
        self.history = History()
        self.closed = False
        self.heard_at = 0.0  # `time.monotonic()` of the last byte from upstream
        self.requests: set[asyncio.Task[Any]] = set()  # cut when the attempt closes
        self._log = log
        self._purses = (shared, Purse(registration.cost_slice))
        self._transcript = Transcript()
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

    def now(self) -> float:
        """The clock of `Call.at`. It starts when it is first read."""
        moment = time.monotonic()
        self._epoch = self._epoch or moment
        return round(moment - self._epoch, 6)

    async def reserve(self, request: Request) -> Flight | None:
        """Wait until the budget has room for one more call. None if it never will."""
        while self.serving:
            if self.meter.counted + len(self._flights) >= self._budget:
                await self._moved.wait()
            elif any(purse.empty for purse in self._purses):
                # Only here, so that the cap cuts no attempt that would have ended by itself.
                self.settle(Flight(self.now()), request, CallEnd.CAPPED, message=CAP_MESSAGE)
            else:
                self._flights.add(flight := Flight(self.now()))
                self.heard_at = time.monotonic()
                self.changed.set()
                return flight
        return None

    def settle(self, flight: Flight, request: Request, end: CallEnd, **facts: Any) -> bool:
        """Log and meter a call. If this returns False the agent must get nothing from it."""
        self._flights.discard(flight)
        call = Call(
            end=end,
            counted=end is CallEnd.COMPLETED,
            started_at=flight.started_at,
            at=flight.at,
            seconds=round(self.now() - flight.at, 6),
            **self._transcript.advance(request),
            **facts,
        )
        if call.cost_usd is None and not (call.tokens and call.tokens.total):
            call = call.model_copy(
                update={"guessed_tokens": guess_tokens(request, call.reply, end)}
            )
        for purse in self._purses:  # also if it cannot be logged
            purse.pay(charge(call, self.meter.prices))
        if self._error is None:
            self._write(call)
            self.history.note(request, call.reply, counted=call.counted)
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
            idle_seconds=time.monotonic() - self.heard_at if self.heard_at else 0,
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
            store.append(self._log, call)
        except OSError as error:
            self._error = f"the proxy cannot write {self._log.name}: {error.strerror}"
            return
        self.meter.add(call)
        if call.counted:
            self._last_tools = tuple(each.name for each in call.reply.tool_calls)

    def _announce(self) -> None:
        self.changed.set()
        self._moved.set()
        self._moved = asyncio.Event()
