import subprocess
import sys
from pathlib import Path

import pytest

from nxrev_ghidra.native.adapter import NativeEngine
from nxrev_ghidra.tools.registry import call_tool
from nxrev_ghidra.tools.workspace import Workspace

HERE = Path(__file__).parent
SOURCES = HERE / "sources"
SAMPLE, LIBRARY = SOURCES / "sample.c", SOURCES / "library.c"
COMMON = "-target x86_64-linux-gnu -nostdlib -ffreestanding -O2 -fno-sanitize=all"
PIE = ["-fPIE", "-pie", "-funwind-tables", SAMPLE, "libsample.so"]
BUILDS = {
    "libsample.so": ["-shared", "-fPIC", LIBRARY],
    "machine": ["-shared", "-fPIC", "-Wl,-Bsymbolic", SOURCES / "machine.c"],
    "pie": PIE,
    "stripped": [*PIE, "-s"],
    "noplt": [*PIE, "-s", "-fno-plt"],
    "cet": [*PIE, "-s", "-fcf-protection"],
    "static": [
        *("-target", "x86_64-linux-none", "-static", "-fno-pic", "-s"),
        *("-fno-unwind-tables", "-fno-asynchronous-unwind-tables", SAMPLE, LIBRARY),
    ],
}


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    """A folder with sample.c built in several ways."""
    folder = tmp_path_factory.mktemp("programs")
    for name, arguments in BUILDS.items():
        command = [sys.executable, "-m", "ziglang", "cc", *COMMON.split(), *arguments, "-o", name]
        subprocess.run(command, cwd=folder, check=True)
    content = bytearray((folder / "stripped").read_bytes())
    content[0x28:0x30], content[0x3C:0x40] = bytes(8), bytes(4)  # e_shoff; e_shnum, e_shstrndx
    (folder / "sectionless").write_bytes(content)
    return folder


@pytest.fixture(scope="session")
def call(programs):
    workspace = Workspace(NativeEngine(), [programs])
    return lambda tool, target="pie", **rest: call_tool(workspace, tool, {"target": target, **rest})


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test is slow if one of its fixtures starts a compiler."""
    for item in items:
        if HERE in item.path.parents and {"programs", "folder", "go_file"} & {*item.fixturenames}:
            item.add_marker(pytest.mark.slow)
