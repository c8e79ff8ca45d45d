"""Read text as people save it, and keep text from models, handouts and providers inert."""

import json
import re

# C0 and C1 controls but tab and newline, bidirectional overrides, and lone surrogates.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def decode_saved(data: bytes, errors: str = "strict") -> str:
    """UTF-8 with or without a BOM, or the UTF-16 that PowerShell writes."""
    return data.decode(json.detect_encoding(data), errors)


def printable(text: str) -> str:
    """Spell out every character that a terminal would act on."""
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str, width: int = 300) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def dollars(amount: float) -> str:
    return f"${amount:,.4f}" if 0 < amount < 1 else f"${amount:,.2f}"
