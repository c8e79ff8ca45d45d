"""What the processor's instructions for CRC, AES and carry-less products compute."""

from functools import cache, reduce
from operator import xor

_CASTAGNOLI = 0x82F63B78
_WORD_MODULUS, _BYTE_MODULUS = 0x10000008D, 0x11B
_MIX, _UNMIX = (2, 3, 1, 1), (14, 11, 13, 9)


def crc(state: int, word: int) -> int:
    state ^= word
    for _ in range(32):
        state = state >> 1 ^ _CASTAGNOLI * (state & 1)
    return state


def word_product(a: int, b: int) -> int:
    return _product(a, b, _WORD_MODULUS)


def aes_column(column: int, key: int) -> int:
    """A round on four equal columns, which the shifting of rows leaves as they are."""
    return _mixed(column.to_bytes(4, "little").translate(_aes_box()), _MIX) ^ key


def undo_aes_column(column: int, key: int) -> int:
    boxed = _mixed((column ^ key).to_bytes(4, "little"), _UNMIX).to_bytes(4)
    return int.from_bytes(bytes(map(_aes_box().index, boxed)))


def _product(a: int, b: int, modulus: int) -> int:
    result = 0
    while b:
        result ^= a * (b & 1)
        a, b = min(a << 1, a << 1 ^ modulus), b >> 1
    return result


def _mixed(column: bytes, factors: tuple[int, ...]) -> int:
    terms = (
        _product(byte, factors[at - row], _BYTE_MODULUS) << 8 * row
        for at, byte in enumerate(column)
        for row in range(4)
    )
    return reduce(xor, terms)


@cache
def _aes_box() -> bytes:
    powers = [1]  # of 3, which are all the bytes but zero
    for _ in range(254):
        powers.append(_product(powers[-1], 3, _BYTE_MODULUS))
    inverses = [0, *(powers[-powers.index(byte)] for byte in range(1, 256))]
    return bytes(_product(byte, 0x1F, 0x101) ^ 0x63 for byte in inverses)
