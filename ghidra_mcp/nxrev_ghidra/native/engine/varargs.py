"""Bring back the arguments of a printf or scanf that the decompiler left out.

It takes a register for a variable argument only if nothing else uses the value, so it drops
the `n` of `if (n > 9) printf("%d", n)`. The format says what is passed.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from nxrev_ghidra import literals
from nxrev_ghidra.records import Flow, Function, Instruction

_TAIL = "char *format, ...)"
_CONVERSION = re.compile(r"%([-+ #'\d.*]*)(hh|h|ll|l|z|j|t|)(\[\^?.[^\]]*\]|.?)", re.DOTALL)
_INTEGERS = {"l": "c_long", "ll": "int8", "j": "int8", "z": "size_t", "t": "ssize_t"}
_OTHERS = {"s": "char *", "p": "void *", "n": "void *"} | dict.fromkeys("aefgAEFG", "float8")
_PIECE = re.compile(rf"{literals.QUOTED}|[(),]")


def argument_types(text: str, scans: bool) -> list[str] | None:
    """In the console's dialect. None if the format has a part that is not understood."""
    types = []
    for flags, size, letter in _CONVERSION.findall(text):
        if letter == "%":
            continue
        if not letter or letter[0] not in (*"diouxXc", *_OTHERS, *"[" * scans):
            return None
        if scans:
            types += ["void *"] * ("*" not in flags)
        else:
            types += ["int4"] * flags.count("*")
            types.append(_OTHERS.get(letter) or _INTEGERS.get(size, "int4"))
    return types


def short_calls(
    code: str,
    body: Sequence[Instruction],
    strings: Mapping[int, bytes],
    callees: Mapping[int, Function],
) -> Iterator[tuple[int, str]]:
    """The address and full declaration of each call that `code` shows with too few arguments."""
    joins = {i.target for i in body}
    texts: list[bytes] = []  # named on the only way to this instruction, since the last call
    for i in body:
        if i.address in joins:
            texts = []
        texts += [strings[at] for at in i.references if b"%" in strings.get(at, b"")]
        callee = callees.get(i.address)
        # A declaration cannot say that the call never returns.
        result, parameters = (callee and callee.returns and callee.prototype) or ("", "")
        if callee and parameters.endswith(_TAIL) and len(texts) == 1:
            types = argument_types(texts[0].decode(errors="replace"), "scanf" in callee.name)
            if types and _fewest_after(code, literals.literal(texts[0])) in range(len(types)):
                named = ", ".join(f"{kind} value_{index}" for index, kind in enumerate(types))
                yield i.address, f"{result} call{parameters.replace('...', named)}"
        if i.flow not in (Flow.NEXT, Flow.PADDING):
            texts = []


def _fewest_after(code: str, literal: str) -> int | None:
    """How many arguments follow the literal, in the call with the fewest."""
    counts = []
    for use in re.finditer(re.escape(literal) + r"(?=\s*[,)])", code):
        depth = count = 0
        for piece in _PIECE.finditer(code, use.end()):
            depth += {"(": 1, ")": -1}.get(piece[0], 0)
            count += piece[0] == "," and depth == 0
            if depth < 0:
                break
        counts.append(count)
    return min(counts, default=None)
