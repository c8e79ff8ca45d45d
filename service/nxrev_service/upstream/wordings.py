"""What servers write in their errors. Beside each wording is the server that is known to send it.

They come from OpenRouter's documentation, recorded replies, public bug reports, and the overflow
lists of other agents. None was seen by nxrev on a live service.
"""

import re
from typing import NamedTuple


def _any_of(*wordings: str) -> re.Pattern[str]:
    """`#` captures a number."""
    return re.compile("|".join(wordings).replace("#", r"\b(\d{1,9})\b"), re.IGNORECASE)


OVERFLOW = _any_of(
    r"context_length_exceeded|string_too_long",  # OpenRouter's and OpenAI's error types
    r"exceed_context_size_error",  # llama.cpp's error type
    r"request_too_large|request entity too large",  # Anthropic, gateways
    r"maximum (?:context|prompt|model) length",  # OpenAI, OpenRouter, vLLM, xAI, Mistral
    r"context[ _]?(?:length|window|size)(?: has been| is)?[ _]?exceed",  # LiteLLM, MiniMax, Z.ai
    r"exceed(?:s|ed)? (?:[\w']+ ){0,4}context (?:window|size|limit|length)",  # llama.cpp, Ollama
    r"(?:prompt|input) (?:is )?too long|prompt exceeds max",  # Anthropic, Bedrock, Z.ai
    r"(?:input|prompt) token count.{0,40}exceeds|exceeds the limit of \d+",  # Google, Copilot
    r"input tokens exceed the configured limit",  # OpenAI
    r"(?:longer|larger|greater) than the (?:model'?s |max )?context",  # Together, LM Studio
    r"context length is only",  # vLLM
    r"reduce the length of the (?:messages|input)",  # Groq
    r"exceeded model token limit",  # Kimi
    r"maximum allowed input length",  # Poolside
    r"range of input length should be",  # Alibaba
    r"but the configured context size is",  # DS4
    r"too many tokens|token limit exceeded|more than max tokens allowed",  # other agents' lists
)
REFUSAL = _any_of(
    r"content_policy_violation|requires moderation",  # OpenRouter
    r"(?:was|been|is) flagged|cyber_policy|cybersecurity risk",  # OpenAI
    r"for safety reasons|moderation_blocked",  # OpenAI
    r"content_filter|content (?:management |filtering )?policy",  # Azure, Anthropic
    r"violat\w+ (?:[\w']+ ){0,2}usage (?:polic|guidelines)",  # Anthropic, xAI
    r"prohibited_content",  # Google
    r"data_?inspection_?failed|inappropriate content",  # Alibaba
    r"content exists risk",  # DeepSeek
    r"unsafe or sensitive content|considered high risk",  # Z.ai, Kimi
)
BARRED_ACCOUNT = _any_of(
    r"\b(?:account|key|organi[sz]ation|project) (?:was|is|has been) "
    r"(?:flagged|suspended|banned|blocked|disabled|deactivated|terminated)"
)
KEY_OR_CREDIT = _any_of(
    r"insufficient_quota",  # OpenAI's error type
    r"openrouter_credits|openrouter_key_limit",  # OpenRouter's sources of a limit
    r"token_limit_exceeded|key limit exceeded",  # OpenRouter
    r"credit balance is too low",  # Anthropic
    r"api key not valid|(?:invalid|incorrect) api key",  # Google, xAI
)
BARRED_MODEL = _any_of(
    r"region_restricted|model_deprecated|model_unavailable_upstream",  # OpenRouter's codes
    r"model_not_found|no_endpoints|free_variant_ended",  # OpenRouter's codes
    r"not available in your region|location is not supported",  # OpenRouter, Google
    r"does not support tools",  # Ollama
)
RATE_LIMIT = _any_of(
    r"rate[ _-]limit|too many requests",  # OpenRouter, OpenAI
    r"tokens per (?:min|day)",  # Groq, with a 413
    r"throttl|too many tokens, please wait",  # Bedrock
)
DAILY_LIMIT = _any_of(r"per[ _-]day(?!.*try again in)|daily (?:limit|quota)")  # OpenRouter
PASSING = _any_of(
    r"provider_overloaded|provider_unavailable",  # OpenRouter's error types
    r"corrupted thought signature|thought signature is not valid",  # Google
)
OUTPUT_LIMIT = _any_of(r"max_tokens_exceeded|^token limit reached")  # OpenRouter
UNREADABLE_TOOL_CALL = _any_of(
    r"error parsing tool call|tool call parsing failed",  # Ollama
    r"failed to parse (?:input at pos|tool call)",  # llama.cpp
    r"tool_use_failed",  # Groq's error code
)

# These are searched in both finish reasons.
FINISH_REFUSED = _any_of(
    r"content_filter|refusal|sensitive|guardrail",  # OpenAI, Anthropic, Z.ai, Bedrock
    r"safety|prohibited|blocklist|recitation|spii",  # Google
)
FINISH_AT_LIMIT = _any_of(
    r"length|max_(?:output_)?tokens",  # OpenAI, Mistral, Anthropic, Google
    r"context_window|repetition",  # Anthropic, vLLM
)
FINISH_MALFORMED = _any_of(r"malformed|unexpected_tool_call")  # Google
FINISH_BROKEN = _any_of(r"abort|error|insufficient_system_resource")  # vLLM, Z.ai, DeepSeek
FINISH_GOOD = _any_of(
    r"^(?:stop|tool_calls?|function_call)$",  # OpenAI
    r"^(?:end_turn|stop_sequence|tool_use|eos|eos_token|completed?)$",  # Anthropic, TGI, Cohere
)

# The `system_fingerprint` of servers that count the prompt as the model gets it.
COUNTS_TRULY = _any_of(r"^fp_ollama$", r"^b\d{4,}-")  # Ollama, llama.cpp
NAMES_MAX_TOKENS = _any_of(r"max_?(?:completion|output|new)?_?tokens")
COUNTS_THE_OUTPUT = _any_of(r"(?:the|or) (?:output|completion)\b", r"output tokens")
_CONTEXT = _any_of(r"context (?:length|size) (?:is|of) #", r"context size \(#", r"\d \+ \d+ > #")
_PROMPT = _any_of(r"request has # input tokens", r"request \(# tokens", r"# \+ \d+ > \d")
_TOTAL = _any_of(r"requested (?:about |a total of )?# tokens")
_OUTPUT = _any_of(r"# (?:tokens )?(?:in|for) the (?:output|completion)")
_MAXIMUM = _any_of(r"at most # (?:completion|output) tokens", r"max_tokens: \d+ > #")
_AFFORDABLE = _any_of(r"can only afford #")


class StatedSizes(NamedTuple):
    """The numbers of tokens that an error names."""

    context: int | None
    prompt: int | None
    max_output: int | None
    affordable: int | None


def sizes_in(message: str) -> StatedSizes:
    def number(pattern: re.Pattern[str]) -> int | None:
        found = pattern.search(message)
        return int(found[found.lastindex or 0]) if found else None

    total, output = number(_TOTAL), number(_OUTPUT)
    prompt = total - output if total and output else number(_PROMPT)
    return StatedSizes(number(_CONTEXT), prompt, number(_MAXIMUM), number(_AFFORDABLE))
