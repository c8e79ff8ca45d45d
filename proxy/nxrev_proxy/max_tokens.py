"""Estimate prompts, and choose the largest `max_tokens` that cannot overflow the context."""

import re

from nxrev_core.records.attempt import ModelSettings, Reply, Tokens
from nxrev_core.records.limits import Limits
from nxrev_proxy.chat.request import ChatRequest
from nxrev_service.upstream.lenient import encode, text
from nxrev_service.upstream.wordings import sizes_in

# Bytes for each token: in hex dumps and disassembly, in a mixture, and in prose.
_DENSE, _MIXED, _USUAL = 2, 3, 4
_SPARSEST = 7  # of a first request, which is prose and tool definitions
_TEMPLATE_TOKENS = 64
_AMPLE_TOKENS = 4096
_LEAST_TOKENS = 256
_WORD = re.compile(r"\w+")  # each is a token or more
_LEEWAY = 0.85  # a gateway's servers may count a little differently


class ContextUse:
    """What one attempt knows of its model's context, and of how much of it a request takes."""

    def __init__(self, model: ModelSettings, limits: Limits) -> None:
        allowed = limits.max_output_tokens
        self.context = model.context_length
        self._most: int | None = min(allowed, model.max_output_tokens or allowed)
        self._guessing = not (model.context_length or model.max_output_tokens)
        self._measured_size = self._measured_tokens = 0
        self._slack = 0  # by how much upstream's own estimate has exceeded ours
        self._known_messages = self._known_tokens = 0  # the fewest tokens of those messages
        self.believed_count = 0  # the latest, if the server's first count was plausible

    def measured(self, request: ChatRequest, tokens: Tokens, reply: Reply) -> None:
        """After a counted call. Its reasoning will be replayed in the next prompt."""
        guessed = min(tokens.output, len(reply.reasoning) // _USUAL)
        replayed = (
            (tokens.reasoning or guessed) if reply.reasoning or reply.reasoning_details else 0
        )
        self._measured_size, self._measured_tokens = _size(request), tokens.input + replayed
        plausible = not self._known_messages and tokens.input >= request.size // _SPARSEST
        if self.believed_count or plausible:
            self.believed_count = tokens.input
        self._known_tokens = max(tokens.input, self._known_tokens + self._new_words(request))
        self._known_messages = len(request.messages)

    def estimate(self, request: ChatRequest) -> int:
        return max(self._prompt(request, _MIXED), _size(request) // _USUAL)

    def least_prompt(self, request: ChatRequest) -> int:
        """A server that counts fewer tokens than this has left something out."""
        if not request.turn:
            return request.size // _SPARSEST
        return int(_LEEWAY * (self._known_tokens + self._new_words(request)))

    def max_tokens(self, request: ChatRequest) -> int | None:
        """None leaves the choice to the server."""
        if self._most is None or self.context is None:
            return self._most
        left = self.context - self._prompt(request, _DENSE)
        if left < _AMPLE_TOKENS:
            # A cautious estimate could cut off a reply that fits. A refusal gives the exact figure.
            left = self.context - self._prompt(request, _USUAL)
        return min(self._most, max(left, _LEAST_TOKENS))

    def lowered(self, request: ChatRequest, sent: int, refusal: str) -> int | None:
        """What to send after a refusal that blames `max_tokens`."""
        context, prompt, maximum, _ = sizes_in(refusal)
        if context and prompt and 0 < context - prompt < sent:
            self.context = context
            self._slack += max(0, prompt - self._prompt(request, _DENSE))
            return context - prompt
        if maximum and maximum < sent:
            self._most = maximum
            return maximum
        if self._guessing:
            self._most = None
        return None

    def _prompt(self, request: ChatRequest, bytes_per_token: int) -> int:
        new = max(0, _size(request) - self._measured_size) // bytes_per_token
        return self._measured_tokens + new + self._slack + _TEMPLATE_TOKENS

    def _new_words(self, request: ChatRequest) -> int:
        # The model's own text is left out, since a template may strip reasoning from it.
        new = request.messages[self._known_messages :] if self._known_messages else []
        results = (each.get("content", "") for each in new if each["role"] == "tool")
        return sum(_WORD.subn("", result)[1] for result in results)


def _size(request: ChatRequest) -> int:
    """Replayed reasoning goes by its tokens: it is not dense, and may be there twice or sealed."""
    size = request.size
    for message in request.messages:
        size -= len(text(message.get("reasoning") or message.get("reasoning_content")))
        if details := message.get("reasoning_details"):
            size -= len(encode(details))
    return size
