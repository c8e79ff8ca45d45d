"""The command line that makes one box: a supervisor's sandbox, and one inside it for each part."""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from nxrev_runner.sandbox.base import InsideServer
from nxrev_runner.sandbox.inside import layout
from nxrev_runner.sandbox.inside.toolbox import package_path

_STAGE = "/dev/nxrev"  # the supervisor's own /dev is the one place where a mount hides nothing
_SYSTEM = ("/usr", "/lib", "/lib64", "/etc/ld.so.cache")


@dataclass(frozen=True)
class BoxPlan:
    bwrap: str
    toolbox: Path
    agents: dict[str, Path]  # the folder of each, by its name
    handout: dict[str, Path]
    # The folders with the services' agent sockets. A box without them has only a shell.
    proxy: Path | None = None
    grader: Path | None = None
    decompiler: InsideServer | None = None


def outer_sandbox(bwrap: str) -> list[str]:
    """A sandbox that hides no file. It allows mounts, and its end ends every process in it."""
    return [
        *(bwrap, "--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL"),
        *("--unshare-pid", "--as-pid-1", "--unshare-net", "--die-with-parent"),
        *("--bind", "/", "/", "--proc", "/proc", "--dev", "/dev"),
        *("--bind-try", "/dev/shm", "/dev/shm", "--chdir", "/"),
    ]


def command(plan: BoxPlan) -> list[str]:
    parts = {"agent": _agent(plan), "shell": _shell(plan)}
    if plan.decompiler:
        parts["ghidra"] = _ghidra(plan, plan.decompiler)
    sizes = {name: scratch.mib * layout.MIB for name, scratch in layout.SCRATCH.items()}
    sizes["handout"] = sum(file.stat().st_size + layout.MIB for file in plan.handout.values()) + 1
    sizes["logs"] = 16 * layout.MIB
    orders = {
        "scratch": {f"{_STAGE}/{name}": size for name, size in sizes.items()},
        "copies": {
            f"{_STAGE}/handout/{name}": str(file.resolve()) for name, file in plan.handout.items()
        },
        "logs": f"{_STAGE}/logs",
        "parts": parts,
    }
    supervisor = str(Path(__file__).with_name("supervisor.py"))
    return [*outer_sandbox(plan.bwrap), sys.executable, "-I", "-S", supervisor, json.dumps(orders)]


def _agent(plan: BoxPlan) -> list[str]:
    outside = {
        layout.PROXY_SOCKET: plan.proxy,
        layout.GRADER_SOCKET: plan.grader,
    }
    mounts = [
        word
        for inside, folder in outside.items()
        if folder
        for word in ("--ro-bind", str(folder), str(Path(inside).parent))
    ]
    mounts += ["--tmpfs", layout.AGENTS]
    for name, folder in plan.agents.items():
        mounts += ["--ro-bind", str(folder), f"{layout.AGENTS}/{name}"]
    root = ["--ro-bind", str(plan.toolbox), "/", *mounts, "--remount-ro", layout.AGENTS]
    return _part("agent", plan, root, layout.python_command("agent_init"))


def _shell(plan: BoxPlan) -> list[str]:
    root = ["--ro-bind", str(plan.toolbox), "/"]
    return _part("shell", plan, root, layout.python_command("shell_server"))


def _ghidra(plan: BoxPlan, server: InsideServer) -> list[str]:
    """It parses hostile files, so it too sees only its own code and the agent's files."""
    own = str(package_path("nxrev_ghidra"))
    packages = [folder for folder in sys.path if folder.endswith("-packages")]
    folders = dict.fromkeys(
        [*_SYSTEM, sys.base_prefix, sys.prefix, *packages, own, *server.folders]
    )
    mounts = [word for folder in folders for word in ("--ro-bind-try", folder, folder)]
    mounts += ["--setenv", "PYTHONPATH", ":".join([*packages, str(Path(own).parent)])]
    for name, value in server.environment.items():
        mounts += ["--setenv", name, value]
    program = [sys.executable, *layout.DECOMPILER_ARGUMENTS, *server.arguments]
    # After the scratch folders, which would hide a Python that is installed under /tmp.
    return _part("ghidra", plan, [], [*mounts, "--remount-ro", "/", *program])


def _part(name: str, plan: BoxPlan, root: list[str], rest: list[str]) -> list[str]:
    return [
        *(plan.bwrap, "--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000"),
        *("--cap-drop", "ALL", "--as-pid-1", "--new-session", "--hostname", "box"),
        *root,
        *("--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"),
        *_scratch_mounts(name),
        *("--ro-bind", f"{_STAGE}/handout", layout.HANDOUT, "--remount-ro", "/dev"),
        *("--chdir", "/"),
        *rest,
    ]


def _scratch_mounts(part: str) -> Iterator[str]:
    for name, scratch in layout.SCRATCH.items():
        if part in scratch.writers + scratch.readers:
            how = "--bind" if part in scratch.writers else "--ro-bind"
            yield from (how, f"{_STAGE}/{name}", scratch.path_for(part))
