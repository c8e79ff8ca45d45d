"""What AArch64 instructions do to registers, and how Linux passes values on it."""

import re
from functools import lru_cache

from nxrev_ghidra.native.conventions import Convention, Effects, KernelEntry, MemoryOperand
from nxrev_ghidra.records import Platform

REGISTER_WIDTHS = {"b": 1, "h": 2, "w": 4, "s": 4, "x": 8, "d": 8, "q": 16, "v": 16}
SUFFIX_WIDTHS = {"b": 1, "h": 2, "w": 4}

_X, _Q = tuple(f"x{n}" for n in range(31)), tuple(f"q{n}" for n in range(8))
_CONVENTION = Convention(_X[:8], _Q, ("x0", "q0"), "sp", "x29", 0)
_KEPT = dict.fromkeys(_X[1:], 8) | dict.fromkeys(_Q, 16)
_KERNEL = KernelEntry("AArch64", "x8", _X[:6], "x0", 8, "void CallSupervisor(number)", _KEPT)

_REGISTER = re.compile(r"\b(?:[wxbhsdqv]\d\d?|sp)\b")
_ONLY_READS = re.compile(r"st(?!l?x).*|f?c?cm[pn]e?|tst|prfm|[ct]bn?z|bl?r.*|ret.*|msr|dc|ic")
_CHANGES_PART = re.compile(r"movk|bfi|bfxil|bfm|f?ml[as]|cas.*|bsl|bi[tf]")
_MEMORY = re.compile(r"\[(\w+)(?:, #(-?\w+))?[^\]]*\](!?)(?:, #(-?\w+))?")
_SETS = re.compile(r"(mov|add|sub) (\w+)(?:, ([a-z]\w+))?(?:, #(-?\w+)(, lsl #12)?)?")


def convention(platform: Platform) -> Convention:
    return _CONVENTION


def kernel_entry(platform: Platform, text: str) -> KernelEntry | None:
    return _KERNEL if text.startswith("svc ") else None


def _whole(name: str) -> str:
    if name.endswith("zr"):
        return ""
    return name if name == "sp" else ("x" if name[0] in "wx" else "q") + name[1:]


@lru_cache(maxsize=1 << 14)
def effects(text: str, pointer_size: int) -> Effects:
    verb, _, rest = text.partition(" ")
    if verb == "svc":
        return Effects({}, frozenset(["x0"]))
    named = _REGISTER.findall(rest)
    is_pair = bool(re.fullmatch(r"(ld|st)(n|a?x)?p(sw)?", verb))
    targets = 0 if _ONLY_READS.fullmatch(verb) or rest[1:3] == "zr" else 1 + is_pair
    if targets and "{" in rest.partition(",")[0]:  # a list of vectors
        targets = len(_REGISTER.findall(rest.partition("}")[0]))
    reads: dict[str, int] = {}
    for name in named[0 if _CHANGES_PART.fullmatch(verb) else targets :]:
        width = 8 if name == "sp" else REGISTER_WIDTHS[name[0]]
        reads[_whole(name)] = max(width, reads.get(_whole(name), 0))
    writes = frozenset(map(_whole, named[:targets]))

    operand = sets = None
    if verb.startswith(("ld", "st")) and (access := _MEMORY.search(rest)):
        width = SUFFIX_WIDTHS.get(verb[-1]) or REGISTER_WIDTHS.get(rest[0], 16)
        operand = MemoryOperand(access[1], int(access[2] or "0", 0), width * (1 + is_pair))
        if access[3] or access[4]:
            writes |= {access[1]}
            sets = access[1], access[1], int(access[4] or access[2] or "0", 0)
    elif simple := _SETS.fullmatch(text):
        number = int(simple[4] or "0", 0) << 12 * bool(simple[5])
        sets = _whole(simple[2]), _whole(simple[3] or "xzr"), -number if verb == "sub" else number
        if verb == "add" and sets[0] != "sp":
            operand = MemoryOperand(sets[1], number, 0)
    return Effects(reads, writes, operand, verb.startswith("st"), verb.startswith("ld"), "", sets)
