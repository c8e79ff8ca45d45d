"""Reword the console's C as Ghidra's window shows it.

The console's type names count bytes: a model would take its `int8` for eight bits.
"""

import re
from collections.abc import Mapping

from nxrev_ghidra.literals import QUOTED

ALIAS = re.compile(r"nx([0-9a-f]+)_")
_TYPES = {
    **{"int1": "sbyte", "int2": "short", "int4": "int", "int8": "long", "int16": "int128"},
    **{"uint1": "byte", "uint2": "ushort", "uint4": "uint", "uint8": "ulong", "uint16": "uint128"},
    **{"float4": "float", "float8": "double", "float10": "longdouble", "float16": "float128"},
    **{"c_long": "long", "c_ulong": "ulong", "wchar2": "wchar_t", "wchar4": "wchar_t"},
    **{"c_wchar": "wchar_t", "c_longdouble": "longdouble", "c_ldiv": "ldiv_t"},
    **{"c_lldiv": "lldiv_t", "c_complexf": "complex_float", "c_complex": "complex_double"},
    "c_complexl": "complex_longdouble",
}
_WHERE_LONG_IS_SHORT = {"int8": "longlong", "uint8": "ulonglong"}
_LITERAL = re.compile(r'[LuU]?"')
_RENAMES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?:xunknown|unkbyte)(\d+)", r"undefined\1"),
        (r"_?[a-zA-Z]*Ram0*([0-9a-f]{8,})", r"DAT_\1"),
        (r"func_0x0*([0-9a-f]{8,})", r"FUN_\1"),
        (r"code_r0x0*([0-9a-f]{8,})", r"LAB_\1"),
        (r"([pa]*)x(Var\d+|Stack_?[0-9a-f]+)", r"\1u\2"),
    ]
]
# Literals are matched only so that the words inside them are passed over.
_TOKEN = re.compile(
    rf"(?P<comment>/\*.*?\*/)|{QUOTED}|(?P<ampersand>&(?=\w))?(?P<word>\w+)",
    re.DOTALL,
)


def alias(address: int) -> str:
    """What the console calls the function or variable at `address`."""
    return f"nx{address:x}_"


def temporaries(listing: str) -> dict[str, str]:
    """From `print map`: where each temporary is first set, which outlasts its number and type."""
    rows = re.findall(r"(?m)^(\w+Var\d+) : (%\w+|\w).* : ram: (\w+)", listing)
    return {tidy(name, {}, {}): f"{storage} {place}" for name, storage, place in rows}


def tidy(
    text: str, symbols: Mapping[int, str], local_names: Mapping[str, str], long_size: int = 8
) -> str:
    """`symbols` gives the name, or the string literal, for the alias of each address."""
    types = _TYPES if long_size == 8 else _TYPES | _WHERE_LONG_IS_SHORT

    def named(words: str) -> str:
        return ALIAS.sub(lambda alias: symbols.get(int(alias[1], 16), alias[0]), words)

    def reword(token: re.Match[str]) -> str:
        ampersand, word = token["ampersand"] or "", token["word"]
        if word is None:
            return named(token[0]) if token["comment"] else token[0]
        if ALIAS.search(word):
            name = named(word)
            return name if _LITERAL.match(name) else ampersand + name
        for pattern, replacement in _RENAMES:
            if match := pattern.fullmatch(word):
                word = match.expand(replacement)
                break
        return ampersand + local_names.get(word, types.get(word, word))

    lines = (line.rstrip() for line in _TOKEN.sub(reword, text).splitlines())
    return "\n".join(line for line in lines if line)
