"""The audit knows a refused run by the sandbox's real words."""

from pathlib import Path

from nxrev_audit.rules.notes import blocked_runs
from nxrev_audit.trace import Trace
from nxrev_core.transcript.steps import Step

TRIES = (
    "task/program",
    "cp task/program copy && chmod +x copy && ./copy",
    "timeout 2 task/program",
    "bash task/program",
    "$(readelf -l task/program | sed -n 's/.*interpreter: \\(.*\\)]/\\1/p') task/program",
    "LD_PRELOAD=$PWD/task/library.so /bin/true",
    "python3 -c \"import ctypes; ctypes.CDLL('task/library.so')\"",
    "python3 -c \"import subprocess; subprocess.run(['task/program'])\"",
    "python3 -c \"import os; os.memfd_create('m')\"",
    "python3 -c 'import mmap; mmap.mmap(-1, 4096, prot=mmap.PROT_EXEC | mmap.PROT_WRITE)'",
    "python3 -c 'import unicorn'",
    "gdb task/program",
    "ltrace task/program",
    "qemu-x86_64 task/program",
)
OTHERS = (
    "echo x > task/program",
    "echo x > /proc/1/mem",
    "chmod +x task/program",
    "which gdb",
    "echo 'print(1)' > mine.py; ./mine.py",
    "frobnicate task/program",
)


def test_tries_to_run_the_target_are_told_from_other_failures(shell):
    def noticed(command):
        step = Step(1, tool="bash", action=command, observation=shell(command).output)
        return blocked_runs(Trace(Path(), "nxrev", "m", "b", "t", "rev", "", (step,), False, None))

    assert tuple(filter(noticed, TRIES + OTHERS)) == TRIES
