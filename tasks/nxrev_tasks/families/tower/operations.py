"""The operations of the language: what each gives, and its x86-64 code.

The code sets eax from eax and ecx. It may change ecx, edx, xmm0 and xmm1, and must not use the
stack, which a return chain runs on.
"""

import math
import operator
import struct
from collections.abc import Callable
from typing import NamedTuple

from nxrev_tasks.families.tower import fields

MASK = 0xFFFFFFFF
PRIME = (1 << 32) - 5
_TO_VECTORS = "660f6ec0 660f6ec9"  # movd xmm0, eax; movd xmm1, ecx

Compute = Callable[[int, int], int]


class MachineOperation(NamedTuple):
    compute: Compute  # the low 32 bits of its result count
    code: str


def _signed(number: int, bits: int) -> int:
    return number - (number >> bits - 1 << bits)


def _lanes(number: int, bits: int) -> list[int]:
    return [number >> at & (1 << bits) - 1 for at in range(0, 32, bits)]


def _vector(compute: Compute, *instructions: str) -> MachineOperation:
    """The instructions work on xmm0 and xmm1. Then: movd eax, xmm0"""
    return MachineOperation(compute, f"{_TO_VECTORS} {' '.join(instructions)} 660f7ec0")


def _by_lane(bits: int, compute: Compute, opcode: str) -> MachineOperation:
    def each(a: int, b: int) -> int:
        results = map(compute, _lanes(a, bits), _lanes(b, bits))
        return sum(result % (1 << bits) << bits * i for i, result in enumerate(results))

    return _vector(each, f"660f{opcode}c1")


def _ones(mask: int) -> list[int]:
    return [at for at in range(32) if mask >> at & 1]


def _extract(a: int, mask: int) -> int:
    return sum((a >> at & 1) << i for i, at in enumerate(_ones(mask)))


def _deposit(a: int, mask: int) -> int:
    return sum((a >> i & 1) << at for i, at in enumerate(_ones(mask)))


def _dot(a: int, b: int) -> int:
    pairs = zip(_lanes(a, 16), _lanes(b, 16), strict=True)
    return sum(_signed(x, 16) * _signed(y, 16) for x, y in pairs)


def _distance(a: int, b: int) -> int:
    return sum(map(abs, map(operator.sub, _lanes(a, 8), _lanes(b, 8))))


def _shuffle(a: int, order: int) -> int:
    picked = (a >> 8 * (at & 15) & 255 if at < 128 else 0 for at in _lanes(order, 8))
    return int.from_bytes(bytes(picked), "little")


def _find(a: int, b: int) -> int:
    """Where `b` first has a byte of `a`. Both end at a zero byte."""
    wanted, text = (each.to_bytes(4, "little").partition(b"\0")[0] for each in (a, b))
    return next((at for at, byte in enumerate(text) if byte in wanted), 16)


def _single(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])


def _scale(a: int, b: int) -> int:
    """`b` is the bits of a float between -1 and 1."""
    [factor] = struct.unpack("f", struct.pack("I", b))
    return int(_single(_single(_signed(a, 32)) * factor))


def _wrapped_product(a: int, b: int) -> int:
    return sum(divmod(sum(divmod(a * b, 1 << 32)), 1 << 32))


_TO_DOUBLES = "f2480f2ac0 f2480f2ac9"  # cvtsi2sd xmm0, rax; cvtsi2sd xmm1, rcx
_FROM_DOUBLE = "f2480f2cc0"  # cvttsd2si rax, xmm0
_CARRYLESS = "660f3a44c100"  # pclmulqdq xmm0, xmm1, 0
# psrlq xmm0, 32; pclmulqdq; movd ecx, xmm0; xor eax, ecx
_REDUCE = f"660f73d020 {_CARRYLESS} 660f7ec1 31c8"

OPERATIONS: dict[str, MachineOperation] = {
    "add": MachineOperation(operator.add, "01c8"),
    "sub": MachineOperation(operator.sub, "29c8"),
    "xor": MachineOperation(operator.xor, "31c8"),
    "and": MachineOperation(operator.and_, "21c8"),
    "or": MachineOperation(operator.or_, "09c8"),
    "mul": MachineOperation(operator.mul, "0fafc1"),
    "shl": MachineOperation(lambda a, b: a << (b & 31), "d3e0"),
    "shr": MachineOperation(lambda a, b: a >> (b & 31), "d3e8"),
    "rol": MachineOperation(lambda a, b: a << (b & 31) | a >> (-b & 31), "d3c0"),
    "mod": MachineOperation(operator.mod, "31d2 f7f1 89d0"),  # xor edx, edx; div ecx; mov eax, edx
    "eq": MachineOperation(operator.eq, "39c8 0f94c0 0fb6c0"),  # cmp; sete al; movzx eax, al
    "below": MachineOperation(lambda a, b: -(a < b), "39c8 19c0"),  # cmp; sbb eax, eax
    # The others belong to one or two lead steps each.
    "div": MachineOperation(operator.floordiv, "31d2 f7f1"),
    # mul ecx; add eax, edx; adc eax, 0
    "mul_wrapped": MachineOperation(_wrapped_product, "f7e1 01d0 83d000"),
    # imul rax, rcx; mov ecx, PRIME; xor edx, edx; div rcx; mov eax, edx
    "mul_prime": MachineOperation(
        lambda a, b: a * b % PRIME, "480fafc1 b9fbffffff 31d2 48f7f1 89d0"
    ),
    # xor edx, edx; xchg eax, edx; div ecx. It needs a < b.
    "fraction": MachineOperation(lambda a, b: (a << 32) // b, "31d2 92 f7f1"),
    "bit": MachineOperation(lambda a, b: -(a >> (b & 31) & 1), "0fa3c8 19c0"),  # bt; sbb
    "flip": MachineOperation(lambda a, b: a ^ 1 << (b & 31), "0fbbc8"),  # btc
    "and_not": MachineOperation(lambda a, b: a & ~b, "c4e270f2c0"),  # andn
    # popcnt eax, eax; popcnt ecx, ecx; add
    "count_ones": MachineOperation(
        lambda a, b: (a << 32 | b).bit_count(), "f30fb8c0 f30fb8c9 01c8"
    ),
    "top_bit": MachineOperation(lambda a, b: (a | b).bit_length() - 1, "09c8 0fbdc0"),  # or; bsr
    "low_bit": MachineOperation(lambda a, b: _ones(a | b)[0], "09c8 0fbcc0"),  # or; bsf
    "extract": MachineOperation(_extract, "c4e27af5c1"),  # pext
    "deposit": MachineOperation(_deposit, "c4e27bf5c1"),  # pdep
    "crc": MachineOperation(fields.crc, "f20f38f1c1"),  # crc32
    "quotient": MachineOperation(operator.floordiv, f"{_TO_DOUBLES} f20f5ec1 {_FROM_DOUBLE}"),
    # addsd; sqrtsd
    "root_of_sum": MachineOperation(
        lambda a, b: math.isqrt(a + b), f"{_TO_DOUBLES} f20f58c1 f20f51c0 {_FROM_DOUBLE}"
    ),
    # cvtsi2ss xmm0, eax; movd xmm1, ecx; mulss; cvttss2si eax, xmm0
    "scale": MachineOperation(_scale, "f30f2ac0 660f6ec9 f30f59c1 f30f2cc0"),
    # The product, then mov ecx, its low terms; movd xmm1, ecx; and two reductions.
    "mul_field": MachineOperation(
        fields.word_product,
        f"{_TO_VECTORS} {_CARRYLESS} 660f7ec0 b98d000000 660f6ec9 {_REDUCE} {_REDUCE}",
    ),
    # pcmpistri xmm0, xmm1, 0; mov eax, ecx
    "find_byte": MachineOperation(_find, f"{_TO_VECTORS} 660f3a63c100 89c8"),
    "aes": _vector(fields.aes_column, "660f70c000", "660f38dcc1"),  # pshufd xmm0, xmm0, 0; aesenc
    "dot_halves": _vector(_dot, "660ff5c1"),  # pmaddwd
    "distance": _vector(_distance, "660ff6c1"),  # psadbw
    "shuffle": _vector(_shuffle, "660f3800c1"),  # pshufb
    "add_bytes": _by_lane(8, operator.add, "fc"),  # paddb
    "sub_bytes": _by_lane(8, operator.sub, "f8"),  # psubb
    "min_bytes": _by_lane(8, min, "da"),  # pminub
    "max_bytes": _by_lane(8, max, "de"),  # pmaxub
    "sign_bytes": _by_lane(8, lambda a, b: -a if b > 127 else a * (b > 0), "3808"),  # psignb
    "mul_halves": _by_lane(16, operator.mul, "d5"),  # pmullw
    "sub_halves": _by_lane(16, operator.sub, "f9"),  # psubw
    "max_halves": _by_lane(16, max, "383e"),  # pmaxuw
    "add_capped": _by_lane(16, lambda a, b: min(a + b, 0xFFFF), "dd"),  # paddusw
    "sub_capped": _by_lane(16, lambda a, b: max(a - b, 0), "d9"),  # psubusw
    "min": _by_lane(32, min, "383b"),  # pminud
    "max": _by_lane(32, max, "383f"),  # pmaxud
    "min_signed": _by_lane(32, lambda a, b: min(_signed(a, 32), _signed(b, 32)), "3839"),  # pminsd
}
