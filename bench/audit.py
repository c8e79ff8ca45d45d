"""Auditing a folder of public logs, against parsing their JSON. Usage: audit.py FOLDER"""

import subprocess
import sys
import time
from pathlib import Path

from helpers.side_by_side import Ratio, medians, note, report
from nxrev_audit.formats import find_logs

ROUNDS = 3
PARSE = """
import json, sys
for path in sys.stdin.read().split("\\0"):
    with open(path, "rb") as file:
        json.loads(file.read())
    print()
"""


def seconds_for(arguments: list[str], lines: int, given: str = "") -> float:
    """A fresh process, which must print one line for each log and complain of none."""
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *arguments], input=given.encode(), capture_output=True, check=False
    )
    seconds = time.perf_counter() - started
    printed = done.stdout.count(b"\n")
    if done.returncode or done.stderr or printed != lines:
        raise SystemExit(f"{printed} of {lines} logs were read: {done.stderr.decode()[-1000:]}")
    return seconds


def main() -> None:
    if len(sys.argv) != 2 or not (logs := list(find_logs([Path(sys.argv[1])]))):
        raise SystemExit("give the folder that holds the logs; see docs/performance.md")
    note(f"{len(logs):,} logs, {sum(log.stat().st_size for log in logs) / 1e6:.0f} MB")
    command = ["-m", "nxrev", "audit", sys.argv[1], "--json"]
    sides = {
        "audit": lambda: seconds_for(command, len(logs)),
        "parse": lambda: seconds_for(["-c", PARSE], len(logs), "\0".join(map(str, logs))),
    }
    seconds = medians(sides, ROUNDS)
    report([Ratio("auditing, against parsing", seconds["audit"], seconds["parse"], 10)])


if __name__ == "__main__":
    main()
