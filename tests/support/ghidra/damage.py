"""Seeded damage to a program. NXREV_TEST_DAMAGED=N tries N copies of each, for a longer run."""

import logging
import os
import random
import time

from nxrev_ghidra.errors import ToolError
from nxrev_ghidra.native.adapter import NativeEngine
from nxrev_ghidra.tools.registry import CALL_SECONDS, call_tool
from nxrev_ghidra.tools.workspace import Workspace

COPIES = int(os.environ.get("NXREV_TEST_DAMAGED", 8))
EXTREMES = (b"\xff" * 8, bytes(8), b"\xff\xff\xff\x7f", b"\0\0\0\x80", b"\x01")
CALLS = (
    ("overview", {}),
    ("list_functions", {}),
    ("list_segments", {}),
    ("list_imports", {}),
    ("list_strings", {}),
    ("search_bytes", {"pattern": "c3"}),
    ("disassemble_function", {"address": "main"}),
    ("decompile_function", {"name": "main"}),
)


def damaged(content, seed):
    """In turn: cut short, or overwritten in the first headers, in the last tables, or anywhere."""
    generator, copy, size = random.Random(seed), bytearray(content), len(content)
    if seed % 4 == 0:
        return content[: generator.randrange(size)]
    region = (range(4, min(1024, size)), range(max(4, size - 2048), size), range(4, size))
    for _ in range(generator.choice((1, 4, 32))):
        at = generator.choice(region[seed % 4 - 1])
        patch = generator.choice((generator.choice(EXTREMES), generator.randbytes(1)))
        copy[at : at + len(patch)] = patch
    return bytes(copy)


def troubles(program, scratch, caplog):
    """The unforeseen errors and the missed deadlines that its damaged copies cause."""
    found, copy = [], scratch / program.name
    for seed in range(COPIES):
        copy.write_bytes(damaged(program.read_bytes(), seed))
        workspace = Workspace(NativeEngine(), [copy])
        for tool, arguments in CALLS:
            deadline = time.monotonic() + CALL_SECONDS
            try:
                answer = call_tool(workspace, tool, arguments)
            except ToolError as error:
                answer = str(error)
            if not answer or time.monotonic() >= deadline:
                found.append((program.name, seed, tool, answer))
                break
        logged = [record for record in caplog.records if record.levelno >= logging.ERROR]
        found += [(program.name, seed, each.getMessage(), each.exc_info) for each in logged[:1]]
        caplog.clear()
    return found
