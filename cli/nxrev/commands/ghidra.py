"""`nxrev ghidra`: the decompiler's MCP server alone, on stdio."""

import os
import stat
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from nxrev_core.errors import UsageError

_WHEELS = ("reoxide", "pypcode")


def ghidra(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Programs, or folders.")],
    work: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Let import_program read this folder too."),
    ] = None,
) -> None:
    """Serve the decompiler's tools to any MCP client, on stdio."""
    for path in files:
        _check(path)
    if work and not work.is_dir():
        raise UsageError(f"{work} is no folder; give --work the one that the client writes to")
    if missing := [name for name in _WHEELS if find_spec(name) is None]:
        raise UsageError(
            f"the decompiler is not installed (no {missing[0]}); it has wheels for glibc Linux "
            "only, so install nxrev there or in a Linux container"
        )
    # This process becomes the server, so that a client's signals reach it.
    options = [f"--work={work}"] if work else []
    server = [sys.executable, "-P", "-m", "nxrev_ghidra", *options, "--", *map(str, files)]
    os.execv(sys.executable, server)


def _check(path: Path) -> None:
    fix = "give the programs to serve, or their folder"
    try:
        mode = path.stat().st_mode
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; {fix}") from None
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise UsageError(f"{path} is neither a file nor a folder; {fix}")
