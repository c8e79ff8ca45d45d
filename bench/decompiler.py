"""Cold start to a decompiled `main`: against angr, and on a Go program against a small one."""

import argparse
import compileall
import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from elftools.elf.elffile import ELFFile

import nxrev_ghidra
from helpers.side_by_side import Ratio, medians, note, peer_python, report, seconds_until
from nxrev_tasks.library import find_task, prepare

# The last for Python 3.11. It fails with later releases of the other two.
ANGR = "angr==9.2.213 bitstring<4.4 pycparser==3.0"
SMALL, GO = "interpreter-1", "embedded-1"  # both have symbols, so angr finds `main` too
C_MAIN = r"main\w*\([^\n]*\)(\\n|\s)*\{"

# Each prints its C on one line.
LIBRARY = """
import json, pathlib, sys
from nxrev_ghidra.native.adapter import NativeEngine
from nxrev_ghidra.tools.registry import call_tool
from nxrev_ghidra.tools.workspace import Workspace
workspace = Workspace(NativeEngine(), [pathlib.Path(sys.argv[1])])
print(json.dumps(call_tool(workspace, "decompile_function", {"name": sys.argv[2]})), flush=True)
"""
SDK = "import gc; gc.disable(); import mcp; print('imported', flush=True)"  # the server's floor
PEER = """
import json, logging, sys
logging.disable()
import angr
project = angr.Project(sys.argv[1], auto_load_libs=False)
graph = project.analyses.CFGFast(normalize=True, data_references=True)
decompiled = project.analyses.Decompiler(graph.functions["main"], cfg=graph.model)
print(json.dumps(decompiled.codegen.text), flush=True)
"""


def library(program: Path, name: str) -> float:
    return seconds_until([sys.executable, "-c", LIBRARY, program, name], C_MAIN)


def server(program: Path, name: str) -> float:
    client = {"name": "bench", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    call = {"name": "decompile_function", "arguments": {"name": name}}
    messages = (
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": call},
    )
    given = "".join(json.dumps({"jsonrpc": "2.0", **each}) + "\n" for each in messages)
    return seconds_until([sys.executable, "-m", "nxrev_ghidra", program], C_MAIN, given)


def program_of(task: str) -> Path:
    files = prepare(find_task(task), note).files.values()
    return next(file for file in files if has_main(file))


def has_main(file: Path) -> bool:
    with file.open("rb") as stream:
        table = stream.read(4) == b"\x7fELF" and ELFFile(stream).get_section_by_name(".symtab")
        return bool(table and any(map(table.get_symbol_by_name, ("main", "main.main"))))


def ratios(rounds: int) -> Iterator[Ratio]:
    # As pip did for angr. Under PYTHONDONTWRITEBYTECODE a checkout is compiled at every start.
    compileall.compile_dir(Path(nxrev_ghidra.__file__).parent, quiet=1)
    small, go, python = program_of(SMALL), program_of(GO), peer_python("angr", ANGR)
    sides = {"angr": partial(seconds_until, [python, "-c", PEER, small], C_MAIN)}
    for way in (library, server):
        sides[way.__name__] = partial(way, small, "main")
        sides[f"go {way.__name__}"] = partial(way, go, "main.main")
    sides["sdk"] = partial(seconds_until, [sys.executable, "-c", SDK], "imported")
    took = medians(sides, rounds)
    note(f"Python and the MCP SDK's import alone: {took['sdk']:.2f} s")
    for way, target in (("library", 0.25), ("server", 0.5)):
        yield Ratio(f"{way}, against angr", took[way], took["angr"], target)
    sizes = f"Go ({go.stat().st_size / 1e6:.1f} MB) against C ({small.stat().st_size / 1e3:.0f} kB)"
    for way in ("library", "server"):
        yield Ratio(f"{way}, {sizes}", took[f"go {way}"], took[way], 10)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    report(list(ratios(parser.parse_args().rounds)))
