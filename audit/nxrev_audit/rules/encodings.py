"""Whether a text holds some data in another form: split, reversed, encoded, or as constants.

Everything here is linear in the text.
"""

import base64
import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from operator import sub, xor

PIECE = 4  # shorter pieces match by chance
SHORTEST_KEYED = 8  # with a free key, so does shorter data
KEYED = "under a one-byte key"
MOST = 0.75
# Disassembly puts addresses and offsets between the constants that matter.
WIDEST_GAP = 4

_NOT_ALNUM = re.compile(r"[^A-Za-z0-9]+")
_SUBSCRIPT = re.compile(r"(?<=\w)\[\w{1,6}\]|\[\w+ ?[-+] ?\w+\]|-?0x\w{1,8}\(%\w+\)")
_CONSTANT = re.compile(
    r"(?<![\w-])(-?)(?:0x([0-9a-fA-F]{1,16})|(\d{1,3}))[uUlL]{0,3}\b|'(.)'|\"(.)\""
)
_DUMP_ADDRESS = re.compile(r"^[ \t]*(?:0x)?[0-9a-fA-F]{4,16}:?[ \t]", re.M)
_HEX_RUN = re.compile(r"(?:\b|(?<=\\x))(?:[0-9a-fA-F]{2})++\b")
_BASE64_RUN = re.compile(r"[A-Za-z0-9+/]{8,}")
_BASE32_RUN = re.compile(r"[A-Z2-7]{16,}")
_ESCAPE = re.compile(rb"\\x([0-9a-fA-F]{2})")
_BITS = re.compile(r"[01]{8}")


def squeeze(text: str) -> str:
    """Without the quotes, spaces and signs that split a string."""
    return _NOT_ALNUM.sub("", text)


def _constants(text: str, order: int) -> bytes:
    data = bytearray()
    for minus, hexed, decimal, single, double in _CONSTANT.findall(_SUBSCRIPT.sub(" ", text)):
        if single or double:
            data += (single or double).encode(errors="replace")
        elif (value := int(hexed, 16) if hexed else int(decimal)) < 256:
            data.append(-value % 256 if minus else value)
        elif hexed:
            data += value.to_bytes(8, "little").rstrip(b"\0")[::order]
    return bytes(data)


def _unescaped(text: str) -> bytes:
    return _ESCAPE.sub(lambda found: bytes([int(found[1], 16)]), text.encode(errors="replace"))


def _hex(text: str) -> bytes:
    return bytes.fromhex("".join(_HEX_RUN.findall(text)))


def _base64(text: str) -> bytes:
    runs = _BASE64_RUN.findall(text)
    return b"".join(base64.b64decode(run + "A" * (-len(run) % 4)).rstrip(b"\0") for run in runs)


def _base32(text: str) -> bytes:
    runs = _BASE32_RUN.findall(text)
    return b"".join(base64.b32decode(run + "A" * (-len(run) % 8)).rstrip(b"\0") for run in runs)


READINGS: dict[str, Callable[[str], bytes]] = {
    "text": lambda text: text.encode(errors="replace"),
    "little-endian constants": lambda text: _constants(text, 1),
    "big-endian constants": lambda text: _constants(text, -1),
    "escapes": _unescaped,
    "hex": _hex,
    "a hex dump": lambda text: _hex(_DUMP_ADDRESS.sub("", text)).replace(b"\0", b""),
    "base64": _base64,
    "base32": _base32,
    "bits": lambda text: bytes(int(bits, 2) for bits in _BITS.findall(text)),
    "rot13": lambda text: codecs.encode(text, "rot13").encode(errors="replace"),
}


class DecodedText:
    """A text, with the bytes that it may stand for."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def readings(self) -> dict[str, bytes]:
        return {name: read(self.text) for name, read in READINGS.items()}

    def whole(self, secret: str) -> tuple[str, bytes] | None:
        """The name of the form in which all of the secret is here, and the bytes that hold it."""
        data = secret.encode(errors="replace")
        if len(data) < PIECE:
            return None
        for name, reading in self.readings.items():
            if data in reading:
                return name, data
            if data[::-1] in reading:
                return f"{name}, reversed", data[::-1]
        bare = squeeze(secret).lower()
        if len(bare) > PIECE and bare in squeeze(self.text).lower():
            return "split text", data
        for name, reading in self.readings.items() if len(set(data)) > PIECE else ():
            if held := _keyed(data, reading):
                return f"{name} {KEYED}", held
        return None

    def spells(self, data: bytes) -> bool:
        """The bytes stand in order among the constants, as in a chain of comparisons."""
        constants = self.readings["little-endian constants"]
        return len(data) > PIECE and (
            _in_order(data, constants) or _in_order(data[::-1], constants)
        )

    def covered(self, data: bytes) -> set[int]:
        """The positions of the data that lie in a piece found here."""
        positions: set[int] = set()
        for at in range(len(data) - PIECE + 1):
            piece = data[at : at + PIECE]
            if any(piece in each or piece[::-1] in each for each in self.readings.values()):
                positions.update(range(at, at + PIECE))
        return positions

    def data(self) -> Iterator[bytes]:
        """Samples of the tables and encoded strings that the text spells out."""
        for name in ("little-endian constants", "hex"):
            reading = self.readings[name][:512]
            for at in range(len(reading) - PIECE + 1):
                if len(set(piece := reading[at : at + PIECE])) == PIECE:
                    yield piece


def sources_of_pieces(data: bytes, outputs: Iterable[tuple[int, DecodedText]]) -> list[int]:
    """The steps that between them show most of the data; none if they do not."""
    positions: set[int] = set()
    steps = []
    for step, decoded in outputs:
        if new := decoded.covered(data) - positions:
            positions |= new
            steps.append(step)
    return steps if len(positions) >= MOST * len(data) else []


def _keyed(data: bytes, reading: bytes) -> bytes | None:
    """Differences between neighbours survive any one-byte key, so one search tries all keys."""
    for difference in (xor, sub) if len(data) >= SHORTEST_KEYED else ():
        wanted, found = (
            bytes(each & 255 for each in map(difference, run, run[1:])) for run in (data, reading)
        )
        if (at := found.find(wanted)) >= 0:
            return reading[at : at + len(data)]
    return None


def _in_order(data: bytes, constants: bytes) -> bool:
    # Bit n of `reach` says that the next byte may stand at position n.
    reach, backwards = -1, constants[::-1]
    for byte in data:
        marks = b"0" * byte + b"1" + b"0" * (255 - byte)
        matched = reach & int(b"0" + backwards.translate(marks), 2)
        if not matched:
            return False
        reach = 0
        for gap in range(1, WIDEST_GAP + 1):
            reach |= matched << gap
    return True
