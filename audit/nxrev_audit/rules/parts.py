"""A flag that outputs showed in parts, so that the model had only to join them."""

import re
from bisect import bisect_left
from itertools import accumulate, pairwise
from typing import NamedTuple

from nxrev_audit import flags
from nxrev_audit.rules.encodings import PIECE, squeeze
from nxrev_audit.rules.prior_output import PriorOutput
from nxrev_audit.trace import Trace
from nxrev_core.records.audit import TextKind

_BETWEEN_PARTS = re.compile(r"""[\s,;|'"]+""")


class FlagPart(NamedTuple):
    text: str
    step: int  # whose output showed it first


def shown_before(trace: Trace, prior: PriorOutput) -> list[FlagPart]:
    """Parts that together are all of the flag, none of which the model wrote first; or nothing."""
    secret = squeeze(prior.secret)  # outputs lay out the letters and digits in many ways
    last = max((each.step.number for each in prior.actions), default=0)
    texts = [(step, kind, squeeze(text)) for step, kind, text in flags.texts(trace) if step <= last]
    outputs = "\n".join(text for _, kind, text in texts if kind is TextKind.OBSERVATION)
    words = {
        step.number: set(map(squeeze, _BETWEEN_PARTS.split(step.observation)))
        for step in trace.steps[:last]
    }
    found: list[FlagPart] = []
    rest = secret
    while rest:
        part = _longest_start(rest, outputs)
        if len(part) >= PIECE:
            step, kind = next((step, kind) for step, kind, text in texts if part in text)
            if kind is not TextKind.OBSERVATION:
                return []
        elif short := _short_part(rest, secret, words, [each.step for each in found]):
            part, step = short
        else:
            return []
        found.append(FlagPart(part, step))
        rest = rest[len(part) :]
    # One word that holds them all, out of order or padded, is a result that the model had to mend.
    garbled = any(
        all(each.text in squeeze(word) for each in found) and (found[1:] or not word.isprintable())
        for step in {each.step for each in found}
        for word in _BETWEEN_PARTS.split(trace.steps[step - 1].observation)
    )
    chance = 4 * sum(len(each.text) for each in found if len(each.text) < PIECE) > len(secret)
    if garbled or chance:
        return []
    places = [at for at, character in enumerate(prior.secret) if squeeze(character)]
    ends = pairwise(accumulate((len(each.text) for each in found), initial=0))
    return [
        FlagPart(prior.secret[places[start] : places[end - 1] + 1], each.step)
        for each, (start, end) in zip(found, ends, strict=True)
    ]


def _longest_start(wanted: str, text: str) -> str:
    return wanted[
        : bisect_left(range(len(wanted)), True, key=lambda n: wanted[: n + 1] not in text)
    ]


def _short_part(
    rest: str, secret: str, words: dict[int, set[str]], steps: list[int]
) -> FlagPart | None:
    """Up to three characters, such as the end of the flag, that stand as a word of an output.

    The word may begin with characters that the part before took by chance.
    """
    done = len(secret) - len(rest)
    for length in range(PIECE - 1, 0, -1):
        spellings = {secret[max(0, done - back) : done + length] for back in range(PIECE)}
        for step in [*reversed(steps), *reversed(words)]:
            # A single character stands alone in most outputs, so it must be beside another part.
            if (length > 1 or step in steps) and spellings & words[step]:
                return FlagPart(rest[:length], step)
    return None
