"""Prototypes of the C library and of Windows, and Linux's system calls, from `tables/`.

The types are the console's, whose names count bytes: int4 is int. For the others, see `typedefs`.
"""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from nxrev_ghidra.records import Platform

_TABLES = Path(__file__).with_name("tables")
_DECLARATION = re.compile(r"(?m)^(noreturn )?(\w+ \**)([\w|]+)(\(.*)")
_VARIANT = re.compile(r"__(isoc99_|isoc23_|libc_|xpg_)?")
_THROWER = re.compile(r"_ZN?St(3__1)?\d+(__throw_|__glibcxx_assert_fail|rethrow_exception).*")
_KERNELS = ("x86-64", "x86", "AArch64")  # the columns of system_calls.txt


class SystemCall(NamedTuple):
    name: str
    arguments: int

    @property
    def returns(self) -> bool:
        return self.name not in ("exit", "exit_group", "sigreturn", "rt_sigreturn")


@cache
def declarations(windows: bool) -> dict[str, tuple[str, str, bool]]:
    """Name: what comes before it and after it, and whether the function returns."""
    # Windows declares printf and its like inline, and libraries bring further POSIX functions.
    files = ["linux.txt", *["windows.txt"] * windows, "runtime.txt"]
    text = "".join((_TABLES / name).read_text() for name in files)
    return {
        name: (result, parameters, not fatal)
        for fatal, result, names, parameters in _DECLARATION.findall(text)
        for name in names.split("|")
    }


def _declaration(platform: Platform, name: str) -> tuple[str, str, bool] | None:
    table, variant = declarations(platform.is_windows), _VARIANT.match(name)
    return table.get(name) or (table.get(name[variant.end() :]) if variant else None)


def prototype(platform: Platform, name: str) -> tuple[str, str] | None:
    found = _declaration(platform, name)
    return found[:2] if found else None


def never_returns(platform: Platform, name: str) -> bool:
    found = _declaration(platform, name)
    return not found[2] if found else bool(_THROWER.fullmatch(name))


@cache
def system_calls(kernel: str) -> dict[int, SystemCall]:
    lines = (_TABLES / "system_calls.txt").read_text().splitlines()
    column, count = 3 + _KERNELS.index(kernel), 2 if kernel == "x86" else 1
    rows = (line.split() for line in lines if not line.startswith("#"))
    return {int(r[column]): SystemCall(r[0], int(r[count])) for r in rows if r[column] != "-"}


def typedefs(platform: Platform) -> list[str]:
    word, long = platform.pointer_size, platform.long_size
    long_double = "float10" if platform.processor == "x86" else "float16"
    pairs = {
        "c_complexf": ("float4", "real", "imaginary"),
        "c_complex": ("float8", "real", "imaginary"),
        "c_complexl": (long_double, "real", "imaginary"),
        "c_ldiv": (f"int{long}", "quot", "rem"),
        "c_lldiv": ("int8", "quot", "rem"),
    }
    return [
        *(f"typedef uint{word} size_t;", f"typedef int{word} ssize_t;"),
        *(f"typedef int{long} c_long;", f"typedef uint{long} c_ulong;"),
        *(f"typedef wchar{platform.wchar_size} c_wchar;", f"typedef {long_double} c_longdouble;"),
        "typedef xunknown1 FILE;",
        *(f"struct {name} {{ {kind} {a}; {kind} {b}; }};" for name, (kind, a, b) in pairs.items()),
    ]
