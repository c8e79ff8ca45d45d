"""Go to a static x86-64 Linux program, with the same bytes wherever the toolchain is the same."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_tasks.families.common.compiler import build_cache, run_compiler

_MODULE = b"module checker\n\ngo 1.18\n"
_BUILD = ("build", "-trimpath", "-buildvcs=false", "-ldflags=-buildid=", "-o", "program", ".")
# What finds the toolchain. Other variables, such as GOFLAGS, could change the result.
_PASSED_ON = ("HOME", "PATH", "GOROOT")
_SETTINGS = {
    **{"GOOS": "linux", "GOARCH": "amd64", "GOAMD64": "v1", "CGO_ENABLED": "0"},
    **{"GOENV": "off", "GOWORK": "off", "GOPROXY": "off", "GOTOOLCHAIN": "local"},
}


def go_toolchain() -> str | None:
    """Such as `go1.19.8`; None without a Go that works."""
    go = shutil.which("go")
    return go and _version(go)


def compile_go(files: Mapping[str, bytes]) -> bytes:
    """The program of one package, with its symbols."""
    go = shutil.which("go")
    if not (go and _version(go)):
        raise UsageError(
            "this task is built with Go, which is missing or does not start; "
            "run `make setup`, or put Go 1.18 or later on PATH"
        )
    with tempfile.TemporaryDirectory(prefix="nxrev-build-") as scratch:
        for name, content in {"go.mod": _MODULE, **files}.items():
            Path(scratch, name).write_bytes(content)
        folders = {"GOCACHE": str(build_cache("go")), "GOPATH": str(Path(scratch, "unused"))}
        run_compiler("go", [go, *_BUILD], scratch, _environment() | folders)
        return Path(scratch, "program").read_bytes()


def _environment() -> dict[str, str]:
    return {name: os.environ[name] for name in _PASSED_ON if name in os.environ} | _SETTINGS


@cache
def _version(go: str) -> str | None:
    try:
        said = subprocess.check_output(
            [go, "version"],
            env=_environment(),
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=30,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    named = re.search(rb"\bgo[0-9][\w.-]*", said)
    return named[0].decode() if named else None
