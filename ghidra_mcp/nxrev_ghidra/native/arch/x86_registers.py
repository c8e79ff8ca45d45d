"""What x86 instructions do to registers, and how its platforms pass values."""

import re
from functools import lru_cache

from nxrev_ghidra.native.conventions import X87_TOP, Convention, Effects, KernelEntry, MemoryOperand
from nxrev_ghidra.records import Platform

WIDTHS = {"byte": 1, "word": 2, "dword": 4, "qword": 8, "xmmword": 16, "ymmword": 32}

_XMM = tuple(f"XMM{n}_Qa" for n in range(16))
_SYSTEM_V = Convention(
    ("RDI", "RSI", "RDX", "RCX", "R8", "R9"), _XMM[:8], ("RAX", _XMM[0], X87_TOP), "RSP", "RBP", 8
)
_WINDOWS = Convention(
    ("RCX", "RDX", "R8", "R9"), _XMM[:4], ("RAX", _XMM[0]), "RSP", "RBP", 40, by_position=True
)
_I386 = Convention(("EAX", "ECX", "EDX"), (), ("EAX", X87_TOP), "ESP", "EBP", 4, optional=True)

_ARGUMENTS_64 = ("RDI", "RSI", "RDX", "R10", "R8", "R9")
_KEPT_64 = dict.fromkeys((*_ARGUMENTS_64, "RBX", "XMM0_Qa", "XMM0_Qb"), 8)
_KERNEL_64 = KernelEntry("x86-64", "RAX", _ARGUMENTS_64, "RAX", 8, "void syscall()", _KEPT_64)
_ARGUMENTS_32 = ("EBX", "ECX", "EDX", "ESI", "EDI", "EBP")
_KERNEL_32 = KernelEntry(
    "x86", "EAX", _ARGUMENTS_32, "EAX", 4, "void syscall()", dict.fromkeys(_ARGUMENTS_32, 4)
)
_KERNEL_32_IN_64 = _KERNEL_32._replace(kept=_KEPT_64 | {"RCX": 8})
_ENTRIES_32 = ("int 0x80", "call dword ptr gs:[0x10]")

_OVERWRITES = re.compile(
    r"v?(mov|cvt|pshuf[dhl]|sqrt|round|pmov|pextr|pinsr|rcp|rsqrt|lddqu|p?broadcast).*"
    r"|lea|pop|set.*|bs[fr]|(pop|[lt]z)cnt|rd(rand|seed)|f(n?st|ist).*|(stos|lods)."
)
_ONLY_READS = re.compile(
    r"cmp|test|bt|push|call|j.*|i?div|mul|v?u?comis.|v?ptest|f.*|prefetch.*|out|(cmps|scas)."
)
_CLEARS = re.compile(r"xor|sub|sbb|v?(pxor|xorp.|pcmpeq.|psub.)")  # if both sources are the same
# verb: the registers that it reads and writes without naming them
_UNNAMED = {
    **dict.fromkeys(("cwd", "cdq", "cqo"), ("a", "d")),
    **dict.fromkeys(("cbw", "cwde", "cdqe", "cmpxchg"), ("a", "a")),
    **dict.fromkeys(("mul", "imul"), ("a", "ad")),
    **dict.fromkeys(("div", "idiv"), ("ad", "ad")),
    **dict.fromkeys(("loop", "loope", "loopne"), ("c", "c")),
    **dict.fromkeys(("jrcxz", "jecxz"), ("c", "")),
    **dict.fromkeys(("rdtsc", "rdtscp", "xgetbv"), ("", "acd")),
    **dict.fromkeys(("cmpxchg8b", "cmpxchg16b"), ("abcd", "ad")),
    **dict.fromkeys(("lahf", "xlatb"), ("", "a")),
    **dict.fromkeys(("pcmpistri", "vpcmpistri", "pcmpestri"), ("", "c")),
    "cpuid": ("a", "abcd"),
    "syscall": ("", "ac"),
    "int": ("", "a"),
}
_UNNAMED_WIDTHS = {"cwd": 2, "cdq": 4, "cbw": 1, "cwde": 2, "cdqe": 4, "cpuid": 4}
_MEMORY = re.compile(r"\[([a-z]\w+)(?: \+ [a-z][\w*]+)?(?: ([+-]) (\d\w*))?\]")
_NUMBER = re.compile(r"-?(0x[0-9a-f]+|\d+)")


def _names(prefix: str) -> dict[str, tuple[str, int]]:
    """Each spelling of a register: the whole register, and the bytes of it that are named."""
    found = {f"{kind}mm{n}": (_XMM[n], 16) for kind in "xy" for n in range(16)}
    for name in ("ax", "bx", "cx", "dx", "si", "di", "bp", "sp"):
        parts = {f"r{name}": 8, f"e{name}": 4, name: 2, f"{name.removesuffix('x')}l": 1}
        parts |= {f"{name[0]}h": 2} if name.endswith("x") else {}
        found |= {part: (prefix + name.upper(), width) for part, width in parts.items()}
    for n in range(8, 16):
        widths = {"": 8, "d": 4, "w": 2, "b": 1}
        found |= {f"r{n}{suffix}": (f"R{n}", width) for suffix, width in widths.items()}
    return found


_NAMES = {8: _names("R"), 4: _names("E")}


def convention(platform: Platform) -> Convention:
    if platform.pointer_size == 4:
        return _I386
    return _WINDOWS if platform.is_windows else _SYSTEM_V


def kernel_entry(platform: Platform, text: str) -> KernelEntry | None:
    if platform.pointer_size == 4:
        return _KERNEL_32 if text in _ENTRIES_32 else None
    if text == "syscall":
        windows = _KERNEL_64._replace(kernel="", arguments=("R10", "RDX", "R8", "R9"))
        return windows if platform.is_windows else _KERNEL_64
    return _KERNEL_32_IN_64 if text == "int 0x80" else None


@lru_cache(maxsize=1 << 14)
def effects(text: str, pointer_size: int) -> Effects:
    names = _NAMES[pointer_size]
    text = re.sub(r"^(lock|notrack|bnd) ", "", text)
    repeats = text.startswith("rep") and " " in text
    verb, _, rest = (text.partition(" ")[2] if repeats else text).partition(" ")
    if verb == "nop":
        return Effects({}, frozenset())
    operands = rest.split(", ") if rest else []
    first, last = (operands[0], operands[-1]) if operands else ("", "")
    has_three = len(operands) > 2 and not verb.startswith(("sh", "pal", "cmp", "vfm", "vfn"))
    overwrites = has_three or bool(_OVERWRITES.fullmatch(verb))
    changes = overwrites or not (
        _ONLY_READS.fullmatch(verb) or (verb, len(operands)) == ("imul", 1)
    )
    clears = len(operands) > 1 and operands[-2] == last and bool(_CLEARS.fullmatch(verb))
    clears |= (verb, last) in (("or", "0xffffffff"), ("or", "0xffffffffffffffff"), ("and", "0"))
    target, size = names.get(first) or ("", WIDTHS.get(rest.partition(" ")[0], pointer_size))
    pushed = target if verb == "push" else ""

    reads: dict[str, int] = {}
    sources = operands[1:] if target and (overwrites or pushed) else operands
    for word in () if clears and target else re.findall(r"\w+", " ".join(sources)):
        if word in names:
            register, width = names[word]
            width = _scalar_width(verb) if width == 16 else min(width, size if verb == "lea" else 8)
            reads[register] = max(width, reads.get(register, 0))
    writes = {target} if target and changes else set()
    writes |= {names[last][0]} if verb in ("xchg", "xadd") and last in names else set()
    writes |= {names[operands[1]][0]} if verb == "mulx" else set()
    if re.fullmatch(r"(movs|stos|lods|cmps|scas)[bwdq]", verb) and "xmm" not in rest:
        writes |= {names[word][0] for word in re.findall(r"\[([er][sd]i)\]", rest)}
    if re.fullmatch(r"fi?ld(?!cw|env).*", verb):
        writes.add(X87_TOP)
    elif re.fullmatch(r"fi?(stt?p?|add.*|sub.*|mul.*|div.*|u?com.*|xch|chs|abs|sqrt)", verb):
        reads[X87_TOP] = 10
    unnamed = ("c", "c") if repeats else _UNNAMED.get(verb, ("", ""))
    if verb == "imul" and len(operands) > 1:
        unnamed = ("", "")
    elif size == 1 and verb.endswith(("mul", "div")):
        unnamed = ("a", "a")
    width = pointer_size if repeats else _UNNAMED_WIDTHS.get(verb, min(size, pointer_size))
    reads |= {names[f"e{letter}x"][0]: width for letter in unnamed[0]}
    writes |= {names[f"e{letter}x"][0] for letter in unnamed[1]}

    operand, stores = None, "[" in first and changes
    if (access := _MEMORY.search(rest)) and access[1] in names:
        kind = re.search(r"(\w+) ptr", rest)
        offset = int(access[2] + access[3], 0) if access[2] else 0
        operand = MemoryOperand(names[access[1]][0], offset, WIDTHS.get(kind[1], 8) if kind else 0)
    loads = "[" in rest and verb != "lea" and not (stores and overwrites)
    sets = _sets(verb, target, last, operand, pointer_size)
    sets = (target, "", 0) if clears and verb in ("xor", "sub") else sets
    return Effects(reads, frozenset(writes), operand, stores, loads, pushed, sets)


def _scalar_width(verb: str) -> int:
    """16 where an instruction does not tell floats from doubles."""
    if scalar := re.fullmatch(r"v?cvtt?s([sd])2.*|(?!p).*s([sd])|v?mov([dq])", verb):
        return 8 if "d" in scalar.groups()[:2] or scalar[3] == "q" else 4
    return 16


def _sets(
    verb: str, target: str, source: str, operand: MemoryOperand | None, pointer_size: int
) -> tuple[str, str, int] | None:
    names = _NAMES[pointer_size]
    stack = names["esp"][0]
    if verb in ("push", "pop"):
        return stack, stack, pointer_size if verb == "pop" else -pointer_size
    if verb == "leave":
        return stack, names["ebp"][0], pointer_size
    if verb == "lea" and operand and not re.search(r"\+ [a-z]", source):
        return target, operand.base, operand.offset
    if target and verb == "mov" and source in names:
        return target, names[source][0], 0
    if target and verb in ("mov", "add", "sub") and _NUMBER.fullmatch(source):
        number = int(source, 0)
        if verb == "mov":
            return target, "", number
        number -= 256**pointer_size * (number >= 256**pointer_size // 2)
        return target, target, number if verb == "add" else -number
    return None
