"""Start the installation that GHIDRA_INSTALL_DIR and JAVA_HOME name, and open files with it."""

import os
import sys
import threading
import time
from importlib.machinery import PathFinder
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pyghidra.launcher import HeadlessPyGhidraLauncher

from nxrev_ghidra.errors import ToolError
from nxrev_ghidra.names import display
from nxrev_ghidra.protocol import Program
from nxrev_ghidra.records import ProgramSource, RawCode
from nxrev_ghidra.version import source_digest

_THIN_MACH_O = (b"\xfe\xed\xfa\xce", b"\xfe\xed\xfa\xcf", b"\xce\xfa\xed\xfe", b"\xcf\xfa\xed\xfe")
_FAT_MACH_O = b"\xca\xfe\xba\xbe\0\0\0"
_FIRST_JAVA_VERSION = 45  # a class file starts alike, with this where Mach-O counts its parts
_FOLDER_PROPERTIES = (
    *("user.home", "java.io.tmpdir"),
    *("application.settingsdir", "application.cachedir", "application.tempdir"),
)
_JVM_OPTIONS = (
    *("-Xmx2g", "-XX:ParallelGCThreads=2", "-XX:CICompilerCount=2"),  # as in analyzeHeadless
    "-Xrs",  # signals are for our own handlers
    *("-XX:-UsePerfData", "-Djava.awt.headless=true", "-Duser.name=nxrev"),
)
_SELF_CHECK_SECONDS = 300


class FullEngine:
    formats = "an ELF, PE or Mach-O file"
    is_slow = True

    def __init__(self, scratch: Path) -> None:
        """All that Ghidra writes goes to `scratch`, so that no earlier settings can count."""
        try:
            launcher: Any = HeadlessPyGhidraLauncher()
            launcher.java_home = Path(os.environ["JAVA_HOME"])
            launcher.add_vmargs(*_JVM_OPTIONS, *(f"-D{n}={scratch}" for n in _FOLDER_PROPERTIES))
            launcher.start(interrupt=False)  # an import in another thread would break this
        except Exception as error:
            raise SystemExit(f"the full Ghidra does not start: {display(repr(error))}") from None
        # pyghidra's own would start Ghidra's script host for each module that is not found.
        sys.meta_path = [each for each in sys.meta_path if not isinstance(each, PathFinder)]
        about = launcher.app_info
        self.version = (
            f"full Ghidra {about.version} {about.release_name} "
            f"(pyghidra {version('pyghidra')}), tools {source_digest('full')}"
        )
        self._opening = threading.Lock()

    def self_check(self) -> None:
        code = bytes.fromhex("8d472a c3")  # lea eax, [rdi + 42]; ret
        raw = RawCode("x86:LE:64:default:gcc", 0x100000)
        program = self.open(ProgramSource("check", code, raw))
        deadline = time.monotonic() + _SELF_CHECK_SECONDS
        text = program.decompile(program.functions[raw.base], deadline)
        if "return param_1 + 0x2a;" not in text:
            raise ToolError(f"the decompiler gave a wrong answer: {text!r}")

    def recognises(self, head: bytes) -> bool:
        if head.startswith(_FAT_MACH_O):
            return head[7:8] < bytes([_FIRST_JAVA_VERSION])
        return head.startswith((b"\x7fELF", b"MZ", *_THIN_MACH_O))

    def open(self, source: ProgramSource) -> Program:
        from nxrev_ghidra.full.program import FullProgram

        with self._opening:  # one analysis at a time, since all share the heap
            return FullProgram(source)
