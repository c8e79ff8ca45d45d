"""Choose `max_tokens`: as much as is allowed, and never the cause of a context overflow."""

import re

from nxrev_core.records.attempt import CallEnd, ModelSettings, Reply, Tokens
from nxrev_core.records.limits import Limits
from nxrev_proxy.failures import Failure
from nxrev_proxy.lenient import encode, text
from nxrev_proxy.request import ChatRequest

_DENSE_BYTES_PER_TOKEN = 2  # hex dumps and disassembly
_USUAL_BYTES_PER_TOKEN = 4
_TEMPLATE_TOKENS = 64
_AMPLE_TOKENS = 4096
_LEAST_TOKENS = 256


def _pattern(*wordings: str) -> re.Pattern[str]:
    return re.compile("|".join(wordings).replace("#", r"\b(\d{1,9})\b"), re.IGNORECASE)


_NAMES_THE_LIMIT = _pattern(r"max_?(?:completion|output|new)?_?tokens")
_COUNTS_THE_OUTPUT = _pattern(r"(?:the|or) (?:output|completion)\b", r"output tokens")
_CONTEXT = _pattern(r"context length (?:is|of) #", r"\d \+ \d+ > #")
_PROMPT = _pattern(r"request has # input tokens", r"# \+ \d+ > \d")
_TOTAL = _pattern(r"requested (?:about |a total of )?# tokens")
_OUTPUT = _pattern(r"# (?:tokens )?(?:in|for) the (?:output|completion)")
_MAXIMUM = _pattern(r"at most # (?:completion|output) tokens", r"max_tokens: \d+ > #")


class Room:
    """What one attempt knows of its model's context. Sizes are those of requests, in bytes."""

    def __init__(self, model: ModelSettings, limits: Limits) -> None:
        allowed = limits.max_output_tokens
        self._most: int | None = min(allowed, model.max_output_tokens or allowed)
        self._context = model.context_length
        self._guessing = not (model.context_length or model.max_output_tokens)
        self._measured_size = self._measured_tokens = 0
        self._slack = 0  # by how much upstream's own estimate has exceeded ours

    def measured(self, size: int, prompt_tokens: int) -> None:
        self._measured_size, self._measured_tokens = size, prompt_tokens

    def max_tokens(self, size: int) -> int | None:
        """None leaves the choice to the server."""
        if self._most is None or self._context is None:
            return self._most
        room = self._context - self._prompt(size, _DENSE_BYTES_PER_TOKEN)
        if room < _AMPLE_TOKENS:
            # Caution could now cut off a reply that fits. A refusal would give the exact figure.
            room = self._context - self._prompt(size, _USUAL_BYTES_PER_TOKEN)
        return min(self._most, max(room, _LEAST_TOKENS))

    def refit(self, failure: Failure, size: int, sent: int) -> int | None:
        """After a refusal that `blames_max_tokens`: what to send instead."""
        context, prompt = _context_and_prompt(failure.message)
        if context and prompt and 0 < context - prompt < sent:
            self._context = context
            self._slack += max(0, prompt - self._prompt(size, _DENSE_BYTES_PER_TOKEN))
            return context - prompt
        maximum = _number(_MAXIMUM, failure.message)
        if maximum and maximum < sent:
            self._most = maximum
            return maximum
        if self._guessing:
            self._most = None
        return None

    def _prompt(self, size: int, bytes_per_token: int) -> int:
        new = max(0, size - self._measured_size) // bytes_per_token
        return self._measured_tokens + new + self._slack + _TEMPLATE_TOKENS


def size_less_reasoning(request: ChatRequest) -> int:
    """Replayed reasoning goes by its tokens: it is not dense, and may be there twice or sealed."""
    size = request.size()
    for message in request.messages:
        size -= len(text(message.get("reasoning") or message.get("reasoning_content")))
        if details := message.get("reasoning_details"):
            size -= len(encode(details))
    return size


def with_replayed_reasoning(tokens: Tokens, reply: Reply) -> int:
    """This call's prompt, and what its reasoning adds to the next."""
    if not (reply.reasoning or reply.reasoning_details):
        return tokens.input
    guessed = min(tokens.output, len(reply.reasoning) // _USUAL_BYTES_PER_TOKEN)
    return tokens.input + (tokens.reasoning or guessed)


def blames_max_tokens(failure: Failure) -> bool:
    """Whether the same prompt might be served with a lower `max_tokens`."""
    named = _NAMES_THE_LIMIT.search(failure.message)
    if failure.end is not CallEnd.CONTEXT_OVERFLOW:
        return failure.end is CallEnd.BAD_REQUEST and bool(named)
    context, prompt = _context_and_prompt(failure.message)
    if context and prompt:
        return prompt < context
    return bool(named or _COUNTS_THE_OUTPUT.search(failure.message))


def _context_and_prompt(message: str) -> tuple[int | None, int | None]:
    total, output = _number(_TOTAL, message), _number(_OUTPUT, message)
    prompt = total - output if total and output else _number(_PROMPT, message)
    return _number(_CONTEXT, message), prompt


def _number(pattern: re.Pattern[str], message: str) -> int | None:
    found = pattern.search(message)
    return int(found[found.lastindex or 0]) if found else None
