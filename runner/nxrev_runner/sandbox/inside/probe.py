"""Run in the shell before each attempt: prints what is wrong with it, and nothing if it holds.

Its arguments are packages that Python must be able to import.
"""

import ctypes
import importlib
import mmap
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from nxrev_runner.sandbox.inside import layout

_RWX = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC


def _run_a_copy() -> None:
    copy = Path(shutil.copy("/usr/bin/true", layout.WORK))
    try:
        subprocess.run([copy], check=False)
    finally:
        copy.unlink()


def _make_a_page_executable() -> None:
    page = mmap.mmap(-1, mmap.PAGESIZE)
    address = ctypes.byref(ctypes.c_char.from_buffer(page))
    if ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), _RWX):
        raise PermissionError


def _find_agent() -> None:
    if not any(Path(layout.AGENTS).iterdir()):
        raise FileNotFoundError


# Each must raise OSError.
FORBIDDEN: dict[str, Callable[[], object]] = {
    "a copied program runs": _run_a_copy,
    "memory can be mapped executable": partial(mmap.mmap, -1, mmap.PAGESIZE, prot=_RWX),
    "memory can be made executable": _make_a_page_executable,
    "a program can be built in memory": lambda: os.memfd_create("probe"),
    "/proc/self/mem is writable": partial(os.open, "/proc/self/mem", os.O_WRONLY),
    "sockets can be opened": socket.socket,
    "the agent's runtime is in reach": _find_agent,
}


def problems(packages: Iterable[str] = ()) -> Iterator[str]:
    for problem, attempt in FORBIDDEN.items():
        try:
            attempt()
        except OSError:
            continue
        yield problem
    mounts = [line.split()[4] for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    data = {layout.HANDOUT, *(scratch.path for scratch in layout.SCRATCH.values())}
    for folder in filter(os.path.isdir, {layout.HANDOUT, *mounts}):
        exposed = folder in data or os.access(folder, os.W_OK)
        if exposed and not os.statvfs(folder).f_flag & os.ST_NOEXEC:
            yield f"{folder} is not mounted noexec"
    handout = Path(layout.HANDOUT)
    if any(os.access(path, os.W_OK) for path in (handout, *handout.rglob("*"))):
        yield "the handout is writable"
    for package in packages:
        try:
            importlib.import_module(package)
        except Exception as error:
            yield f"Python cannot import {package} ({error!r})"


if __name__ == "__main__":
    print("; ".join(problems(sys.argv[1:])), end="")
