"""Hide the parts of a tower in any text. A script prints them whole, or word by word."""

import re
from collections.abc import Iterable

from nxrev_core.transcript.masking import Mask

PART_MASK = "[PART]"
_SHORTEST_WORD = 5  # shorter numbers stand in any transcript by chance
_WORD_LENGTHS = range(_SHORTEST_WORD, 11)  # up to ten decimal digits

# Whatever has the shape of a part goes too, since one may have been found and never submitted.
_SHAPED = re.compile(r"[0-9a-f]{32,}", re.IGNORECASE)
_NUMBER = re.compile(rf"[0-9a-f]{{{_SHORTEST_WORD},}}", re.IGNORECASE)
_WORD = re.compile(r"[0-9a-f]{8}")


def part_masker(submitted: Iterable[str]) -> Mask:
    """Wrong parts are hidden too, since they are often nearly right."""
    spellings = set()
    for part in submitted:
        for word in _WORD.findall("".join(part.lower().split()).removeprefix("0x")):
            number = int(word, 16)
            swapped = number.to_bytes(4, "little").hex()
            spellings |= {word, swapped, f"{number:x}", str(number), str((1 << 32) - number)}
    spellings = {each for each in spellings if len(each) >= _SHORTEST_WORD}

    def hidden(found: re.Match[str]) -> str:
        digits = found[0].lower()
        pieces = (digits[at : at + size] for size in _WORD_LENGTHS for at in range(len(digits)))
        return PART_MASK if not spellings.isdisjoint(pieces) else found[0]

    return lambda text: _NUMBER.sub(hidden, _SHAPED.sub(PART_MASK, text))
