"""Translate a C prototype, as people write it, into the decompiler's own type names.

The result is built from the syntax tree and our tables, so none of the text passes through as is.
"""

import re
from dataclasses import dataclass
from typing import Any

from pycparser import CParser, c_ast

from nxrev_ghidra.errors import ToolError
from nxrev_ghidra.names import identifier
from nxrev_ghidra.records import Platform

_EXAMPLE = "int check(const char *input, size_t length)"
_MAX_PARAMETERS = 32
_MAX_ELEMENTS = 1 << 20
_NAMELESS = "__nameless"

# Each type: its other spellings. Digits count bytes. Sizes in braces go by the platform.
_SPELLINGS = {
    "void": "void, VOID",
    "bool": "bool, _Bool",
    "char": "char, CHAR",
    "code": "code",
    "FILE": "FILE",
    "size_t": "size_t, SIZE_T",
    "ssize_t": "ssize_t",
    "int1": "char signed, sbyte, schar, int8_t, i8, s8",
    "uint1": "char unsigned, byte, uchar, uint8_t, u8, BYTE, _BYTE, UCHAR",
    "int2": "short, int16_t, i16, s16",
    "uint2": "short unsigned, ushort, word, uint16_t, u16, WORD, _WORD",
    "int4": "int, int32_t, i32, s32, pid_t, BOOL, INT, LONG",
    "uint4": "unsigned, uint, dword, uint32_t, u32, DWORD, _DWORD, UINT, ULONG",
    "int8": "long long, longlong, int64_t, i64, s64",
    "uint8": "long long unsigned, ulonglong, qword, uint64_t, u64, QWORD, _QWORD",
    "int{long}": "long, off_t",
    "uint{long}": "long unsigned, ulong",
    "int{pointer}": "intptr_t, ptrdiff_t, time_t",
    "uint{pointer}": "uintptr_t",
    "wchar{wide}": "wchar_t, WCHAR",
    "float4": "float",
    "float8": "double",
    "float10": "double long, longdouble",
    "xunknown1": "undefined, undefined1",
    "xunknown2": "undefined2",
    "xunknown4": "undefined4",
    "xunknown8": "undefined8",
    "void *": "pointer, HANDLE, LPVOID, PVOID",
    "char *": "LPSTR, LPCSTR",
}
_TYPES = {name: ours for ours, names in _SPELLINGS.items() for name in names.split(", ")}
_MICROSOFT = {"__int8": "char", "__int16": "short", "__int32": "int", "__int64": "long long"}
_KEYWORDS = re.compile(
    r"void|char|short|int|long|float|double|(un)?signed|_Bool|struct|union|enum|__int128"
)
_NOISE = re.compile(
    r"/\*.*?\*/|//[^\n]*|__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)|\[\[\w+\]\]|`"
    r"|\b(?:const|volatile|register|extern|static|inline|(?:__)?restrict(?:__)?|_Noreturn"
    r"|(?:__)?noreturn|__(?:cdecl|stdcall|fastcall|thiscall)|WINAPI)\b",
    re.DOTALL,
)
_USED_AS_TYPE = re.compile(r"(?:^|[(,])\s*([A-Za-z_]\w*)(?=\s*\*|\s+\w)")


@dataclass(frozen=True)
class Prototype:
    name: str | None
    parameter_names: frozenset[str]  # those that were written
    signature: tuple[str, str]  # what comes before the name, and after it


def parse(text: str, platform: Platform) -> Prototype:
    declaration = _syntax_tree(text)
    sizes = {
        "pointer": platform.pointer_size,
        "long": platform.long_size,
        "wide": platform.wchar_size,
    }
    nodes = declaration.type.args.params if declaration.type.args else []
    if len(nodes) > _MAX_PARAMETERS:
        raise ToolError(f"A prototype can have {_MAX_PARAMETERS} parameters at most.")
    names: list[str] = []
    parameters = []
    for node in nodes:
        if isinstance(node, c_ast.EllipsisParam):
            parameters.append("...")
        elif isinstance(node, c_ast.ID):
            raise _unknown_type(node.name)
        elif _declare(kind := _decayed(node.type), "", sizes).strip() != "void":
            names.append(identifier(node.name or f"param_{len(names) + 1}"))
            parameters.append(_declare(kind, names[-1], sizes))
        elif len(nodes) > 1 or node.name:
            raise ToolError("A parameter cannot be void. Did you mean void *?")
    if len(set(names)) < len(names):
        raise ToolError("Two parameters have the same name.")
    result = _declare(declaration.type.type, "", sizes)
    if "[" in result or result == "code ":
        raise ToolError("The result cannot be an array or a function. Use a plain pointer.")
    name = None if declaration.name == _NAMELESS else declaration.name
    written = frozenset(filter(None, (getattr(node, "name", None) for node in nodes)))
    return Prototype(name, written, (result, f"({', '.join(parameters) or 'void'})"))


def _syntax_tree(text: str) -> Any:
    text = _NOISE.sub(" ", text).strip().rstrip("; \t\r\n")
    text = re.sub(r"\b__int\d+\b", lambda word: _MICROSOFT.get(word[0], word[0]), text)
    text = re.sub(r"(?<=\w)(::|\.)(?=\w)", "_", text).replace("&", "*")  # C++ and Go
    if re.fullmatch(r"[\w\s*,.()[\]]+", text, re.ASCII):
        types = {*_TYPES, *_USED_AS_TYPE.findall(text)} & {*re.findall(r"\w+", text)}
        prelude = "".join(f"typedef int {name};" for name in types if not _KEYWORDS.fullmatch(name))
        for source in (text, text.replace("(", f" {_NAMELESS}(", 1)):
            try:
                declarations = CParser().parse(f"{prelude} {source};").ext[prelude.count(";") :]
            except Exception:  # besides its own error: recursion, and assertions on odd C
                continue
            match declarations:
                case [c_ast.Decl(type=c_ast.FuncDecl()) as declaration]:
                    return declaration
    raise ToolError(f"That is not one C prototype. Write it like this: {_EXAMPLE}")


def _decayed(node: Any) -> Any:
    """An array or a function is passed as a pointer."""
    if isinstance(node, c_ast.ArrayDecl):
        return c_ast.PtrDecl([], node.type)
    return c_ast.PtrDecl([], node) if isinstance(node, c_ast.FuncDecl) else node


def _declare(node: Any, inner: str, sizes: dict[str, int]) -> str:
    """C's declarators read from the inside out: `inner` is what has been read so far."""
    if isinstance(node, c_ast.PtrDecl):
        return _declare(node.type, f"*{inner}", sizes)
    if isinstance(node, c_ast.FuncDecl):
        return f"code {inner}"
    if isinstance(node, c_ast.ArrayDecl):
        grouped = f"({inner})" if inner.startswith("*") else inner
        return _declare(node.type, f"{grouped}[{_length(node.dim)}]", sizes)
    if isinstance(node.type, c_ast.IdentifierType):
        spelling = _spelling(node.type.names)
    else:
        spelling = "int" if isinstance(node.type, c_ast.Enum) else f"struct {node.type.name}"
    if spelling in _TYPES:
        return f"{_TYPES[spelling].format_map(sizes)} {inner}"
    if inner.startswith("*"):  # no structure is known, but a pointer to one is still a pointer
        return f"void {inner}"
    raise _unknown_type(spelling)


def _spelling(words: list[str]) -> str:
    """One spelling for C's many: `unsigned long int` is `long unsigned`."""
    implied = {"int"} if "char" in words else {"int", "signed"}
    return " ".join(sorted(word for word in words if word not in implied)) or "int"


def _length(node: Any) -> int:
    text = node.value if isinstance(node, c_ast.Constant) else ""
    if re.fullmatch(r"0x[0-9a-fA-F]+|[1-9]\d*", text) and 0 < int(text, 0) <= _MAX_ELEMENTS:
        return int(text, 0)
    raise ToolError(f"An inner array's length must be a number from 1 to {_MAX_ELEMENTS}.")


def _unknown_type(name: str) -> ToolError:
    return ToolError(f"The type {name} is unknown. Use C's or stdint.h's types, or a pointer.")
