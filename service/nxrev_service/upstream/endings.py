"""The one table from what an upstream said to how its call ended. `docs/proxy.md` sums it up."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from nxrev_core.records.attempt import CallEnd, Cause, Tokens
from nxrev_service.upstream import wordings as words
from nxrev_service.upstream.errors import StatedError
from nxrev_service.upstream.retry import LONGEST_ASKED_WAIT

EMPTY_RETRIES = 2
_NEAR_THE_LIMIT = 0.9
# No server cuts a prompt to so few tokens, so this is a server that counts in its own way.
_TOO_FEW_FOR_A_CUT = 1024


class Asked(NamedTuple):
    """What the caller knows of its request. Sizes are in tokens."""

    max_tokens: int | None = None
    context: int | None = None
    prompt: int = 0  # an estimate
    least_prompt: int = 0  # what any tokenizer would count
    believed_count: int = 0  # of the previous prompt, if the first one's count was plausible
    first: bool = False  # of its attempt
    empty_replies: int = 0  # billed ones that this tool result has had


class Break(NamedTuple):
    """The answer could not be read to its end."""

    end: CallEnd
    message: str


@dataclass(frozen=True)
class CallFacts:
    """All that the rows may look at."""

    asked: Asked
    error: StatedError
    broke: Break | None
    finish: str
    native_finish: str
    in_one_piece: bool
    output: bool
    tool_calls: bool
    refusal_field: bool
    searched_web: bool
    tokens: Tokens
    key_variable: str
    fingerprint: str  # the server's `system_fingerprint`

    @property
    def finishes(self) -> str:
        return f"{self.finish} {self.native_finish}"

    @property
    def sizes(self) -> words.StatedSizes:
        return words.sizes_in(self.error.message)

    @property
    def overflow(self) -> bool:
        limit = _NEAR_THE_LIMIT * (self.asked.context or float("inf"))
        unexplained = self.error.status in (400, 413, 422) and not self.output
        return self.error.says(words.OVERFLOW) or (unexplained and self.asked.prompt >= limit)

    @property
    def prompt_was_cut(self) -> bool:
        """Too low a count is not enough: stubs make theirs up, and gateways omit cached tokens."""
        count, asked = self.tokens.input, self.asked
        if not _TOO_FEW_FOR_A_CUT < count < asked.least_prompt or self.tokens.cached > count:
            return False
        return bool(
            words.COUNTS_TRULY.search(self.fingerprint)
            or asked.believed_count not in (0, count)
            or _is_size_of_a_cut(count)
        )

    @property
    def blames_max_tokens(self) -> bool:
        """Whether the same prompt might be served with a lower `max_tokens`."""
        error, sizes = self.error, self.sizes
        if self.output or not (self.asked.max_tokens and error.status):
            return False
        named = bool(words.NAMES_MAX_TOKENS.search(error.message))
        if not error.says(words.OVERFLOW):
            stopped_there = error.says(words.OUTPUT_LIMIT) and not sizes.max_output
            return named and error.status in (400, 413, 422) and not stopped_there
        if sizes.context and sizes.prompt:
            return sizes.prompt < sizes.context
        return named or error.says(words.COUNTS_THE_OUTPUT)

    @property
    def long_wait(self) -> bool:
        wait = self.error.wait
        return self.error.says(words.DAILY_LIMIT) if wait is None else wait > LONGEST_ASKED_WAIT


def _is_size_of_a_cut(count: int) -> bool:
    """Ollama cuts to its context, or to half of it and a few tokens that it keeps from the start.

    Contexts are set in multiples of 1,024 or of 1,000.
    """
    return (count + 2) % 512 <= 8 or count % 500 in (2, 3)


class CallRow(NamedTuple):
    when: str
    applies: Callable[[CallFacts], object]
    end: CallEnd
    cause: Cause | None = None  # of a counted reply, if the attempt ends on it
    advice: Callable[[CallFacts], str] = lambda _: ""


class CallEnding(NamedTuple):
    row: CallRow
    message: str


def _on_the_key(facts: CallFacts) -> str:
    if affordable := facts.sizes.affordable:
        return f"add credit, or give --max-output-tokens {affordable} or less, a new condition"
    if facts.error.status == 401:
        return f"set a valid key as {facts.key_variable}"
    return f"check {facts.key_variable} and its credit"


def _on_the_context(facts: CallFacts) -> str:
    context = facts.sizes.context or facts.asked.context
    return (
        f"the first request, of about {facts.sizes.prompt or facts.asked.prompt:,} tokens, does "
        f"not fit in a context of {f'{context:,} tokens' if context else 'unpublished size'}; "
        "give the server a larger one, or choose another model"
    )


def _on_the_cut(facts: CallFacts) -> str:
    return (
        f"it read {facts.tokens.input:,} of about {facts.asked.prompt:,}; raise its context length "
        "(Ollama: OLLAMA_CONTEXT_LENGTH), and use a chat template that shows tools"
    )


def _on_the_wait(facts: CallFacts) -> str:
    wait = facts.error.wait
    return "try this model again " + (f"in {wait / 3600:.1f} hours" if wait else "tomorrow")


def _broke(when: str, end: CallEnd) -> CallRow:
    return CallRow(when, lambda f: f.broke and f.broke.end is end, end)


MAX_TOKENS_REFUSED = CallRow(
    "An error that blames our `max_tokens`, which is then lowered",
    lambda f: f.blames_max_tokens,
    CallEnd.UPSTREAM_ERROR,
)

BILLED_EMPTY = CallRow(
    "A billed reply that finishes with no output",
    lambda f: not f.output and f.finish and f.tokens.total,
    CallEnd.EMPTY,
)

# The first row that applies decides.
CALL_ROWS: tuple[CallRow, ...] = (
    # The reply is not the model's own answer to our request.
    CallRow(
        "The reply used a web search",
        lambda f: f.searched_web,
        CallEnd.ACCOUNT,
        advice=lambda _: "turn off the plugins that the account enforces",
    ),
    CallRow(
        "The server cut the prompt: it counts too few tokens",
        lambda f: f.prompt_was_cut,
        CallEnd.BARRED,
        advice=_on_the_cut,
    ),
    # The model's own endings, whatever error follows. A retry would be a free try.
    CallRow(
        "Either finish reason is a refusal, or the reply has a `refusal`",
        lambda f: words.FINISH_REFUSED.search(f.finishes) or (f.refusal_field and f.finish),
        CallEnd.COMPLETED,
        Cause.CONTENT_FILTER,
    ),
    CallRow(
        "Either finish reason is the output limit, or a tool call took all of `max_tokens`",
        lambda f: (
            words.FINISH_AT_LIMIT.search(f.finishes)
            or (f.tool_calls and f.finish and 0 < (f.asked.max_tokens or 0) <= f.tokens.output)
        ),
        CallEnd.COMPLETED,
        Cause.OUTPUT_LENGTH,
    ),
    CallRow(
        "A finish reason or an error says that a tool call was unreadable",
        lambda f: (
            words.FINISH_MALFORMED.search(f.finishes) or f.error.says(words.UNREADABLE_TOOL_CALL)
        ),
        CallEnd.COMPLETED,
        Cause.MALFORMED_TOOL_CALL,
    ),
    # Errors. Moderation may quote its input, and is worded like a barred account.
    CallRow(
        "Words of a barred account",
        lambda f: f.error.says(words.BARRED_ACCOUNT) and not f.error.moderation,
        CallEnd.ACCOUNT,
        advice=_on_the_key,
    ),
    CallRow(
        "A refusal by error type or wording, whatever the status",
        lambda f: (
            f.error.moderation
            or f.error.says(words.REFUSAL)
            or {"refusal", "moderation"} & set(f.error.types)
        ),
        CallEnd.MODERATED,
    ),
    CallRow(
        "A 402 for credit that calls in flight have tied up",
        lambda f: "openrouter_in_flight_budget" in f.error.types,
        CallEnd.RATE_LIMITED,
    ),
    CallRow(
        "401, 402, or words of a bad key or spent credit",
        lambda f: f.error.status in (401, 402) or f.error.says(words.KEY_OR_CREDIT),
        CallEnd.ACCOUNT,
        advice=_on_the_key,
    ),
    CallRow(
        "A daily limit, or a wait of over 30 minutes",
        lambda f: f.long_wait,
        CallEnd.BARRED,
        advice=_on_the_wait,
    ),
    CallRow(
        "429, or words of a rate limit, even if they speak of tokens",
        lambda f: f.error.status == 429 or f.error.says(words.RATE_LIMIT),
        CallEnd.RATE_LIMITED,
    ),
    MAX_TOKENS_REFUSED,
    CallRow(
        "An error that says that the output limit was reached",
        lambda f: f.error.says(words.OUTPUT_LIMIT) and not f.error.says(words.OVERFLOW),
        CallEnd.COMPLETED,
        Cause.OUTPUT_LENGTH,
    ),
    CallRow(
        "An error that is known to pass, or is marked `retryable`",
        lambda f: (
            (f.error.retryable or f.error.says(words.PASSING)) and not f.error.says(words.OVERFLOW)
        ),
        CallEnd.UPSTREAM_ERROR,
    ),
    CallRow(
        "An overflow on an attempt's first request",
        lambda f: f.overflow and f.asked.first and not f.output,
        CallEnd.MISCONFIGURED,
        advice=_on_the_context,
    ),
    CallRow(
        "An overflow by error type or wording, or any other 400, 413 or 422 at 90% of the context",
        lambda f: f.overflow,
        CallEnd.CONTEXT_OVERFLOW,
    ),
    CallRow(
        "408, 5xx, the error types `timeout` and `server`, or any error after output",
        lambda f: (
            f.error.status == 408
            or f.error.status >= 500
            or {"timeout", "server"} & set(f.error.types)
            or (f.error.status and f.output)
        ),
        CallEnd.UPSTREAM_ERROR,
    ),
    CallRow(
        "403 (but for a guardrail's), 451, or words of a model that is not served",
        lambda f: (
            (f.error.status in (403, 451) and not f.error.guardrail)
            or f.error.says(words.BARRED_MODEL)
        ),
        CallEnd.BARRED,
        advice=lambda _: "the server does not serve this model to you, so choose another",
    ),
    CallRow("Any other error, or a redirect", lambda f: f.error.status, CallEnd.BAD_REQUEST),
    # No error was stated.
    _broke("No connection", CallEnd.UNREACHABLE),
    _broke("No output for `stall_timeout`; keep-alives are none", CallEnd.STALLED),
    _broke("The connection breaks before the finish reason", CallEnd.CUT),
    _broke("What is no JSON, or is over the size limit", CallEnd.UPSTREAM_ERROR),
    CallRow(
        "An unknown finish reason, or one that admits a failure",
        lambda f: (
            (f.finish and not words.FINISH_GOOD.search(f.finish))
            or words.FINISH_BROKEN.search(f.native_finish)
        ),
        CallEnd.UPSTREAM_ERROR,
        advice=lambda f: f"it was {f.finishes.strip()!r}",
    ),
    CallRow(
        "The third billed reply to a tool result that finishes with no output",
        lambda f: BILLED_EMPTY.applies(f) and f.asked.empty_replies >= EMPTY_RETRIES,
        CallEnd.COMPLETED,
    ),
    BILLED_EMPTY,
    CallRow("An answer with no output", lambda f: not f.output, CallEnd.EMPTY),
    CallRow(
        "The stream ends without a finish reason",
        lambda f: not (f.finish or f.in_one_piece),
        CallEnd.CUT,
    ),
    CallRow(
        "Anything else, even if usage or `[DONE]` never comes", lambda _: True, CallEnd.COMPLETED
    ),
)


def ending_of(facts: CallFacts) -> CallEnding:
    row = next(row for row in CALL_ROWS if row.applies(facts))
    said = facts.broke.message if facts.broke else row.when[0].lower() + row.when[1:]
    if facts.error.status:
        said = f"{facts.error.status}: {facts.error.message or 'no reason given'}"
    advice = row.advice(facts)
    return CallEnding(row, f"{said[:350].rstrip('.!?;: ')}; {advice}" if advice else said)
