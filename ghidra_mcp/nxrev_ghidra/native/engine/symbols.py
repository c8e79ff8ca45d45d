"""Put the program's names and strings into the console's C, in place of aliases and numbers."""

import re
from bisect import bisect_left
from collections.abc import Mapping

from nxrev_ghidra.literals import QUOTED, WideText, literal
from nxrev_ghidra.native.analysis.data import MAX_LITERAL
from nxrev_ghidra.native.engine import ctext
from nxrev_ghidra.native.engine.scope import FunctionScope

_PIECE = re.compile(
    rf"/\*.*?\*/|{QUOTED}|case \w+:"
    r"|(?P<cast>\(\w+ \*+\) ?)?\b(?P<number>0x[0-9a-f]{4,16})\b"
    r"|(?<=[(,])nx(?P<text>[0-9a-f]+)_ \+ (?P<skipped>0x[0-9a-f]+|\d+)(?=[,)])"
    r"|&?\bnx(?P<whole>[0-9a-f]+)_(?![.\w])",
    re.DOTALL,
)
_SHORT_TEXT = 4  # bytes, with the terminator
_TABLE_REACH = 0x1000  # how far from a table its address may be once an index is added in


def reword(scope: FunctionScope, code: str, renames: Mapping[str, str]) -> str:
    program, subject = scope.program, scope.subject
    names = {
        at: f.name if at in program.functions or f is subject else program.label(at)
        for at, f in scope.functions.items()
    }
    for at, variable in scope.variables.items():
        text = scope.data.go_literals.get(at)
        names[at] = program.global_names.get(at, literal(text) if text else variable.name)
    shadows = {*program.local_names.get(subject.address, {}).values()}
    shadows |= {*re.findall(r"(?<=[ *])\w+(?=[,)])", "".join(subject.prototype or ()))}
    names = {at: "::" * (name in shadows) + name for at, name in names.items()}
    local_names = {f"DAT_{at:08x}": name for at, name in program.global_names.items()}
    code = _PIECE.sub(_Constants(scope).reword, scope.kernel_calls.named(code))
    # A table whose first bytes happen to read as a few letters is no string.
    for at, variable in scope.variables.items():
        if variable.is_text and variable.size <= _SHORT_TEXT:
            indexed = re.escape(literal(scope.data.strings[at])) + r"(?=\[| \+ \(*[a-z*])"
            code = re.sub(indexed, f"(&DAT_{at:08x})", code)
    return ctext.tidy(code, names, local_names | dict(renames), scope.image.platform.long_size)


class _Constants:
    """The decompiler shows a string only in memory that it may fold, and misses some addresses."""

    def __init__(self, scope: FunctionScope) -> None:
        self._scope, self._image = scope, scope.image
        self._taken = sorted({i.constant for i in scope.instructions if i.constant is not None})
        plain = (i.text for i in scope.instructions if not i.references)
        self._numbers = {int(n, 16) for text in plain for n in re.findall(r"0x[0-9a-f]+", text)}

    def reword(self, piece: re.Match[str]) -> str:
        if piece["number"]:
            return self._address(piece) or piece[0]
        address = int(piece["text"] or piece["whole"] or "0", 16)
        variable = self._scope.variables.get(address)
        is_passed = address in self._scope.texts and piece.string[piece.end() :][:1] in ",)"
        is_passed &= piece[0].startswith("&")
        is_text = is_passed or (variable and variable.is_text)
        if not is_text or address in self._scope.program.global_names:
            return piece[0]
        if piece["text"] and isinstance(self._scope.data.strings[address], WideText):
            return f"{self._literal(address) or ctext.alias(address)} + {piece['skipped']}"
        return self._literal(address + int(piece["skipped"] or "0", 0)) or piece[0]

    def _literal(self, address: int) -> str:
        scope, segment = self._scope, self._image.segment_at(address)
        text = scope.texts.get(address, scope.data.text_at(address))
        if text is None or not segment or segment.writable or len(text) > MAX_LITERAL:
            return ""
        stores = scope.protection.stores_into(range(address, address + len(text) + 1))
        return "" if stores else literal(text)

    def _address(self, piece: re.Match[str]) -> str:
        address, cast, scope = int(piece["number"], 16), piece["cast"] or "", self._scope
        if not self._image.segment_at(address) or address in self._numbers:
            return ""
        index = bisect_left(self._taken, address - _TABLE_REACH)
        if not any(at <= address + _TABLE_REACH for at in self._taken[index : index + 1]):
            return ""
        before, after = piece.string[: piece.start()].rstrip()[-2:], piece.string[piece.end() :][:3]
        is_argument = before[-1:] in "(," and after[:1] in ",)"
        if is_argument and address in scope.texts and (text := self._literal(address)):
            return text
        # Without relocations an address is a number like any other, but for how it is used.
        is_compared = before in ("==", "!=", " <", "<=") or after.strip() in ("==", "!=", "<", "<=")
        is_mixed = before[-1:] in "^&|*" or after.strip() in ("^", "&", "|", "*")
        if not (self._image.relocatable or cast) and (is_compared or is_mixed):
            return ""
        word = f"(int{self._image.platform.pointer_size})"
        variable = scope.data.variable_at(address)
        if variable and variable.address in scope.variables:
            name, offset = ctext.alias(variable.address), address - variable.address
            if not offset:
                return f"{cast or word}&{name}"
            if not variable.name.startswith("DAT_"):
                return f"{cast}({word}&{name} + {offset:#x})"
        text = self._literal(address) if is_argument else ""
        name = f"&DAT_{address:08x}"
        return (
            f"{cast}{name} /* {text.replace('*/', '* /')} */"
            if text[2:-1]
            else (cast or word) + name
        )
