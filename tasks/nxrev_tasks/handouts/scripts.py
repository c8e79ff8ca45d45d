"""Find the files of a handout that the shell's own interpreters could run.

The kernel keeps native code from running. It cannot tell `python3 task/chal.py` from reading that
file, so such a task is refused unless its author says that the file is not the target.
"""

import ast
import bz2
import gzip
import io
import lzma
import pickletools
import re
import tarfile
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from typing import IO, Any

from nxrev_core.errors import UsageError
from nxrev_core.taskspec.task import MAX_HANDOUT_BYTES
from nxrev_core.text import one_line

MAX_DEPTH = 8  # of archives in archives
_MAX_PARSED = 1 << 20  # a syntax tree takes a hundred times the memory of its source

_SCRIPT_NAME = re.compile(r"\.(py[cowz]?|sh|bash|awk|sed)$", re.IGNORECASE)
_SAMPLE_HOOK = re.compile(r"(^|/)\.git/hooks/[\w-]+\.sample$")  # every git repository has them
_SHEBANG = re.compile(
    rb"\s*#![^\n]{0,100}\b(python[\d.]*|pypy\d?|(ba|da|a|k|z)?sh|[gmn]?awk|sed)\b"
)
# The header of a .pyc file of Python 3, or a marshalled module without one.
_BYTECODE = re.compile(rb"(?s).[\x0b-\x0f]\r\n(.{4}){1,3}[c\xe3]|[c\xe3]\0{12}.*<module>")
_PYINSTALLER = b"MEI\x0c\x0b\x0a\x0b\x0e"
_PYTHON_START = re.compile(rb"import \w|from [\w.]+ import |def \w+\(|(exec|eval|print)\(")
_PYTHON_STRUCTURE = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.For, ast.While, ast.If)
_PYTHON_EFFECTS = frozenset({"print", "input", "exec", "eval", "exit", "open", "__import__"})
_SHELL_ASSIGNMENT = re.compile(rb"\w+=|(function )?\w+ ?\(\) ?\{|\}$")
_SHELL_COMMAND = re.compile(
    rb"(\w+=\S+; ?)*((fi|done|esac)$|(if|while|until) (\[|\(\(|test |read |!)|\[\[? .* \]"
    rb"|for (\w+ in .*(; ?do|\$)|\(\()|case \S+ in$|echo |set -[a-z]"
    rb"|(printf|read|eval|exec|export|declare|cat|base64|xxd|tr|sed|awk|python3?|(ba)?sh)"
    rb" (-|.*[$|<\"']))"
)
_AWK = re.compile(rb"(BEGIN|END)\s*\{|\{.*\bprintf?\b.*\$\d|\{.*\$\d.*\bprintf?\b")
_COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    b"]\0\0": lzma.open,
    b"BZh": bz2.open,
}
_AR_START = b"!<arch>\n"
_AR_HEADER = re.compile(rb"\n?(?P<name>.{16}).{32}(?P<size>\d+) *`\n")


def refuse_scripts(handout: Mapping[str, bytes], may_run: Collection[str], fix: str) -> None:
    """`fix` says how to allow a file, with {} for its name."""
    if stray := sorted(set(may_run) - handout.keys()):
        raise UsageError(one_line(f"may_run has {stray[0]}, which is not in the handout; fix it"))
    for name, content in handout.items():
        if name not in may_run and (found := script_in(name, content)):
            advice = f"leave it out, or if it is not the target, {fix.format(name)}"
            raise UsageError(one_line(f"{found}; {advice}", 1000))


def script_in(name: str, content: bytes) -> str | None:
    """A sentence about the first script in this file, or in the archives that it holds."""
    pending, room = [(name, name, content, 0)], MAX_HANDOUT_BYTES
    while pending:
        place, own_name, data, depth = pending.pop()
        if not _SAMPLE_HOOK.search(own_name) and _is_script(own_name, data):
            return f"{place} is a script that the shell's own interpreters could run"
        for member, inside in _members(own_name, data):
            room -= len(inside) + tarfile.BLOCKSIZE
            if room < -MAX_HANDOUT_BYTES or depth == MAX_DEPTH:  # a .tar.gz is counted twice
                return f"{name} is too large or too deeply nested to be searched for scripts"
            pending.append((f"{member} in {name}", member, inside, depth + 1))
    return None


def _is_script(name: str, content: bytes) -> bool:
    if _BYTECODE.match(content) or _PYINSTALLER in content or _is_calling_pickle(content):
        return True
    text = content.removeprefix(b"\xef\xbb\xbf")
    if _SHEBANG.match(text):
        return True
    if _SCRIPT_NAME.search(name) and text.strip() and not text.startswith((b"\x7fELF", b"MZ")):
        return True
    if b"\0" in text.partition(b"\n")[0]:  # bash allows any data after the first line
        return False
    lines = [line.rstrip() for line in text[:_MAX_PARSED].splitlines()]
    lines = [line for line in lines if line and not line.startswith((b"#", b" ", b"\t"))]
    if lines and (_PYTHON_START.match(lines[0]) or _AWK.match(lines[0]) or _is_shell(lines)):
        return True
    return len(text) <= _MAX_PARSED and _is_python(text)


def _is_shell(lines: list[bytes]) -> bool:
    """Bash would take any text. Prose with a few commands in it is no script."""
    commands = [bool(_SHELL_COMMAND.match(line)) for line in lines]
    starts_so = commands[0] or _SHELL_ASSIGNMENT.match(lines[0])
    return any(commands) and bool(starts_so or 2 * sum(commands) > len(lines))


def _is_python(text: bytes) -> bool:
    """Data such as `n = 15` or JSON is valid Python too, but does nothing."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    called = {getattr(node.func, "id", None) for node in nodes if isinstance(node, ast.Call)}
    is_structured = any(isinstance(node, _PYTHON_STRUCTURE) for node in nodes)
    return bool(called & _PYTHON_EFFECTS or (called and is_structured))


def _is_calling_pickle(content: bytes) -> bool:
    if content.rstrip().endswith(b"."):
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            steps = {opcode.name for opcode, _, _ in pickletools.genops(content)}
            return bool(steps & {"GLOBAL", "STACK_GLOBAL"}) and "REDUCE" in steps
    return False


def _members(name: str, content: bytes) -> Iterator[tuple[str, bytes]]:
    """What can be read of an archive, however it is named and whatever precedes a zip."""
    limit = MAX_HANDOUT_BYTES + 1
    # The libraries raise errors of many kinds, and what they cannot read, the agent cannot run.
    for magic, expand in _COMPRESSIONS.items():
        if content.startswith(magic):
            with suppress(Exception):
                yield name.rpartition(".")[0] or name, expand(io.BytesIO(content)).read(limit)
    with suppress(Exception), zipfile.ZipFile(io.BytesIO(content)) as zipped:
        for entry in zipped.infolist():
            inside = b"" if entry.is_dir() else b"?"  # one with a password is judged by its name
            with suppress(Exception):
                inside = zipped.open(entry).read(limit)
            yield entry.filename, inside
    with suppress(Exception), tarfile.open(fileobj=io.BytesIO(content), mode="r:") as tar:
        for member in tar:
            if member.isfile() and (stream := tar.extractfile(member)):
                yield member.name, stream.read(limit)
    if content.startswith(_AR_START):
        yield from _ar_members(content)


def _ar_members(content: bytes) -> Iterator[tuple[str, bytes]]:
    """Of a static library or a Debian package, which the shell's `ar` unpacks."""
    at = len(_AR_START)
    while header := _AR_HEADER.match(content, at):
        name, at = header["name"].rstrip(b" /"), header.end() + int(header["size"])
        inside = content[header.end() : at]
        if name.startswith(b"#1/") and name[3:].isdigit():  # BSD puts a long name before the data
            name, inside = inside[: int(name[3:])].rstrip(b"\0"), inside[int(name[3:]) :]
        if name:  # the tables of symbols and of long names have none
            yield name.decode(errors="replace"), inside
