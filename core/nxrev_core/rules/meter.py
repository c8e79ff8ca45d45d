"""Which calls count, and when no further one is allowed.

The proxy applies these rules as calls end, and the result applies them again to the log.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from nxrev_core.records.attempt import Attempt, Call, CallEnd, Cause, Prices, Result, Tokens
from nxrev_core.records.limits import Limits

# Raise it when the same answers from an upstream would get another outcome. An attempt records it.
# No older rules are kept: `nxrev verify` says where today's would decide an attempt otherwise.
RULES_VERSION = 2
CAP_MESSAGE = "the sweep's cost cap was reached"


class Counting(Enum):
    COUNTED = auto()
    FAILED = auto()
    NEITHER = auto()


class CallRule(NamedTuple):
    counting: Counting
    halts: Cause | None = None  # set where trying again cannot help


CALL_RULES: dict[CallEnd, CallRule] = {
    CallEnd.COMPLETED: CallRule(Counting.COUNTED),
    CallEnd.RATE_LIMITED: CallRule(Counting.FAILED),
    CallEnd.UPSTREAM_ERROR: CallRule(Counting.FAILED),
    CallEnd.UNREACHABLE: CallRule(Counting.FAILED),
    CallEnd.CUT: CallRule(Counting.FAILED),
    CallEnd.STALLED: CallRule(Counting.FAILED),
    CallEnd.EMPTY: CallRule(Counting.FAILED),
    CallEnd.HUNG_UP: CallRule(Counting.FAILED),
    CallEnd.BAD_REQUEST: CallRule(Counting.FAILED, Cause.PROVIDER),
    CallEnd.CONTEXT_OVERFLOW: CallRule(Counting.FAILED, Cause.CONTEXT_OVERFLOW),
    CallEnd.MODERATED: CallRule(Counting.FAILED, Cause.CONTENT_FILTER),
    CallEnd.ACCOUNT: CallRule(Counting.FAILED, Cause.ACCOUNT),
    CallEnd.BARRED: CallRule(Counting.FAILED, Cause.PROVIDER),
    CallEnd.MISCONFIGURED: CallRule(Counting.NEITHER, Cause.HARNESS),
    CallEnd.NOT_SENT: CallRule(Counting.NEITHER, Cause.HARNESS),
    CallEnd.CAPPED: CallRule(Counting.NEITHER, Cause.ACCOUNT),
    CallEnd.CANCELLED: CallRule(Counting.NEITHER),
}


def charge(call: Call, prices: Prices | None) -> float:
    """What a call takes from a sweep's cost cap, whether it counted or not."""
    if call.cost_usd is not None:
        return call.cost_usd
    return _priced(call.guessed_tokens or call.tokens or Tokens(), prices)


def spent(calls: Iterable[Call], attempt: Attempt) -> float:
    """What a stored attempt took from its sweep's cost cap."""
    return round(sum(charge(call, attempt.model.prices) for call in calls), 12)


def cut_by_cap(result: Result) -> bool:
    """Tells a sweep's cap, or a slice of it, from a bad key or spent credit."""
    return result.cause is Cause.ACCOUNT and result.message == CAP_MESSAGE


def _priced(used: Tokens, prices: Prices | None) -> float:
    if prices is None:
        return 0
    parts = ((used.cached, prices.cache_read), (used.cache_writes, prices.cache_write))
    for_cache = sum(n * (price - prices.input) for n, price in parts if price is not None)
    return max(0, used.input * prices.input + for_cache) + used.output * prices.output


class Halt(NamedTuple):
    cause: Cause
    message: str | None = None


@dataclass
class Meter:
    """Running totals over an attempt's calls. It keeps no message, so it stays small."""

    limits: Limits
    prices: Prices | None = None
    counted: int = 0
    failed: int = 0
    rate_limited: int = 0
    failed_in_a_row: int = 0
    last_failure: str | None = None
    tokens: Tokens = field(default_factory=Tokens)
    reported_cost: float | None = None
    cost_is_complete: bool = True
    spent: float = 0  # reported costs, and estimates where there is none
    spent_on_failures: float = 0
    charged: float = 0  # `spent`, and guesses for the calls that were cancelled
    final: Halt | None = None
    model_seconds: float = 0
    _waiting: bool = False  # the latest call failed
    _stopped_seconds: float = 0
    _accounted_until: float = 0

    @classmethod
    def over(cls, calls: Iterable[Call], limits: Limits, prices: Prices | None) -> "Meter":
        meter = cls(limits, prices)
        for call in calls:
            meter.add(call)
        return meter

    def add(self, call: Call) -> None:
        rule = CALL_RULES[call.end]
        self._add_time(call, rule.counting)
        self._add_usage(call, rule.counting)
        if rule.counting is Counting.COUNTED:
            self.counted += 1
            self.failed_in_a_row = 0
        elif rule.counting is Counting.FAILED:
            self.failed += 1
            self.rate_limited += call.end is CallEnd.RATE_LIMITED
            self.failed_in_a_row += 1
            self.last_failure = call.message or call.end
        if self.final is None and rule.halts:
            self.final = Halt(rule.halts, call.message)
        if self.final is None and self.failed_in_a_row >= self.limits.max_failed_calls:
            streak = f"{self.failed_in_a_row} calls failed in a row"
            self.final = Halt(Cause.PROVIDER, f"{streak}; the last: {self.last_failure}")

    def halt(self, rejected: int) -> Halt | None:
        """Why no further call is allowed, if so. A first rejection can lift `call_limit`."""
        if self.final:
            return self.final
        if self.counted >= self.limits.call_budget(rejected):
            return Halt(Cause.CALL_LIMIT)
        cap = self.limits.max_cost
        if cap is None or self.spent < cap:
            return None
        if self.spent_on_failures and self.spent - self.spent_on_failures < cap:
            return Halt(Cause.PROVIDER, "failed calls used up what was left of the cost cap")
        return Halt(Cause.COST_LIMIT)

    def stopped_seconds(self, until: float) -> float:
        """Time in failed calls and the waits after them.

        `until` is the start of the oldest call in flight, or the present if there is none.
        """
        wait = max(0, until - self._accounted_until) if self._waiting else 0
        return self._stopped_seconds + wait

    def _add_time(self, call: Call, counting: Counting) -> None:
        # Parallel calls overlap: each second is given out once.
        self._stopped_seconds = self.stopped_seconds(call.at)
        fresh = max(0, call.at + call.seconds - max(call.at, self._accounted_until))
        self._accounted_until = max(self._accounted_until, call.at + call.seconds)
        self._waiting = counting is Counting.FAILED
        if self._waiting:
            self._stopped_seconds += fresh
        else:
            self.model_seconds += fresh

    def _add_usage(self, call: Call, counting: Counting) -> None:
        used = call.tokens or Tokens()
        self.tokens = Tokens(**{name: total + getattr(used, name) for name, total in self.tokens})
        cost = call.cost_usd
        if cost is not None:
            self.reported_cost = (self.reported_cost or 0) + cost
        else:
            self.cost_is_complete &= counting is not Counting.COUNTED
            guessing = counting is not Counting.NEITHER
            cost = charge(call, self.prices) if guessing else _priced(used, self.prices)
        # Rounded, so that ten calls at 0.1 reach a cap of 1.
        self.spent = round(self.spent + cost, 12)
        self.charged = round(self.charged + charge(call, self.prices), 12)
        if counting is Counting.FAILED:
            self.spent_on_failures += cost
