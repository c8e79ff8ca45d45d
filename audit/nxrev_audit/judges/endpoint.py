"""One chat completion from an OpenAI-compatible endpoint, with bounded retries."""

import json
import math
import threading
import time
from collections.abc import Callable
from typing import Any

import httpx

from nxrev_core.api_keys import OPENROUTER_URL, key_variable
from nxrev_core.records.attempt import Json

TRIES = 5
FIRST_WAIT, LONGEST_WAIT = 1.0, 60.0
LONGEST_CALL = 600.0
LARGEST_REPLY = 8 << 20


class JudgeError(Exception):
    """This judge has no verdict on this run."""


class UnavailableError(JudgeError):
    """The endpoint kept failing."""


class RefusedError(JudgeError):
    """The key, the credit or the disk is at fault, so no other run will fare better."""


class Endpoint:
    def __init__(self, base_url: str | None, key: str | None) -> None:
        self.url = f"{base_url or OPENROUTER_URL}/chat/completions"
        self._key, self._key_variable = key, key_variable(base_url)
        self._closed = threading.Event()
        self._client = httpx.Client(
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {key}"} if key else {}),
            timeout=httpx.Timeout(LONGEST_CALL, connect=15),
        )

    def close(self) -> None:
        self._closed.set()
        self._client.close()

    def without_key(self, text: str) -> str:
        return text.replace(self._key, "[KEY]") if self._key else text

    def complete(self, body: Json, charge: Callable[[float | None], None]) -> str:
        """The reply's text. `charge` hears of every request that may have been billed."""
        problem, wait = "", 0.0
        for tries in range(TRIES):
            if self._closed.wait(wait):
                raise JudgeError("interrupted")
            wait = FIRST_WAIT * 2**tries
            try:
                response, reply = self._post(body)
            except httpx.HTTPError as error:
                if not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                    charge(None)
                problem = f"no answer from {self.url} ({type(error).__name__}); check --base-url"
                continue
            status = response.status_code
            choice = _at(reply, "choices", 0)
            failure = _at(reply, "error") or _at(choice, "error")
            if status == httpx.codes.OK:
                charge(_cost(_at(reply, "usage")))
                if not failure and isinstance(_at(choice, "message"), dict):
                    return _text(_at(choice, "message", "content"))
            said = _at(failure, "message") or failure or "no completion in the reply"
            problem = self.without_key(f"HTTP {status}: {said}")
            if status in (401, 402):
                problem += f" (key from {self._key_variable})"
            _raise_if_final(status, _at(failure, "metadata", "limit_source"), problem)
            wait = _retry_after(response, wait)
        raise UnavailableError(f"{problem} ({TRIES} tries)")

    def _post(self, body: Json) -> tuple[httpx.Response, Any]:
        # Keep-alive bytes would defeat the read timeout alone.
        deadline, received = time.monotonic() + LONGEST_CALL, bytearray()
        with self._client.stream("POST", self.url, content=json.dumps(body)) as response:
            for piece in response.iter_bytes():
                received += piece
                if time.monotonic() > deadline or len(received) > LARGEST_REPLY:
                    raise httpx.ReadTimeout("the reply does not end")
        try:
            return response, json.loads(received)
        except (ValueError, RecursionError):
            return response, None


def _raise_if_final(status: int, limit: object, problem: str) -> None:
    if status in (200, 408, 429) or status >= 500 or limit == "openrouter_in_flight_budget":
        return
    if status in (401, 402):
        raise RefusedError(f"{problem}; check the key and its credit")
    raise JudgeError(problem)


def _retry_after(response: httpx.Response, otherwise: float) -> float:
    try:
        asked = _amount(float(response.headers.get("Retry-After", "")))
    except ValueError:
        return otherwise
    return otherwise if asked is None else min(asked, LONGEST_WAIT)


def _at(value: Any, *path: str | int) -> Any:
    try:
        for part in path:
            value = value[part]
    except (LookupError, TypeError):
        return None
    return value


def _text(content: Any) -> str:
    parts = [_at(part, "text") for part in content] if isinstance(content, list) else [content]
    return "".join(part for part in parts if isinstance(part, str))


def _amount(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < math.inf else None


def _cost(usage: Any) -> float | None:
    cost = _amount(_at(usage, "cost"))
    if cost is None or _at(usage, "is_byok") is not True:
        return cost
    # With the user's own provider key, `cost` is only OpenRouter's fee.
    billed = _amount(_at(usage, "cost_details", "upstream_inference_cost"))
    return None if billed is None else cost + billed
