"""String literals, as the C and the listings show them."""

import json

QUOTED = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""  # a string or character literal


class WideText(bytes):
    """The UTF-8 of a string that the program keeps in UTF-16 or UTF-32."""

    prefix: str  # of its literal
    unit: int  # bytes in a character
    size: int  # in memory, with its terminator

    @classmethod
    def of(cls, text: str, unit: int, wchar_size: int) -> "WideText":
        wide = cls(text.encode())
        wide.prefix = "L" if unit == wchar_size else "u" if unit == 2 else "U"
        wide.unit, wide.size = unit, len(text.encode(f"utf-{8 * unit}-le")) + unit
        return wide


def literal(text: bytes, limit: int | None = None) -> str:
    prefix = text.prefix if isinstance(text, WideText) else ""
    return prefix + json.dumps(text[:limit].decode(errors="replace"), ensure_ascii=False)
