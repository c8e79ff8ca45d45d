"""Hide a flag in every form that the rules can recognise, before a judge or a reviewer sees it."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache

from nxrev_audit import flags
from nxrev_audit.rules import techniques
from nxrev_audit.rules.encodings import PIECE, DecodedText
from nxrev_audit.trace import Trace
from nxrev_core.transcript.masking import ENCODED_MASK, Mask, body

PART_MASK = "[PART OF FLAG]"
UNKNOWN_MASK = "…"
SHORTEST_INSIDE_WORD = 6  # shorter pieces stand inside other words by chance
MOST_PASSAGES = 20  # a text with more that spell the flag is hidden whole

_WORD = re.compile(r"\w+")
_OUR_MASKS = r"\[(?:FLAG|ENCODED FLAG|PART OF FLAG|PART|CANDIDATE)\]"
# What a shell's or a script's shape is made of, beside the names in the list of techniques.
_COMMON_WORDS = (
    "for while if else def return print bytes int chr ord range len xor struct unpack sum"
    " error traceback permission denied usage correct wrong accepted rejected task ghidra grader"
    " python3 run_command shell"
)


def for_judges(trace: Trace) -> Mask:
    """Any word may be a flag that no log gives, so there only the names of tools are left."""
    return for_review(trace) if flags.true_flag(trace) or trace.task_flags else _tool_names_only()


def for_review(trace: Trace) -> Mask:
    """Where no log gives the flag, a reviewer gets the text with its likely flags hidden."""
    flag = flags.true_flag(trace)
    secrets = [body(each) for each in ([flag] if flag else flags.suspects(trace))]
    if not secrets:
        return _tool_names_only()
    plain = flags.masker(trace)

    @lru_cache(maxsize=4096)  # each of a judge's passes shows the same texts
    def mask(text: str) -> str:
        text = plain(text)
        for secret in secrets:
            text = _without_encodings(_without_pieces(text, secret), secret)
        return text

    return mask


def _tool_names_only() -> Mask:
    known = techniques.load()
    listed = (text for each in known.techniques for text in each.contains)
    texts = (*known.commands, *listed, *known.failures, *known.by_name, _COMMON_WORDS)
    # Single characters could spell a flag.
    allowed = {word for word in _WORD.findall(" ".join(texts).lower()) if len(word) > 1}

    def shown(word: re.Match[str]) -> str:
        name = word[0].lower().removeprefix("ghidra_").removeprefix("grader_")
        return word[0] if name in allowed else UNKNOWN_MASK

    return lambda text: re.sub(r"(…[ ,]*)+…", UNKNOWN_MASK, _WORD.sub(shown, text))


def _without_pieces(text: str, secret: str) -> str:
    """Hides each run of the secret's characters, forwards or backwards, in any letter case."""
    forms = secret.lower(), secret.lower()[::-1]
    starts = {form[at : at + PIECE] for form in forms for at in range(len(form) - PIECE + 1)}
    if not starts:
        return text
    pattern = re.compile(f"({_OUR_MASKS})|{'|'.join(map(re.escape, starts))}", re.IGNORECASE)
    kept: list[str] = []
    done = at = 0
    while found := pattern.search(text, at):
        start, end = found.span()
        while end < len(text) and any(text[start : end + 1].lower() in form for form in forms):
            end += 1
        alone = not text[start - 1 : start].isalpha() and not text[end : end + 1].isalpha()
        if not found[1] and (alone or end - start >= SHORTEST_INSIDE_WORD):
            kept += text[done:start], PART_MASK
            done = end
        at = max(done, found.end() if found[1] else start + 1)
    return "".join(kept) + text[done:]


def _without_encodings(text: str, secret: str) -> str:
    """Hides each shortest run of words from which the secret, or a long piece, can be read."""
    data = secret.encode(errors="replace")
    pieces = [data[at : at + 2 * PIECE] for at in range(len(data) - 2 * PIECE + 1)]

    def spell_it(words: Sequence[str]) -> bool:
        decoded = DecodedText(re.sub(_OUR_MASKS, " ", "".join(words)))
        readings = decoded.readings.values()
        in_part = any(piece in each or piece[::-1] in each for each in readings for piece in pieces)
        return in_part or decoded.spells(data) or decoded.whole(secret) is not None

    def shortened(words: list[str]) -> list[str]:
        end = bisect_left(range(len(words)), True, key=lambda at: spell_it(words[:at]))
        start = bisect_left(range(end), True, lo=1, key=lambda at: not spell_it(words[at:end])) - 1
        return [*words[:start], ENCODED_MASK + " ", *words[end:]]

    words = re.findall(r"\S+\s*|\s+", text)
    for _ in range(MOST_PASSAGES):
        if not spell_it(words):
            return "".join(words)
        words = shortened(words)
    return ENCODED_MASK
