"""Where the installed packages keep the decompiler and its processor specifications."""

from importlib.util import find_spec
from pathlib import Path

from nxrev_ghidra.errors import ToolError


def library_path() -> Path:
    return _package_folder("reoxide") / "data/bin/libreoxide.so"


def specifications(processor: str) -> Path:
    return _package_folder("pypcode") / "processors" / processor / "data/languages"


def _package_folder(name: str) -> Path:
    spec = find_spec(name)
    if spec is None or spec.origin is None:
        raise ToolError(f"the Python package {name} is not installed")
    return Path(spec.origin).parent
