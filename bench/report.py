"""`nxrev report` on 10,000 attempts against 1,000: its time and its peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from helpers.side_by_side import machine, note, print_heading, print_row

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.synthetic_runs import write_runs

SIZES = (1, 1_000, 10_000)  # the first shows what starting costs
AT_MOST = 10  # linear growth


def measured(runs: Path, attempts: int) -> tuple[float, float, float]:
    """Of a fresh process, which writes the page and its transcripts."""
    note(f"writing {attempts:,} attempts")
    write_runs(runs, attempts)
    started = time.perf_counter()
    command = [sys.executable, "-m", "nxrev", "report", str(runs)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status or not printed.startswith(f"{attempts:,} attempt"):
        raise SystemExit(f"the report of {attempts:,} attempts failed: {printed[:300]}")
    mebibytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, mebibytes


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        found = [measured(Path(scratch, str(size)), size) for size in SIZES]
        print_heading("Attempts", *(f"{size:,}" for size in SIZES), "Ratio", "Target")
        for what, *figures in zip(("seconds", "CPU seconds", "peak MiB"), *found, strict=True):
            ratio = figures[2] / figures[1]
            target = f"{AT_MOST}: {'met' if ratio <= AT_MOST else '**missed**'}"
            print_row(what, *(f"{x:.1f}" for x in (*figures, ratio)), target)
        print(f"\n{machine()}", flush=True)


if __name__ == "__main__":
    main()
