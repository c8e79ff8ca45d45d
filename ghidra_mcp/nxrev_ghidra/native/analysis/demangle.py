"""Demangle names: GCC's with libstdc++'s demangler, as objdump does, of which libreoxide holds a
copy; Rust's and Microsoft's with LLVM's.

A crafted name can crash them or make them run for ever, so they work in a child process: this file,
run as a script.
"""

import ctypes
import re
import resource
import signal
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

_MANGLED = re.compile(r"_[ZR][\w.$]{1,1000}|\?[\w?@$<>.-]{1,1000}", re.ASCII)
_DECLARATION = re.compile(r".*?[\w>=<\])+*/!&|^%~-]\(((?:[^()]|\([^()]*\))*)\)(?: const)?")
_METHOD = re.compile(r"_ZN|\?[^ ]*?@@[AEIMQU]E")
_PLAIN_TYPES = {
    **{"float": "float4", "double": "float8", "bool": "bool", "char": "char"},
    **{"int": "int4", "unsigned int": "uint4", "short": "int2", "unsigned short": "uint2"},
    **{"long": "c_long", "unsigned long": "c_ulong", "unsigned char": "uint1"},
    **{"long long": "int8", "unsigned long long": "uint8", "char const*": "char *"},
}
_MICROSOFT_NOISE = re.compile(r"^(public|private|protected): |\b(class|struct|enum|__cdecl) ")
_RUST_PATH = re.compile(r"(.*)::h[0-9a-f]{16}( \[clone .*)?")
_RUST_ESCAPES = dict(zip(("SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"), "@*&<>(),", strict=True))
_MAX_RESTARTS = 4
_SECONDS_PER_NAME = 0.25  # of processor time
_SECONDS = 15
_MEMORY = 512 << 20
_MAX_LENGTH = 4000
_NOISE = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\[abi:\w+\]|(?<=std::)(__cxx11|__1)::", ""),
        (r"basic_string<char, std::char_traits<char>, std::allocator<char> ?> ?(?=>)", "string"),
        (r"basic_string<char, std::char_traits<char>, std::allocator<char> ?>", "string"),
        (r"basic_(\w*stream)<char, std::char_traits<char> ?>", r"\1"),
    ]
]
# Words whose brackets and spaces are not structure, then any single character.
_PIECE = re.compile(
    r"\(anonymous namespace\)|\boperator(?:\(\)|(?:<=>|<<|>>|->|[<>]) ?| [^(]+)|->|.", re.DOTALL
)


def demangle(names: Iterable[str], library: Path) -> dict[str, str]:
    """The full declaration behind each name that has one."""
    waiting = sorted(set(filter(_MANGLED.fullmatch, names)))
    found: dict[str, str] = {}
    for _ in range(_MAX_RESTARTS):
        if not waiting:
            break
        try:
            output = subprocess.run(
                [sys.executable, "-P", __file__, library],
                input="\n".join(waiting).encode(),
                capture_output=True,
                timeout=_SECONDS,
            ).stdout
        except subprocess.TimeoutExpired:
            break
        answers = output.decode(errors="replace").split("\n")[:-1]
        found |= {
            name: _plain(name, text) for name, text in zip(waiting, answers, strict=False) if text
        }
        waiting = waiting[len(answers) + 1 :]  # past the name that stopped it
    return found


def _plain(name: str, text: str) -> str:
    """Without Microsoft's qualifiers, and without the hash and the escapes of Rust's old names."""
    if name.startswith("?"):
        return _MICROSOFT_NOISE.sub("", text)
    if not (path := _RUST_PATH.fullmatch(text)):
        return text
    text = re.sub(r"(^|::)_(?=\$)", r"\1", path[1]).replace("..", "::")
    text = re.sub(r"\$u([2-7][0-9a-f])\$", lambda escape: chr(int(escape[1], 16)), text)
    return re.sub(r"\$(\w\w?)\$", lambda escape: _RUST_ESCAPES.get(escape[1], escape[0]), text)


def short_name(declaration: str) -> str:
    """The qualified name alone, as Ghidra shows it: without result and parameters."""
    for pattern, replacement in _NOISE:
        declaration = pattern.sub(replacement, declaration)
    declaration, _, clone = declaration.partition(" (.")[0].partition(" [clone ")
    is_special = re.match(r"[\w -]+ (for|to) ", declaration)  # as "vtable for X"
    start, stop, depth, opened = 0, len(declaration), 0, False
    for piece in _PIECE.finditer(declaration):
        if depth == 0 and piece[0] == "(":
            stop, opened = piece.start(), True
        elif depth == 0 and piece[0] == ":":
            stop = len(declaration)  # what came before was an enclosing function
        elif depth == 0 and piece[0] == " " and not (opened or is_special):
            start = piece.end()
        depth += (piece[0] in ("(", "<", "{", "`")) - (piece[0] in (")", ">", "}", "'"))
    return declaration[start:stop].lstrip("*&") + clone.partition("]")[0]


def parameter_types(spellings: Sequence[str]) -> list[str]:
    """What a C++ function takes at least, by its declaration, in the console's types."""
    parts = _DECLARATION.fullmatch(spellings[1]) if spellings else None
    if parts is None:
        return []
    listed = parts[1]
    while (plainer := re.sub(r"<[^<>]*>|\([^()]*\)", "", listed)) != listed:
        listed = plainer
    # The name does not tell a class from a namespace, but those of the standard library are known.
    is_method = bool(_METHOD.match(spellings[0])) and not re.fullmatch(
        r"(std|__gnu_cxx)::(operator.*|\w+(<.*>)?)", short_name(spellings[1])
    )
    types = ["void *"] * (is_method)
    for kind in listed.split(","):
        if not kind.endswith(("*", "&", "const")) and kind.strip() not in _PLAIN_TYPES:
            break  # an object takes any number of registers
        types.append(_PLAIN_TYPES.get(kind.strip(), "void *"))
    return types


def _serve(library: str) -> None:
    function = ctypes.CDLL(library)["__cxa_demangle"]
    function.restype = ctypes.c_char_p
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY, _MEMORY))
    for name in sys.stdin.buffer.read().split():
        signal.setitimer(signal.ITIMER_PROF, _SECONDS_PER_NAME)  # its signal ends the process
        if name.startswith(b"_Z"):
            text = function(name, None, None, None) or b""
        else:
            import pycxxfilt

            text = (pycxxfilt.demangle(name.decode()) or "").encode()
        sys.stdout.buffer.write(text * (len(text) <= _MAX_LENGTH) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve(sys.argv[1])
