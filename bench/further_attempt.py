"""What each further attempt costs: a sweep with `--agent loop` against Inspect's `react`.

Each side makes its attempts one after another, against the same scripted model over HTTP. At each
attempt's last call, the processor time of all that side's processes is read.
"""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from helpers.attempt_script import FLAG, new_user
from helpers.side_by_side import Ratio, note, peer_python, print_heading, print_row, report
from nxrev_runner.agents.tools import BASH, SUBMIT
from support.command import KEY, User, command_line, descendants
from support.upstream import MODEL, Say, Tool, Upstream, tool_results
from support.with_inspect import VERSION

# Each command, and a text that its output has when it works.
COMMANDS = {
    "ls -l task": "hello",
    "file task/hello": "ELF",
    "sha256sum task/hello": "hello",
    "strings -a task/hello | tail -40": ".text",
    "strings -a task/hello | grep -i flag; echo searched": "searched",
    "readelf -h task/hello": "Entry point",
    "readelf -SW task/hello": ".text",
    "readelf -lW task/hello": "LOAD",
    "size task/hello": "bss",
    "objdump -d task/hello | head -200": "Disassembly",
    "objdump -s -j .rodata task/hello": "Contents",
    "xxd task/hello | head -40": "7f45 4c46",
    "od -A x -t x1 task/hello | tail -40": "00 00",
    "echo 21 > note && cat note": "21",
    "python3 -c 'print([x for x in range(256) if x * 3 % 256 == 21])'": "[7]",
}
INSPECT_TASK = f"""
from inspect_ai import Task, task
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.tool import bash

@task
def hello():
    sample = Sample("Find the flag.", target={FLAG!r}, files={{"task/hello": "hello/hello"}})
    return Task([sample], solver=react(tools=[bash(120)]), scorer=includes(), sandbox="local")
"""
SHARED = {"runner": "\0-m\0nxrev\0", "proxy": "\0nxrev_proxy\0", "grader": "\0nxrev_grader\0"}
OWN = {"agent": "/loop.py\0", "shell": ".shell_server\0", "decompiler": "\0nxrev_ghidra\0"}
PARTS = (*SHARED, *OWN, "rest of the box")
AT_MOST = {"no decompiler": 0.5, "native decompiler": 1}
MAX_MEGABYTES = 150


class Reading(NamedTuple):
    shared: Counter[str]  # seconds so far, of the processes that serve every attempt
    own: Counter[str]  # seconds of this attempt's processes, and of their ended children
    megabytes: float  # the sum of those processes' peaks


def seconds_of(pid: int, *, with_children: bool = True) -> float:
    own = time.clock_gettime(~pid << 3 | 2)  # what clock_getcpuclockid(3) gives; finer than ticks
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    return own + with_children * sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def read_ours(runner: int) -> Reading:
    """A box is read while it lives: no parent learns the time of what ends with its namespace."""
    shared, own, kilobytes = Counter(runner=seconds_of(runner, with_children=False)), Counter(), 0
    for pid in descendants(runner):
        line = "" if "bwrap" in command_line(pid) else command_line(pid)
        part = next((name for name, mark in (SHARED | OWN).items() if mark in line), PARTS[-1])
        with suppress(OSError):
            (shared if part in SHARED else own)[part] += seconds_of(pid)
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
            kilobytes += int(peak[1]) if peak and part not in SHARED else 0
    return Reading(shared, own, kilobytes * 1024 / 1e6)


def read_inspect(pid: int) -> Reading:
    return Reading(Counter(runner=seconds_of(pid)), Counter(), 0)


def start_ours(decompiler: str, user: User, url: str, attempts: int) -> AbstractContextManager:
    what = ("--model", MODEL, "--task", user.task, "--repeats", attempts, "--base-url", url)
    how = ("--agent", "loop", "--decompiler", decompiler, "--backend", "local", "--jobs", 1)
    return user.start("sweep", *what, *how)


def start_inspect(home: Path | None, user: User, url: str, attempts: int) -> AbstractContextManager:
    """Each command gets a login shell, which reads the profile in `home`."""
    python = peer_python("inspect", f"inspect-ai=={VERSION} openai")
    (user.home / "hello.py").write_text(INSPECT_TASK)
    how = ("--epochs", str(attempts), "--max-samples", "1", "--display", "none")
    return subprocess.Popen(
        [python.with_name("inspect"), "eval", "hello.py", "--model", f"openai-api/x/{MODEL}", *how],
        cwd=user.home,
        env={
            "PATH": "/usr/bin",
            "HOME": str(home or user.home),
            "X_API_KEY": KEY,
            "X_BASE_URL": url,
        },
        stderr=subprocess.PIPE,
        text=True,
    )


def readings(
    start: Callable[..., AbstractContextManager], read: Callable[[int], Reading], attempts: int
) -> list[Reading]:
    taken: list[Reading] = []
    broken: list[str] = []

    def model(body: dict) -> Say:
        results = tool_results(body)
        if len(results) < len(COMMANDS):
            return Say("Next.", [Tool(BASH, command=list(COMMANDS)[len(results)])])
        for (command, part), text in zip(COMMANDS.items(), results, strict=True):
            if part not in text:
                broken.append(f"`{command}` said {text[:200]!r}")
        taken.append(read(process.pid))
        is_ours = SUBMIT in str(body["tools"])
        return Say(tools=[Tool(SUBMIT, flag=FLAG) if is_ours else Tool("submit", answer=FLAG)])

    with (
        tempfile.TemporaryDirectory() as home,
        Upstream(model) as upstream,
        start(new_user(Path(home), "local"), upstream.url, attempts) as process,
    ):
        _, said = process.communicate()
    if process.returncode or broken or len(taken) != attempts:
        raise SystemExit(f"not every attempt ran every command: {broken or said}")
    return taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--attempts", type=int, default=6, help="in a round; the first is left out")
    options = parser.parse_args()
    sides = {
        "no decompiler": (partial(start_ours, "none"), read_ours),
        "native decompiler": (partial(start_ours, "native"), read_ours),
        "Inspect": (partial(start_inspect, Path.home()), read_inspect),
        "Inspect with no login profile": (partial(start_inspect, None), read_inspect),
    }
    rows: dict[str, list[tuple[float, ...]]] = {name: [] for name in sides}
    for _ in range(options.rounds):
        for name, side in sides.items():
            note(name)
            for before, now in pairwise(readings(*side, options.attempts)):
                used = now.shared - before.shared + now.own
                rows[name].append((used.total(), *(used[part] for part in PARTS), now.megabytes))
    typical = {name: list(map(statistics.median, zip(*rows[name], strict=True))) for name in rows}
    print_heading("`loop` with", "CPU seconds", *PARTS, "MB")
    for name, (*seconds, megabytes) in typical.items():
        if name in AT_MOST:
            print_row(name, *(f"{each:.2f}" for each in seconds), round(megabytes))
    verdict = "met" if typical["no decompiler"][-1] < MAX_MEGABYTES else "**missed**"
    print(f"\nUnder {MAX_MEGABYTES} MB with no decompiler: {verdict}.\n")
    report(
        Ratio(f"{ours}, against {peer}", typical[ours][0], typical[peer][0], at_most)
        for peer in sides
        if peer not in AT_MOST
        for ours, at_most in AT_MOST.items()
    )


if __name__ == "__main__":
    main()
