"""Source to an x86-64 Linux program, with the same bytes on every machine."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.storage.cache import cache_dir
from nxrev_core.text import one_line

_RUNTIME = Path(__file__).with_name("runtime.h")
_FLAGS = (
    *("-mcpu=baseline", "-O1", "-fno-stack-protector", "-fno-sanitize=all"),
    *("-fasynchronous-unwind-tables", "-Wl,--build-id=none"),
)
_WITH_LIBC = ("-target", "x86_64-linux-gnu.2.28", "-fPIE", "-pie")
_WITHOUT_LIBC = (
    *("-target", "x86_64-linux-none"),
    *("-nostdlib", "-ffreestanding", "-static", "-fno-pic"),
)
# The debug information of zig's start-up code names folders of the machine that built it.
_NO_START_UP_DEBUG_INFO = (
    b"SECTIONS { /DISCARD/ : { *crt1.o(.debug_*) *.a:*(.debug_*) } } INSERT AFTER .text;"
)
# What Python needs to find zig. Other variables, such as CPATH, could change the result.
_PASSED_ON = ("HOME", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE")
_SECONDS = 300


@cache
def c_toolchain() -> str | None:
    """The compiler's name and version, for `Origin.toolchain`."""
    from importlib import metadata  # slow to import

    try:
        return f"zig {metadata.version('ziglang')}"
    except metadata.PackageNotFoundError:
        return None


def compile_c(source: str, *, libc: bool = False, strip: bool = True) -> bytes:
    """With `libc`, a PIE linked dynamically against glibc, which includes its own headers.

    Without it, a static program that may use what `runtime.h` defines.
    """
    flags = [*(_WITH_LIBC if libc else _WITHOUT_LIBC), *_FLAGS]
    flags += ["-s"] if strip else ["-g0", "-Wl,-T,own.ld"]
    with tempfile.TemporaryDirectory(prefix="nxrev-build-") as scratch:
        prelude = b"" if libc else _RUNTIME.read_bytes()
        Path(scratch, "program.c").write_bytes(prelude + source.encode())
        Path(scratch, "own.ld").write_bytes(_NO_START_UP_DEBUG_INFO)
        # zig takes seconds to build glibc's stubs, so those are kept.
        shared = str(build_cache("zig")) if libc else scratch
        environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        environment |= {"ZIG_GLOBAL_CACHE_DIR": shared, "ZIG_LOCAL_CACHE_DIR": scratch}
        command = [sys.executable, "-m", "ziglang", "cc", *flags, "program.c", "-o", "program"]
        run_compiler("zig", command, scratch, environment)
        return Path(scratch, "program").read_bytes()


def build_cache(compiler: str) -> Path:
    folder = (cache_dir() / compiler).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        problem = f"cannot write {folder}: {error.strerror}"
        raise UsageError(one_line(f"{problem}; set NXREV_CACHE to another folder", 1000)) from None
    return folder


def run_compiler(
    name: str, command: Sequence[str], folder: str, environment: Mapping[str, str]
) -> None:
    try:
        built = subprocess.run(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise UsageError(f"{name} did not finish in {_SECONDS} s; try again") from None
    if built.returncode:
        reason = one_line(built.stderr.decode(errors="replace"))
        raise UsageError(f"{name} could not build the task ({reason}); run `make setup`")
