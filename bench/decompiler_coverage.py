"""For each program: the functions that decompile, and those found without the symbol table."""

import argparse
import importlib
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import patch

from elftools.elf.elffile import ELFFile

from helpers.side_by_side import machine, note, print_heading, print_row
from nxrev_core.errors import UsageError
from nxrev_ghidra.errors import ToolError, Unsupported
from nxrev_ghidra.native.adapter import NativeEngine
from nxrev_ghidra.tools.registry import call_tool
from nxrev_ghidra.tools.workspace import Workspace
from nxrev_tasks.families.common.compiler import compile_c
from nxrev_tasks.families.registry import FAMILIES
from nxrev_tasks.library import find_task, prepare

REAL = ("03", "06", "07", "09", "11", "17", "19")
SEED = 1
# Programs that Debian ships; the last two with a symbol table.
SYSTEM = (
    "usr/bin/bash",
    "usr/bin/python3",
    "usr/lib/*/libubsan.so.1",
    "usr/lib/*/libtsan.so.2",
)
ANALYSIS_SECONDS = 900


def functions_of(workspace: Workspace) -> list[int]:
    program = workspace.choose(None).program(time.monotonic() + ANALYSIS_SECONDS)
    return [address for address, function in program.functions.items() if not function.imported]


def decompiles(workspace: Workspace, address: int) -> bool:
    try:
        text = call_tool(workspace, "decompile_function", {"address": hex(address)})
    except ToolError as error:
        note(f"  {address:#x}: {error}")
        return False
    return "\n{\n" in text


def symbol_table(file: Path) -> set[int]:
    """Where it says that functions start, as Ghidra's addresses."""
    with file.open("rb") as stream:
        elf = ELFFile(stream)
        base = {64: 0x100000, 32: 0x10000}[elf.elfclass] if elf["e_type"] == "ET_DYN" else 0
        return {
            base + symbol["st_value"]
            for table in elf.iter_sections("SHT_SYMTAB")
            for symbol in table.iter_symbols()
            if symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_shndx"] != "SHN_UNDEF"
        }


def share(part: int, whole: int, target: float) -> str:
    missed = part < target * whole or not whole
    percent = part * 1000 // max(whole, 1) / 10  # rounded down, so that 100 means all
    return f"{part}/{whole} ({percent:g}%)" + " **missed**" * missed


def found_when_stripped(file: Path, scratch: Path) -> str:
    if not (listed := symbol_table(file)):
        return "no symbol table"
    copy = scratch / "stripped"
    subprocess.run(["strip", "-o", copy, file], check=True)
    return share(
        len(listed.intersection(functions_of(Workspace(NativeEngine(), [copy])))), len(listed), 0.95
    )


def with_symbols(family: str, name: str, scratch: Path) -> Path:
    """A generated program that is handed out stripped, built again with its symbol table."""
    module = importlib.import_module(FAMILIES[family].__module__)
    with patch.object(module, "compile_c", partial(compile_c, strip=False)):
        (scratch / "twin").write_bytes(module.generate(SEED).build()[name])
    return scratch / "twin"


def subjects(names: list[str]) -> Iterator[tuple[str, str, Path]]:
    """Each ELF file's source, name and path."""
    for source in names:
        try:
            is_file = Path(source).is_file()
            files = {} if is_file else prepare(find_task(source), note).files
        except UsageError as error:
            print_row(source, f"not at hand: {error}", "", "")
            continue
        for name, file in (files or {Path(source).name: Path(source)}).items():
            with file.open("rb") as stream:
                if stream.read(4) == b"\x7fELF":
                    yield "" if is_file else source, name, file


def measure(source: str, name: str, file: Path, sample: int, scratch: Path) -> None:
    workspace = Workspace(NativeEngine(), [file])
    try:
        functions = functions_of(workspace)
    except (ToolError, Unsupported) as error:
        print_row(f"{source} `{name}`".strip(), f"not loaded: {error}", "**missed**", "")
        return
    tried = random.Random(SEED).sample(functions, min(sample, len(functions)))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        done = sum(pool.map(partial(decompiles, workspace), tried))
    decompiled = share(done, len(tried), 0.99) + ", a sample" * (len(tried) < len(functions))
    family = source.removesuffix(f"-{SEED}")
    if family in FAMILIES and not symbol_table(file):
        found = found_when_stripped(with_symbols(family, name, scratch), scratch) + ", rebuilt"
    else:
        found = found_when_stripped(file, scratch)
    print_row(f"{source} `{name}`".strip(), len(functions), decompiled, found)


def main() -> None:
    system = [str(file) for pattern in SYSTEM for file in Path("/").glob(pattern)]
    usual = [*REAL, *(f"{family}-{SEED}" for family in FAMILIES), *system]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, default=100, help="most functions tried in a file")
    parser.add_argument("names", nargs="*", default=usual, metavar="TASK_OR_FILE")
    options = parser.parse_args()
    print_heading("File", "Functions", "Decompile (target 99%)", "Found when stripped (target 95%)")
    with tempfile.TemporaryDirectory() as scratch:
        for subject in subjects(options.names):
            measure(*subject, options.sample, Path(scratch))
    print(f"\n{machine()}")


if __name__ == "__main__":
    main()
