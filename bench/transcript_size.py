"""A transcript ten times the usual size, in each part that handles one. Linux only.

The proxy and the commands are real. A stand-in for OpenCode sends the requests, each with the
whole conversation, and a scripted server answers them.
"""

import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from helpers.side_by_side import machine, note, print_heading, print_row
from nxrev_core.storage.folder import CALLS

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import records
from support.proxy import PROMPT, running_proxy
from support.upstream import Say, Tool, Upstream

AT_MOST = 10
FLAG = "bench{found_in_the_last_result}"
DERIVE = """
import pathlib, sys
from nxrev_core.storage.folder import AttemptFolder
print(AttemptFolder(pathlib.Path(sys.argv[1])).close().outcome)
"""
# A child starts with its parent's peak memory, so a small process stands between them.
METER = """
import os, sys
pid = os.posix_spawn(sys.executable, [sys.executable, *sys.argv[1:]], os.environ)
_, status, usage = os.wait4(pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, file=sys.stderr)
sys.exit(bool(status))
"""


class Shape(NamedTuple):
    calls: int
    result_bytes: int  # of each tool's result; the reasoning before it has 40% of that


class Cost(NamedTuple):
    cpu_seconds: float
    peak_mib: float


SHAPES = {
    "Tiny": Shape(2, 100),  # what starting costs
    "Usual": Shape(30, 10_000),
    "Longer messages": Shape(30, 100_000),
    "More calls": Shape(300, 10_000),
}


def listing(rng: random.Random, size: int) -> str:
    lines = (f"  uVar{n % 9} = *(uint *)(p + {rng.getrandbits(32):#010x});\n" for n in range(size))
    return "".join(next(lines) for _ in range(size // 37))


def cost_so_far(pid: int) -> Cost:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    return Cost((int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), int(peak) / 1024)


def converse(shape: Shape) -> tuple[Cost, bytes]:
    """What it cost the proxy, and the proxy's log."""
    rng, messages = random.Random(1), list(PROMPT)
    with Upstream() as upstream, running_proxy() as proxy:
        proxy.use(upstream.url).raise_for_status()
        with proxy.attempt(max_calls=shape.calls) as attempt:
            for number in range(1, shape.calls + 1):
                tool = Tool("bash", command=f"python3 step{number}.py")
                if number == shape.calls:
                    tool = Tool("grader_submit_flag", flag=FLAG)
                thought = listing(rng, shape.result_bytes * 2 // 5)
                upstream.steps = [Say(reasoning=thought, tools=[tool])]
                attempt.ask(messages=messages).raise_for_status()
                upstream.requests[-1] = None  # only their number is needed
                id, function = f"call_{number}_0", {"name": tool.name, "arguments": tool.arguments}
                used = [{"id": id, "type": "function", "function": function}]
                result = listing(rng, shape.result_bytes) + FLAG * (number == shape.calls - 1)
                messages += [
                    {"role": "assistant", "reasoning": thought, "tool_calls": used},
                    {"role": "tool", "tool_call_id": id, "content": result},
                ]
            attempt.close()
            if attempt.ends() != ["completed"] * shape.calls:
                raise SystemExit(f"not every call counted: {attempt.ends()}")
            return cost_so_far(proxy.process.pid), (attempt.folder.path / CALLS).read_bytes()


def cost_of(expected: str, *arguments: object) -> Cost:
    """Of a fresh Python, which must print what is expected."""
    command = [sys.executable, "-S", "-c", METER, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode or expected not in done.stdout:
        raise SystemExit(f"{arguments} failed: {done.stdout[-300:]} {done.stderr[-1000:]}")
    return Cost(*map(float, done.stderr.split()[-2:]))


def measured(shape: Shape, runs: Path) -> dict[str, Cost]:
    proxy, log = converse(shape)
    note(f"{shape.calls} calls, {len(log) / 1e6:.1f} MB of log")
    conditions = records.attempt(max_calls=shape.calls)
    accepted = records.submission("accepted", FLAG)
    folder = records.stored(runs, conditions, [], [accepted], [records.ending("verdict")]).path
    (folder / CALLS).write_bytes(log)
    return {
        "run: the proxy": proxy,
        "run: the result": cost_of("pass", "-c", DERIVE, folder),
        "show": cost_of(f"== call {shape.calls} ", "-m", "nxrev", "show", folder),
        "audit": cost_of('"solved": true', "-m", "nxrev", "audit", folder, "--json"),
        "report": cost_of("1 attempt", "-m", "nxrev", "report", runs),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        found = [measured(shape, Path(scratch, name)) for name, shape in SHAPES.items()]
    print_heading("Part", "Measure", *SHAPES, "Worse ratio", "Target")
    for part in found[0]:
        costs = (each[part] for each in found)
        for what, *figures in zip(("CPU seconds", "peak MiB"), *costs, strict=True):
            ratio = max(figures[2:]) / figures[1]
            target = f"{AT_MOST}: {'met' if ratio <= AT_MOST else '**missed**'}"
            print_row(part, what, *(f"{x:.3g}" for x in figures), f"{ratio:.1f}", target)
    print(f"\n{machine()}")


if __name__ == "__main__":
    main()
