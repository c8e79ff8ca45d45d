"""What the benchmarks share: peers' environments, timing in turns, and the table of ratios."""

import os
import platform
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nxrev_core.storage.cache import cache_dir


def note(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def peer_python(name: str, requirements: str) -> Path:
    """The Python of an environment of the peer's own, kept in the cache."""
    home = cache_dir() / "bench" / name
    python, stamp = home / "bin/python", home / "requirements"
    if not stamp.is_file() or stamp.read_text() != requirements:
        note(f"installing {requirements}")
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *requirements.split()], check=True)
        stamp.write_text(requirements)
    return python


def machine() -> str:
    described = Path("/proc/cpuinfo")
    model = described.is_file() and re.search(r"model name\s*: (.+)", described.read_text())
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, load average {os.getloadavg()[0]:.1f}"
    )


def seconds_until(command: Sequence[object], expected: str, given: str = "") -> float:
    """From a fresh process's start to its first line that matches. Its exit is not timed."""
    started = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdin and process.stdout
        try:
            process.stdin.write(given)
            process.stdin.flush()
            line = ""
            for line in process.stdout:
                if re.search(expected, line):
                    return time.perf_counter() - started
                if '"isError":true' in line:  # an MCP server would wait for more
                    break
        finally:
            process.kill()
    raise SystemExit(f"{command[0]} did not print {expected!r}; its last line: {line[:300]}")


def medians(sides: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """The sides take turns, so that a change of load meets them all. A first round warms caches."""
    timings = [{name: side() for name, side in sides.items()} for _ in range(rounds + 1)][1:]
    return {name: statistics.median(each[name] for each in timings) for name in sides}


class Ratio(NamedTuple):
    what: str
    seconds: float
    against: float
    at_most: float

    @property
    def met(self) -> bool:
        return self.seconds <= self.at_most * self.against


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))


def report(ratios: Iterable[Ratio]) -> None:
    """A Markdown table, in which a missed target says so."""
    print_heading("Measured", "Seconds", "Against", "Ratio", "Target")
    for each in ratios:
        figures = (f"{x:.2f}" for x in (each.seconds, each.against, each.seconds / each.against))
        print_row(each.what, *figures, f"{each.at_most:g}: {'met' if each.met else '**missed**'}")
    print(f"\n{machine()}")
