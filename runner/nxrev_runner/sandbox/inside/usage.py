"""What the processes of one part of the box use, and how long they wait for a processor."""

import os
import resource
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# A part that gets this many processors is not waiting. Docker gives it no more.
MAX_CPUS = 4
_WINDOW_SECONDS = 1
_NOISE = 0.05  # the kernel counts processor time in ticks


@dataclass
class Usage:
    """Of every process in sight but process 1, which is the one that looks."""

    threads: int = 0
    memory: int = 0
    runnable: int = 0  # threads that have a processor or wait for one
    cpu_seconds: float = 0  # with the processes that have ended

    @classmethod
    def now(cls) -> "Usage":
        usage, ticks = cls(), 0
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError, IndexError):  # it has just ended
                fields = _status(process)
                ticks += int(fields[13]) + int(fields[14])
                if process.name != "1":
                    ticks += int(fields[11]) + int(fields[12])
                    usage.threads += int(fields[17])
                    usage.memory += int(fields[21]) * resource.getpagesize()
                    threads = map(_status, (process / "task").iterdir())
                    states = [fields] if fields[17] == b"1" else threads
                    usage.runnable += sum(each[0] == b"R" for each in states)
        usage.cpu_seconds = ticks / os.sysconf("SC_CLK_TCK")
        return usage


def _status(process: Path) -> list[bytes]:
    """The fields after the name, which may hold anything. See proc_pid_stat(5)."""
    return (process / "stat").read_bytes().rpartition(b")")[2].split()


def is_stopped(pid: int) -> bool:
    try:
        return _status(Path(f"/proc/{pid}"))[0] in (b"T", b"t")
    except (OSError, IndexError):  # it has just ended
        return False


def usable_cpus() -> int:
    return min(MAX_CPUS, len(os.sched_getaffinity(0)))


class CpuWait:
    """How much sooner the work would have been done on an idle machine.

    It compares the processor time that the runnable threads could have had with what they got.
    Threads that only wait for one another have all the processors, so they add nothing.
    """

    def __init__(self, cpus: int) -> None:
        self._cpus = cpus
        self._settled = self._cpu_seconds = 0.0
        self._busy = self._wanted = self._got = 0.0  # in the current window

    def observe(self, usage: Usage, elapsed: float) -> None:
        """`elapsed` is the time that this sample stands for."""
        self._busy += elapsed * bool(usage.runnable)
        self._wanted += elapsed * min(usage.runnable, self._cpus)
        self._got += usage.cpu_seconds - self._cpu_seconds
        self._cpu_seconds = usage.cpu_seconds
        if self._busy >= _WINDOW_SECONDS:
            self._settled = self.seconds
            self._busy = self._wanted = self._got = 0

    @property
    def seconds(self) -> float:
        denied = min(1, 1 - self._got / self._wanted) if self._wanted else 0
        return self._settled + (self._busy * denied if denied > _NOISE else 0)
