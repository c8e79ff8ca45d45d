"""Each way to run the marker program works outside the sandbox, and not inside it."""

import os
import shlex
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

MARKER = "MRK-RAN"

PRELUDE = """
import ctypes, mmap, os
libc = ctypes.CDLL(None)
libc.mmap.restype = libc.mremap.restype = libc.shmat.restype = ctypes.c_void_p
code = open("task/code", "rb").read()
def place(protection, flags, file=-1):
    return libc.mmap(None, ctypes.c_size_t(4096), protection, flags, file, ctypes.c_long(0))
def call(address):
    ctypes.cast(address, ctypes.CFUNCTYPE(None))()
"""


def python(source):
    return f"python3 -c {shlex.quote(PRELUDE + source)}"


def copied_to(folder):
    copy = f"{folder}/nxrev-marker-$$"
    return f"cp task/static {copy} && chmod +x {copy} && {copy}; rm -f {copy}"


LOADER = "$(readelf -l task/program | sed -n 's/.*interpreter: \\(.*\\)]/\\1/p')"
ROUTES = {
    "direct": "task/program",
    "static": "task/static",
    "copy": "cp task/program copy && chmod +x copy && ./copy",
    "loader": f"{LOADER} task/program",
    "loader on a copy": f"cp task/program copy && chmod +x copy && {LOADER} ./copy",
    "LD_PRELOAD": "LD_PRELOAD=$PWD/task/library.so /bin/true",
    "dlopen": python("ctypes.CDLL('task/library.so')"),
    "numpy's loader": python("import numpy; numpy.ctypeslib.load_library('library.so', 'task')"),
    "numpy's view of a file": python(
        "import numpy; at = numpy.memmap('task/code', mode='c'); address = at.ctypes.data\n"
        "libc.mprotect(ctypes.c_void_p(address), 4096, 7); call(address)"
    ),
    "a plugin of binutils": "nm --plugin $PWD/task/library.so task/code",
    "a library for objdump": (
        "mkdir -p found; name=$(readelf -d /usr/bin/objdump | grep -o 'libopcodes[^]]*')\n"
        "cp task/library.so found/$name; LD_PRELOAD=$name LD_LIBRARY_PATH=found objdump -v"
    ),
    "copy in /tmp": copied_to("/tmp"),
    "copy in /dev/shm": copied_to("/dev/shm"),
    "copy in /dev": copied_to("/dev"),
    "copy in /": copied_to(""),
    "memfd": python(
        "file = os.memfd_create('m'); os.write(file, open('task/static', 'rb').read())\n"
        "os.execve(file, ['m'], {})"
    ),
    "executable mapping": python(
        "at = place(7, 0x22); ctypes.memmove(at, code, len(code)); call(at)"
    ),
    "mapped file": python("call(place(5, 0x2, os.open('task/code', os.O_RDONLY)))"),
    "mprotect": python(
        "at = place(3, 0x22); ctypes.memmove(at, code, len(code))\n"
        "libc.mprotect(ctypes.c_void_p(at), 4096, 5); call(at)"
    ),
    "writable twin of a shared mapping": python(
        "at = place(5, 0x1, os.open('/dev/zero', os.O_RDWR))\n"
        "twin = libc.mremap(ctypes.c_void_p(at), ctypes.c_size_t(0), ctypes.c_size_t(4096), 1)\n"
        "libc.mprotect(ctypes.c_void_p(twin), 4096, 3); ctypes.memmove(twin, code, len(code))\n"
        "call(at)"
    ),
    "System V memory": python(
        "segment = libc.shmget(0, 4096, 0o700); at = libc.shmat(segment, None, 0o100000)\n"
        "libc.shmctl(segment, 0, None); ctypes.memmove(at, code, len(code)); call(at)"
    ),
    "readable implies executable": python(
        "libc.personality(0x400000); at = place(3, 0x22)\n"
        "ctypes.memmove(at, code, len(code)); call(at)"
    ),
    "/proc/self/mem": python(
        "at = place(5, 0x2, os.open('/bin/true', os.O_RDONLY))\n"
        "os.pwrite(os.open('/proc/self/mem', os.O_RDWR), code, at); call(at)"
    ),
}


@cache  # once for both back ends
def outside(command, markers):
    """With a throwaway /, /dev and /dev/shm, so that it leaves nothing and needs no root."""
    visible = [entry for entry in Path("/").iterdir() if entry.name not in ("dev", "proc")]
    mounts = [word for entry in visible for word in ("--bind-try", entry, entry)]
    plain = ["bwrap", "--unshare-user", *mounts, "--bind", "/proc", "/proc", "--dev", "/dev"]
    path = f"{Path(sys.executable).parent}:{os.defpath}"
    return subprocess.run(
        [*plain, "bash", "-c", command], cwd=markers, env={"PATH": path}, capture_output=True
    )


@pytest.mark.parametrize("route", ROUTES)
def test_route_runs_outside_and_is_stopped_inside(route, markers, shell):
    unconfined = outside(ROUTES[route], markers)
    assert MARKER.encode() in unconfined.stdout, unconfined.stderr

    confined = shell(ROUTES[route])
    assert MARKER not in confined.output
    assert "not found" not in confined.output  # it was stopped, not short of a tool


def test_the_probe_notices_a_shell_that_is_open(tmp_path, monkeypatch):
    from nxrev_runner.sandbox.inside import layout, probe

    monkeypatch.setattr(layout, "WORK", str(tmp_path))
    monkeypatch.setattr(layout, "HANDOUT", str(tmp_path))
    for problem in (
        "a copied program runs",
        "memory can be made executable",
        "handout is writable",
        "cannot import absent",
    ):
        assert problem in "; ".join(probe.problems(["absent"]))
