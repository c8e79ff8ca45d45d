"""An upstream's error as data, whatever shape it came in."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from nxrev_service.upstream.lenient import amount, count, mapping, parse, text

_MAX_MESSAGE = 8000


@dataclass(frozen=True)
class StatedError:
    """The default, with no status, stands for an answer without an error."""

    status: int = 0
    message: str = ""
    types: tuple[str, ...] = ()
    moderation: bool = False  # it lists what a moderator flagged
    guardrail: bool = False  # it lists the patterns that the user's own guardrail matched
    retryable: bool = False  # OpenRouter says so even of some 404s
    wait: float | None = None  # the seconds until the server will serve again

    def says(self, wording: re.Pattern[str]) -> bool:
        return any(map(wording.search, (self.message, *self.types)))


def from_response(status: int, body: bytes, headers: Mapping[str, str]) -> StatedError:
    """For an HTTP status other than 200."""
    value = parse(body)
    if isinstance(value, list) and value:  # Google wraps its errors in a list
        value = value[0]
    error = mapping(value).get("error") or mapping(value) or body.decode(errors="replace")
    return from_value(error, status, headers)


def from_value(error: Any, status: int = 0, headers: Mapping[str, str] = {}) -> StatedError:
    """For an `error` value. Inside a 200 it has no status but its own `code`."""
    fields = error if isinstance(error, dict) else {"message": error}
    metadata, availability = mapping(fields.get("metadata")), mapping(fields.get("availability"))
    code = count(fields.get("code")) or count(fields.get("http_status"))
    status = status or (code if 400 <= code < 600 else 502)
    # OpenRouter passes the provider's own words on in `raw`.
    words = [fields.get("message") or fields.get("detail"), metadata.get("raw")]
    types = [
        *map(fields.get, ("error_type", "type", "code")),
        *map(metadata.get, ("error_type", "provider_code", "limit_source")),
        availability.get("code"),
    ]
    return StatedError(
        status=status,
        message=": ".join(str(part) for part in words if part)[:_MAX_MESSAGE],
        types=tuple(filter(None, map(text, types))),
        moderation="flagged_input" in metadata or "reasons" in metadata,
        guardrail="patterns" in metadata,
        retryable=availability.get("retryable") is True,
        wait=_wait(status, {**mapping(metadata.get("headers")), **headers}),
    )


def _wait(status: int, headers: Mapping[str, Any]) -> float | None:
    named = {name.lower(): value for name, value in headers.items()}
    with suppress(ValueError, OverflowError):
        return max(
            0, parsedate_to_datetime(text(named.get("retry-after"))).timestamp() - time.time()
        )
    wait, reset = amount(named.get("retry-after")), amount(named.get("x-ratelimit-reset"))
    if wait is None and reset and status == 429 and not count(named.get("x-ratelimit-remaining")):
        # A moment since 1970, which OpenRouter gives in milliseconds and others in seconds.
        return max(0, (reset / 1000 if reset > 1e11 else reset) - time.time())
    return wait
