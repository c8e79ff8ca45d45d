"""String literals, as the C and the listings show them."""

import json

QUOTED = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""  # a string or character literal


def literal(text: bytes) -> str:
    return json.dumps(text.decode(errors="replace"), ensure_ascii=False)
