"""Kill a service, or fill the disk, at a seeded moment of a real attempt, and judge what follows.

Only a fault, the score of the undisturbed attempt, or a refusal before any call will do, and no
process may stay. It kills nothing but processes of the runs that it starts. The disk is a small one
in memory. It is mounted in a namespace of its own, or for `docker` in the host's, which takes root.
"""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

from helpers.attempt_script import CALLS, FLAG, User, new_user, reply
from helpers.side_by_side import machine, print_heading, print_row
from nxrev_core.storage.folder import SUBMISSIONS, find_attempts
from nxrev_runner.agents.opencode.config import PROGRAM
from nxrev_runner.attempt.orphans import close_orphans
from support.command import command_line, docker_objects, docker_project, processes_of
from support.upstream import Upstream

# What each victim has in its command line.
VICTIMS = {
    "proxy": "\0-m\0nxrev_proxy\0",
    "grader": "\0-m\0nxrev_grader\0",
    "decompiler": "\0-m\0nxrev_ghidra\0",
    "shell": "\0-m\0nxrev_runner.box.shell_server\0",
    "agent": f"{PROGRAM}\0run\0",
    "relay": "\0-m\0nxrev_runner.box.agent_init\0",
}
DISK = "disk"
# The script's last answer, by the score that it earns.
ENDINGS = {"pass/accepted": FLAG, "fail/rejected_twice": "test{a_second_guess}"}
# Call 0 is the set-up. It and the submissions come up more often, since most can go wrong there.
VERDICT = CALLS + 1  # the last verdict is on disk, so only the score will do
MOMENTS = [*range(1, CALLS), 0, 0, 0, 0, CALLS - 2, CALLS - 2, *[CALLS] * 5, *[VERDICT] * 10]
LONGEST_DELAYS = {0: 2, VERDICT: 0.02}
HANG_SECONDS = 180
LEAVE_SECONDS = 10
_PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]


class Run:
    """A running `nxrev run`, and every process that was seen to be its own."""

    def __init__(self, runner: subprocess.Popen) -> None:
        self.runner, self.project = runner, None
        self._seen: dict[int, str] = {}
        self._deadline = time.monotonic() + HANG_SECONDS

    def going(self) -> bool:
        time.sleep(0.01)
        return self.runner.poll() is None and time.monotonic() < self._deadline

    def look(self) -> None:
        self.project = self.project or docker_project(self.runner)
        with suppress(OSError):  # a container may go while it is asked about
            pids = [pid for pid in processes_of(self.runner) if pid]
            self._seen |= {pid: born for pid in pids if (born := _birth(pid))}

    def alive(self) -> list[int]:
        return [pid for pid, born in self._seen.items() if _birth(pid) == born]

    def find(self, victim: str) -> int | None:
        self.look()
        lines = {pid: command_line(pid) for pid in self.alive()}
        named = (pid for pid, line in lines.items() if VICTIMS[victim] in line)
        return next((pid for pid in named if "bwrap" not in lines[pid]), None)

    def leftovers(self) -> list[str]:
        deadline = time.monotonic() + LEAVE_SECONDS
        while self.alive() and time.monotonic() < deadline:
            time.sleep(0.05)
        left = [command_line(pid).replace("\0", " ")[:80] for pid in self.alive()]
        for pid in self.alive():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return left + ["a container or volume"] * any(docker_objects(self.project))


def _birth(pid: int) -> str | None:
    """When a live process started, which tells it from a later one with the same id."""
    with suppress(OSError):
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return None if state == "Z" else fields[18]
    return None


@contextmanager
def small_disk(folder: Path) -> Iterator[None]:
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "none", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", folder], check=True)


def has_come(call: int, upstream: Upstream, user: User) -> bool:
    if call != VERDICT:
        return len(upstream.requests) >= call
    return any(log.read_bytes().count(b"\n") == 2 for log in user.runs.rglob(SUBMISSIONS))


def strike(run: Run, upstream: Upstream, user: User, victim: str, call: int, delay: float) -> bool:
    """`delay` after that call, or for call 0, after the victim's start. False if too late."""
    pid = None
    while run.going() and victim != DISK and not (pid := run.find(victim)):
        pass
    while run.going() and not has_come(call, upstream, user):
        pass
    time.sleep(delay)
    if run.runner.poll() is not None:
        return False
    if victim == DISK:
        with suppress(OSError):
            (user.runs / "filler").write_bytes(bytes(shutil.disk_usage(user.runs).total))
        return True
    if pid in run.alive():
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
            return True
    return False


def judge(user: User, run: Run, allowed: list[str], calls: int) -> tuple[str, list[str]]:
    """What the user was told, and all that is wrong."""
    if run.runner.poll() is None:
        run.runner.kill()
        return "nothing", ["a hang", *run.leftovers()]
    problems = [f"left {each}" for each in run.leftovers()]
    out, err = run.runner.communicate()
    (user.runs / "filler").unlink(missing_ok=True)
    list(close_orphans(user.runs))
    folders = list(find_attempts(user.runs)) if user.runs.exists() else []
    printed = [json.loads(line) for line in out.splitlines()]
    stored = [each.model_dump() for f in folders for each in (f.result(), f.derive())]
    for result in printed + stored:
        score = f"{result['outcome']}/{result['cause']}"
        if score not in allowed:
            problems.append(f"scored {score}")
    if "Traceback" in err:
        problems.append("a traceback")
    if printed:
        told, status = printed[0]["outcome"], int(printed[0]["outcome"] == "fault")
        words = printed[0].get("message") or ""
    else:
        told, status, words = "refused", 2, err.strip().rpartition("\n")[2]
        problems += ["no result after spending"] * bool(calls)
    if run.runner.returncode != status:
        problems.append(f"exit status {run.runner.returncode}")
    return f"{told}: {words[:90]}".removesuffix(": "), problems


def killed_attempt(seed: int, victim: str, backend: str) -> str:
    draw = random.Random(seed)
    right, call = draw.choice(list(ENDINGS)), draw.choice(MOMENTS)
    delay = draw.uniform(0, LONGEST_DELAYS.get(call, 0.25))
    allowed = [right] if call == VERDICT else [right, "fault/harness", "fault/interrupted"]
    with (
        tempfile.TemporaryDirectory() as home,
        Upstream(partial(reply, last_answer=ENDINGS[right])) as upstream,
    ):
        user = new_user(Path(home), backend)
        with (
            small_disk(user.runs) if victim == DISK else nullcontext(),
            user.start(*user.run_arguments(upstream)) as runner,
        ):
            run = Run(runner)
            struck = strike(run, upstream, user, victim, call, delay)
            while run.going():
                run.look()
                time.sleep(0.1)
            told, problems = judge(user, run, allowed, len(upstream.requests))
    moment = "the verdict" if call == VERDICT else f"call {call}"
    moment += f" + {delay:.2f} s" + " (too late)" * (not struck)
    print_row(seed, victim, moment, right, told, "; ".join(problems) or "none")
    return "WRONG" if problems else told.partition(":")[0] if struck else "too late"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=["local", "docker"], default="local")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=28)
    parser.add_argument("--own-mounts", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    # An engine would not see a disk that is mounted in another namespace.
    victims = [*VICTIMS, DISK] if options.backend == "local" or not os.geteuid() else [*VICTIMS]
    if options.backend == "local" and not options.own_mounts:
        os.execvp("unshare", [*_PRIVATE_MOUNTS, sys.executable, *sys.argv, "--own-mounts"])
    print_heading("Seed", "Victim", "Moment", "Undisturbed", "Told", "Problems")
    seeds = range(options.first, options.first + options.seeds)
    ends = Counter(
        killed_attempt(seed, victims[seed % len(victims)], options.backend) for seed in seeds
    )
    print(f"\n{dict(ends)}\n{machine()}")
    sys.exit(bool(ends["WRONG"]))


if __name__ == "__main__":
    main()
