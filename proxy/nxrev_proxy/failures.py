"""What an upstream error means, as a table."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from nxrev_core.records.attempt import CallEnd
from nxrev_proxy.lenient import count, mapping, parse, text

_MAX_MESSAGE = 8000

_OVERFLOW_TYPES = {"context_length_exceeded", "exceed_context_size_error"}
_OVERFLOW_WORDS = re.compile(
    r"maximum (?:context|prompt|model) length"  # OpenAI, OpenRouter, vLLM, xAI
    r"|context[ _](?:length|window|size)(?: has been| is)?[ _]exceeded"
    r"|exceeds? (?:the )?(?:model's |available |maximum )*context (?:window|size|limit|length)"
    r"|(?:prompt|input) (?:is )?too long"  # Anthropic, Bedrock
    r"|input token count.{0,40}exceeds"  # Google
    r"|input tokens exceed the configured limit"
    r"|(?:longer|larger) than the (?:model's |max )?context"
    r"|context length is only"
    r"|reduce the length of the (?:messages|input)",
    re.IGNORECASE,
)
_MODERATION_TYPES = {"content_policy_violation", "content_filter", "refusal", "moderation"}
_MODERATION_WORDS = re.compile(
    r"requires moderation|(?:was|been) flagged|content (?:management |filtering )?policy",
    re.IGNORECASE,
)
_BARRED_ACCOUNT_WORDS = re.compile(
    r"\b(?:account|key|organi[sz]ation|project) (?:was|is|has been) "
    r"(?:flagged|suspended|banned|blocked|disabled|deactivated|terminated)",
    re.IGNORECASE,
)
_ACCOUNT_TYPES = {"insufficient_quota", "token_limit_exceeded"}
_PASSING_TYPES = {"provider_overloaded", "provider_unavailable", "timeout", "server"}


class Failure(NamedTuple):
    end: CallEnd
    message: str
    status: int = 502  # what the agent gets if no retry helps


@dataclass(frozen=True)
class Problem:
    """An error as upstream stated it."""

    status: int
    message: str
    types: frozenset[str]
    limit_source: str
    flagged: bool
    retryable: bool  # OpenRouter says so even of some 404s
    after_output: bool


# The first row that applies decides. A rate limit comes first: its text often speaks of tokens.
RULES: tuple[tuple[Callable[[Problem], object], CallEnd], ...] = (
    (lambda p: p.limit_source == "openrouter_in_flight_budget", CallEnd.RATE_LIMITED),
    (lambda p: p.status in (401, 402) or p.types & _ACCOUNT_TYPES, CallEnd.ACCOUNT),
    (lambda p: p.status == 429 or "rate_limit_exceeded" in p.types, CallEnd.RATE_LIMITED),
    (lambda p: p.types & _OVERFLOW_TYPES, CallEnd.CONTEXT_OVERFLOW),
    (lambda p: _OVERFLOW_WORDS.search(p.message), CallEnd.CONTEXT_OVERFLOW),
    # Worded like moderation, but about the user. A flagged input may be quoted, so it is exempt.
    (lambda p: not p.flagged and _BARRED_ACCOUNT_WORDS.search(p.message), CallEnd.ACCOUNT),
    (lambda p: p.flagged or p.types & _MODERATION_TYPES, CallEnd.MODERATED),
    (lambda p: p.status in (400, 403) and _MODERATION_WORDS.search(p.message), CallEnd.MODERATED),
    (lambda p: p.after_output or p.retryable or p.types & _PASSING_TYPES, CallEnd.UPSTREAM_ERROR),
    (lambda p: p.status == 403, CallEnd.ACCOUNT),
    (lambda p: p.status == 408 or p.status >= 500, CallEnd.UPSTREAM_ERROR),
    (lambda _: True, CallEnd.BAD_REQUEST),
)


def of_response(status: int, body: bytes) -> Failure:
    """For an HTTP status other than 200."""
    value = parse(body)
    if isinstance(value, list) and value:  # Google wraps its errors in a list
        value = value[0]
    error = mapping(value).get("error") or mapping(value) or body.decode(errors="replace")
    return of_error(error, status)


def of_error(error: Any, status: int | None = None, *, after_output: bool = False) -> Failure:
    """For an `error` value. Inside a 200 it has no status but its own `code`."""
    fields = error if isinstance(error, dict) else {"message": error}
    metadata = mapping(fields.get("metadata"))
    code = count(fields.get("code")) or count(fields.get("http_status"))
    status = status or (code if 400 <= code < 600 else 502)
    # OpenRouter passes the provider's own words on in `raw`.
    words = [fields.get("message") or fields.get("detail"), metadata.get("raw")]
    message = ": ".join(str(part) for part in words if part)[:_MAX_MESSAGE]
    types = [metadata.get("error_type"), *map(fields.get, ("error_type", "type", "code"))]
    problem = Problem(
        status=status,
        message=message,
        types=frozenset(map(text, types)),
        limit_source=text(metadata.get("limit_source")),
        flagged="flagged_input" in metadata or "reasons" in metadata,
        retryable=mapping(fields.get("availability")).get("retryable") is True,
        after_output=after_output,
    )
    end = next(end for applies, end in RULES if applies(problem))
    return Failure(end, f"{status}: {message or 'no reason given'}", status)
