"""Process 1 around one box. It makes the `noexec` mounts that bubblewrap has no option for.

Run by path, with the plan as its argument. When any part ends, it names that part on its standard
error and exits, and the kernel ends all the others.
"""

import ctypes
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

_READ_ONLY, _NOSUID, _NODEV, _NOEXEC, _REMOUNT, _BIND = 1, 2, 4, 8, 32, 4096
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")


def _mount(path: str, kind: str, flags: int, options: str = "") -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    all_flags = ctypes.c_ulong(flags | _NOSUID | _NOEXEC)
    if libc.mount(kind.encode(), path.encode(), kind.encode(), all_flags, options.encode()):
        sys.exit(f"cannot mount {path}: {os.strerror(ctypes.get_errno())}")


def main() -> None:
    plan = json.loads(sys.argv[1])
    os.umask(0o022)
    # The parts can mount their own /proc only under one that has nothing covered.
    _mount("/proc", "proc", _NODEV)
    # These are the machine's own. Where nxrev runs as root, the agent could change their mode.
    for device in _DEVICES:
        _mount(f"/dev/{device}", "none", _REMOUNT | _BIND | _READ_ONLY)
    for folder, size in plan["scratch"].items():
        Path(folder).mkdir(parents=True)
        _mount(folder, "tmpfs", _NODEV, f"size={size},nr_inodes=65536,mode=1777")
    for copy, original in plan["copies"].items():
        Path(copy).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, copy)
    parts = {}
    for name, command in plan["parts"].items():
        log = Path(plan["logs"], name)
        with log.open("wb") as file:
            talks = name == "agent"
            process = subprocess.Popen(
                command,
                stdin=None if talks else subprocess.DEVNULL,
                stdout=None if talks else file,
                stderr=file,
            )
        parts[process.pid] = name, log, process
    # The shell exits with 0 once the agent has ended, so that exit is never the cause.
    while (ended := os.wait())[0] not in parts or (parts[ended[0]][0], ended[1]) == ("shell", 0):
        pass
    name, log, _ = parts[ended[0]]
    words = log.read_text(errors="replace").strip().rpartition("\n")[2]
    status = os.waitstatus_to_exitcode(ended[1])
    sys.exit(f"the box's {name} part ended with status {status}" + (words and f": {words}"))


if __name__ == "__main__":
    main()
