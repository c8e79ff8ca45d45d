"""The version that an attempt records. It is worked out from our source, so none is forgotten."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TypeGuard

# Spelled out, not looked up: the version is also asked for on hosts that only start a container.
_NATIVE_PACKAGES = "reoxide 0.8.0, pypcode 3.3.3, capstone 5.0.9, pycxxfilt 1.2.0"
_DATA_SUFFIX = ".txt"
_TOOL_BASES = ("DecompilerTool", "TargetTool", "Query", "Edit")


@cache
def native_version() -> str:
    return f"native Ghidra 12.0 ({_NATIVE_PACKAGES}), analysis {source_digest('native')}"


def source_digest(engine: str, package: Path = Path(__file__).parent) -> str:
    """A hash of the shared code, the tools and one engine's folder, without comments or layout."""
    files = [*package.glob("*"), *(package / "tools").rglob("*"), *(package / engine).rglob("*")]
    digest = hashlib.sha256()
    for file in sorted(files):
        if file.suffix == ".py":
            digest.update(" ".join(_words(ast.parse(file.read_bytes()))).encode())
        elif file.suffix == _DATA_SUFFIX:
            lines = file.read_bytes().splitlines()
            digest.update(b"\n".join(line for line in lines if not line.startswith(b"#")))
    return digest.hexdigest()[:12]


def _words(tree: ast.AST) -> Iterator[str]:
    """Unlike `ast.dump`, the same in every Python, since empty fields are left out."""
    waiting: list[object] = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Constant):
            yield ascii(node.value)
        elif isinstance(node, ast.AST):
            yield type(node).__name__
            if _is_tool(node):  # its docstring is what the model reads
                yield ascii(ast.get_docstring(node) or "")
            for name, value in ast.iter_fields(node):
                parts = [p for p in (value if isinstance(value, list) else [value]) if _counts(p)]
                waiting += [*parts, f"{name}:{len(parts)}"] if parts else ()
        else:
            yield str(node)


def _is_tool(node: ast.AST) -> TypeGuard[ast.ClassDef]:
    return isinstance(node, ast.ClassDef) and any(
        isinstance(base, ast.Name) and base.id in _TOOL_BASES for base in node.bases
    )


def _counts(part: object) -> bool:
    is_docstring = isinstance(part, ast.Expr) and isinstance(part.value, ast.Constant)
    return part is not None and not is_docstring
