"""For seeded C programs: every string, call and compared constant of the source shows in the C.

The programs are compiled, and never run. Exits with 1 if anything is missing.
"""

import argparse
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from elftools.elf.elffile import ELFFile

from helpers.seeded_c import IMPORTS, LIBRARY, SeededProgram, SourceFunction
from helpers.side_by_side import machine, note, print_heading, print_row
from nxrev_ghidra.literals import QUOTED
from nxrev_ghidra.native.adapter import NativeEngine
from nxrev_ghidra.records import ProgramSource
from nxrev_ghidra.tools.registry import call_tool
from nxrev_ghidra.tools.workspace import Workspace

ZIG = [sys.executable, "-m", "ziglang"]
CLANG = [*ZIG, "cc", "-fno-sanitize=all", "-fno-stack-protector", "-nostdlib", "-target"]
# The compiler, and what it links with. Zig would take minutes to build a real C library.
BUILDS = {
    "GCC, x86-64, PIE": (["gcc", "-fPIE", "-pie"], "-lm"),
    "GCC, x86-64, no PLT": (["gcc", "-fno-pie", "-no-pie", "-fno-plt"], "-lm"),
    "Clang, x86-64, static": ([*CLANG, "x86_64-linux-none", "-fno-pic"], "-static library.c"),
    "Clang, AArch64, PIE": ([*CLANG, "aarch64-linux-gnu", "-fPIE"], "-pie aarch64.so"),
    "Clang, x86, PIE": ([*CLANG, "x86-linux-gnu", "-fPIE"], "-pie x86.so"),
    "Clang, PE": ([*CLANG, "x86_64-windows-gnu"], "-s -Wl,--subsystem,console windows.c c.lib"),
}
LEVELS = ("-O0", "-O1", "-O2", "-Os", "-O3")
_NUMBER = re.compile(r"\b(?:0x[0-9a-f]+|\d+(?:\.\d+)?)")
_PIECE = re.compile(rf"{QUOTED}|[(),]")


def make_libraries(folder: Path) -> None:
    exports = "\n".join(["LIBRARY msvcrt.dll", "EXPORTS", *IMPORTS.split()])
    (folder / "c.def").write_text(exports)
    (folder / "windows.c").write_text("void __main(void) {} int _fltused;")
    (folder / "library.c").write_text(LIBRARY)
    commands = [[*ZIG, *["dlltool", "-m", "i386:x86-64", "-d", "c.def", "-l", "c.lib"]]]
    for name in ("aarch64", "x86"):
        options = f"{name}-linux-gnu -O2 -w -shared -fPIC library.c -o {name}.so"
        commands.append([*CLANG, *options.split()])
    for command in commands:
        subprocess.run(command, cwd=folder, check=True)


def build(program: SeededProgram, name: str, level: str, folder: Path) -> Path:
    (folder / "program.c").write_text(program.source)
    compiler, libraries = BUILDS[name]
    entry = "-Wl,--entry,main" if "Clang" in name else ""
    for options in (
        f"{level} -c program.c -o program.o",
        f"-O2 {entry} -Wl,--no-gc-sections program.o {libraries} -o program.exe",
    ):
        subprocess.run([*compiler, "-w", "-fno-builtin", *options.split()], cwd=folder, check=True)
    return folder / "program.exe"


def strip(file: Path) -> None:
    """Hide the symbol table, which leaves every address as it is."""
    content = bytearray(file.read_bytes())
    with file.open("rb") as stream:
        elf = ELFFile(stream)
        header = elf["e_shoff"] + elf["e_shentsize"] * elf.get_section_index(".symtab")
    struct.pack_into("<I", content, header + 4, 0)  # its type
    file.write_bytes(content)


def argument_counts(code: str, name: str) -> Iterator[int]:
    for call in re.finditer(rf"(?<![\w.]){re.escape(name)}\s*\(", code.partition("\n{\n")[2]):
        depth, count = 1, int(call.string[call.end()] != ")")
        for piece in _PIECE.finditer(call.string, call.end()):
            depth += {"(": 1, ")": -1}.get(piece[0], 0)
            count += piece[0] == "," and depth == 1
            if not depth:
                break
        yield count


def missing(function: SourceFunction, code: str, names: dict[str, str]) -> Iterator[str]:
    yield from (f'"{text}"' for text in function.strings if f'"{text}"' not in code)
    shown = {
        float(n) if "." in n else int(n, 16 if "x" in n else 10) for n in _NUMBER.findall(code)
    }
    shown |= {-n % 2**32 for n in shown}  # a comparison may show as a subtraction
    yield from (
        hex(n) if isinstance(n, int) else str(n) for n in function.numbers if n not in shown
    )
    for callee in dict(function.calls):
        # A compiler merges calls and copies them, so only the least count of arguments must hold.
        wanted = sorted(count for name, count in function.calls if name == callee)
        found = sorted(argument_counts(code, names.get(callee, callee)))
        if not found or found[0] < wanted[0] or found[-1] < wanted[-1]:
            yield f"{callee} with {wanted} arguments (shown: {found})"
    if function.is_used and re.search(r"(?m)^void \w", code):
        yield "its result"


def check(seed: int, name: str, folder: Path, show: bool) -> tuple[int, int]:
    """How many facts there are, and how many of them are missing."""
    program, level = SeededProgram(seed), LEVELS[seed % len(LEVELS)]
    file = build(program, name, level, folder)
    addresses = NativeEngine().open(ProgramSource(file.name, file.read_bytes())).addresses
    if seed % 2 and "PE" not in name:
        strip(file)
    workspace = Workspace(NativeEngine(), [file])
    functions = workspace.choose(None).start_analysis().result().functions
    names = {name: functions[at].name for name, at in addresses.items() if at in functions}
    if "PE" in name:
        names["syscall"] = "_read"
    facts = lost = 0
    for function in program.functions:
        address = hex(addresses[function.name])
        code = call_tool(workspace, "decompile_function", {"address": address})
        faults = list(missing(function, code, names))
        facts += len(function.strings) + len(function.numbers) + len(dict(function.calls))
        facts, lost = facts + function.is_used, lost + len(faults)
        if faults:
            note(f"seed {seed}, {name}, {level}, {function.name} lacks {', '.join(faults)}")
        if faults and show:
            note(f"{function.source}{code}")
    return facts, lost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(len(LEVELS)))
    parser.add_argument("--build", default="", help="only the builds whose name holds this")
    parser.add_argument("--show", action="store_true", help="print the source and C of each fault")
    options = parser.parse_args()
    print_heading(
        "Build", "Programs", "Strings, calls, constants and results", "Missing (target 0)"
    )
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        make_libraries(folder := Path(scratch))
        for name in (name for name in BUILDS if options.build in name):
            if not shutil.which(compiler := BUILDS[name][0][0]):
                print_row(name, f"not at hand: {compiler}", "", "")
                continue
            counts = [check(seed, name, folder, options.show) for seed in options.seeds]
            facts, lost = map(sum, zip(*counts, strict=True))
            print_row(name, len(counts), facts, f"{lost}{' **missed**' * bool(lost)}")
            failed |= bool(lost)
    print(f"\n{machine()}")
    sys.exit(failed)


if __name__ == "__main__":
    main()
