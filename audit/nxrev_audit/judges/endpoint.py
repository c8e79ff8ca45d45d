"""One chat completion for a judge, by the proxy's client and under its retry rules."""

import asyncio
import threading
from collections.abc import Callable

from nxrev_core.api_keys import upstream_at
from nxrev_core.records.attempt import CallEnd, Json
from nxrev_core.records.limits import Limits
from nxrev_service.upstream.client import UpstreamClient
from nxrev_service.upstream.endings import Asked
from nxrev_service.upstream.exchange import Exchange
from nxrev_service.upstream.retry import is_retried, wait_after

# Far fewer than an attempt has, since a judge's paid answers are cached and none is lost.
TRIES = 5
_SKIPPED_WAITS = 2  # the shortest, so that the tries span 15 s


class JudgeError(Exception):
    """This judge has no verdict on this run."""


class UnavailableError(JudgeError):
    """The endpoint kept failing."""


class RefusedError(JudgeError):
    """The key, the credit, the model or the disk is at fault, so no other run will fare better."""


class Endpoint:
    """`complete` may be called from several threads."""

    def __init__(self, base_url: str | None, key: str | None) -> None:
        self._client = UpstreamClient(upstream_at(base_url, key))
        self.url, self.openrouter = f"{self._client.url}/chat/completions", self._client.openrouter
        self._key = key
        self._closed = threading.Event()

    def close(self) -> None:
        self._closed.set()

    def without_key(self, text: str) -> str:
        return text.replace(self._key, "[KEY]") if self._key else text

    def complete(self, body: Json, charge: Callable[[float | None], None]) -> str:
        """The reply's text. `charge` hears of every request that may have been billed."""
        wait, problem = 0.0, ""
        for tries in range(1, TRIES + 1):
            if self._closed.wait(wait):
                raise JudgeError("interrupted")
            exchange = Exchange(self._client, Limits().stall_timeout)
            row, problem = asyncio.run(exchange.run(body, Asked()))
            if exchange.status == 200 or row.end is CallEnd.STALLED:
                charge(exchange.reader.cost)
            if row.end is CallEnd.COMPLETED:
                return exchange.reader.reply(frozenset()).content
            problem = f"HTTP {problem}" if exchange.reader.error.status else problem
            if row.end in (CallEnd.ACCOUNT, CallEnd.BARRED):
                raise RefusedError(problem)
            if not is_retried(row.end):
                raise JudgeError(problem)
            wait = wait_after(tries + _SKIPPED_WAITS, exchange.reader.error.wait)
        raise UnavailableError(f"{problem} ({TRIES} tries)")
