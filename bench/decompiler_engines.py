"""The native engine against the full Ghidra: CPU time and memory up to a decompiled `main`."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import httpx

from decompiler import C_MAIN, SMALL, program_of
from helpers.side_by_side import machine, note, print_heading, print_row
from nxrev_core.errors import UsageError
from nxrev_runner.decompilers.ghidra import inside_server, installation
from nxrev_runner.sandbox.base import InsideServer

MOST_CPU = 0.2


class ColdStart(NamedTuple):
    cpu_seconds: float  # with the decompiler's own processes
    seconds: float
    megabytes: float  # the peak of the largest process


def cold_start(server: InsideServer, program: Path) -> tuple[ColdStart, str]:
    """As in an attempt: a fresh server, its self-check, and one call. With the server's version."""
    call = {"name": "decompile_function", "arguments": {"name": "main"}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    with tempfile.TemporaryDirectory() as folder:
        socket, started = Path(folder, "socket"), time.perf_counter()
        command = [sys.executable, "-m", "nxrev_ghidra", "--socket", socket, *server.arguments]
        process = subprocess.Popen([*command, program], env=os.environ | server.environment)
        try:
            while not socket.exists():
                if process.poll() is not None:
                    raise SystemExit("the server did not start")
                time.sleep(0.01)
            transport, accept = httpx.HTTPTransport(uds=str(socket)), {"Accept": "application/json"}
            with httpx.Client(transport=transport, headers=accept, timeout=None) as client:
                version = client.get("http://localhost/health").raise_for_status().text
                answer = client.post("http://localhost/mcp", json=message).text
            seconds = time.perf_counter() - started
        finally:
            process.terminate()
        _, process.returncode, used = os.wait4(process.pid, 0)
    if not re.search(C_MAIN, answer):
        raise SystemExit(f"{version} gave no C for main: {answer[:300]}")
    return ColdStart(used.ru_utime + used.ru_stime, seconds, used.ru_maxrss * 1024 / 1e6), version


def main(rounds: int) -> None:
    try:
        if installation.find() is None:
            raise UsageError(f"the full Ghidra is not installed; set {installation.VARIABLE}")
        servers = InsideServer(), inside_server(note)
    except UsageError as error:
        note(f"not measured: {error}")
        return
    program = program_of(SMALL)
    # The engines take turns, so that a change of load meets both. A first round warms caches.
    turns = [[cold_start(each, program) for each in servers] for _ in range(rounds + 1)][1:]
    print_heading(f"Cold start on `{SMALL}`", "Native", "Full", "Ratio", "Target")
    for field, title in enumerate(("CPU seconds", "Seconds", "Peak memory, MB")):
        native, full = (
            statistics.median(turn[side][0][field] for turn in turns) for side in (0, 1)
        )
        verdict = f"{MOST_CPU}: {'met' if native < MOST_CPU * full else '**missed**'}"
        print_row(
            title, f"{native:.1f}", f"{full:.1f}", f"{native / full:.2f}", verdict * (not field)
        )
    print(f"\n{turns[0][1][1]}\n{machine()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    main(parser.parse_args().rounds)
