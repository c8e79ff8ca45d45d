"""The arguments that a format of printf or scanf asks for."""

import re

_TAIL = re.compile(r"(char|c_wchar) \*\w*(format|fmt)\w*, \.\.\.\)", re.IGNORECASE)
_CONVERSION = re.compile(r"%([-+ #'\d.*]*)(hh|h|ll|l|z|j|t|)(\[\^?.[^\]]*\]|.?)", re.DOTALL)
_INTEGERS = {"l": "c_long", "ll": "int8", "j": "int8", "z": "size_t", "t": "ssize_t"}
_OTHERS = {"s": "char *", "p": "void *", "n": "void *"} | dict.fromkeys("aefgAEFG", "float8")


def takes_format(parameters: str) -> bool:
    return bool(_TAIL.search(parameters))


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
