"""The version that an attempt records. It is worked out from our source, so none is forgotten."""

import hashlib
import re
from functools import cache
from pathlib import Path

# Spelled out, not looked up: the version is also asked for on hosts that only start a container.
_NATIVE_PACKAGES = "reoxide 0.8.0, pypcode 3.3.3, capstone 5.0.9, pycxxfilt 1.2.0"
_DATA_SUFFIX = ".txt"
# Without the last, failing branch, Python before 3.11.5 takes a repeat's unfinished turn too.
_LONG_STRING = r'"""(?:[^"\\]++|\\.|"(?!"")|(?!))*+"""'
_STRING = rf"""{_LONG_STRING}|"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'"""
_COMMENT = re.compile(rf"({_STRING})|#[^\n]*", re.DOTALL)
# That of a tool is no comment: it is what the model reads.
_DOCSTRING = re.compile(
    rf"(\((?:\w*Tool|Query|Edit)\):\s+{_LONG_STRING})|(?:\A|(?<=:\n) +){_LONG_STRING}",
    re.DOTALL,
)


@cache
def native_version() -> str:
    return f"native Ghidra 12.0 ({_NATIVE_PACKAGES}), analysis {source_digest('native')}"


def source_digest(engine: str, package: Path = Path(__file__).parent) -> str:
    """A hash of the shared code, the tools and one engine's folder, without their comments."""
    files = [*package.glob("*"), *(package / "tools").rglob("*"), *(package / engine).rglob("*")]
    digest = hashlib.sha256()
    for file in sorted(files):
        if file.suffix == ".py":
            digest.update(_without_comments(file.read_text("utf-8")).encode())
        elif file.suffix == _DATA_SUFFIX:
            lines = file.read_bytes().splitlines()
            digest.update(b"\n".join(line for line in lines if not line.startswith(b"#")))
    return digest.hexdigest()[:12]


def _without_comments(source: str) -> str:
    """By a pattern: parsing all our source would add a tenth to the server's start."""
    for pattern in (_COMMENT, _DOCSTRING):
        lines = pattern.sub(r"\1", source).splitlines()
        source = "\n".join(filter(None, map(str.rstrip, lines)))
    return source
