"""Names as the agent sees them."""

import re
from collections.abc import Iterable

_MAX_LENGTH = 300
# What the console's C parser would take for a keyword or a type.
_RESERVED = re.compile(
    r"\d.*|(u?int|float|xunknown|wchar)\d+|void|bool|char|code|s?size_t|c_u?long|FILE|struct|union"
    r"|enum|typedef|extern|static|auto|register|const|restrict|volatile|inline|"
)
# A name that Ghidra makes up: DAT_00104010, PTR_puts_00104018, s_Wrong!_00102004.
MADE_UP_NAME = re.compile(r"_?(?:s|u|[A-Z][A-Z\d]+)_(?:\S*_)?([0-9a-f]{8,16})")


def identifier(text: str) -> str:
    """`text` as a word that C accepts."""
    name = re.sub(r"[^A-Za-z0-9_]", "_", text[:_MAX_LENGTH])
    return f"_{name}" if _RESERVED.fullmatch(name) else name


def display(text: str) -> str:
    """`text` as one printable line of bounded length."""
    name = text[:_MAX_LENGTH].strip()
    if not name.isprintable():
        name = "".join(letter if letter.isprintable() else "_" for letter in name)
    return name or "_"


class Namespace:
    """Hands out each name once, so that the agent can ask for anything by its name."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)

    def claim(self, wanted: str, address: int) -> str:
        name = display(wanted)
        while name in self._taken:
            name += f"_{address:08x}"
        self._taken.add(name)
        return name
