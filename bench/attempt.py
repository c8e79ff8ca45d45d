"""A scripted `nxrev run` against bare OpenCode, and `nxrev --help` against `inspect --help`."""

import argparse
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from helpers.attempt_script import CALLS, FLAG, new_user, reply, turn
from helpers.side_by_side import Ratio, medians, note, print_heading, print_row, report
from nxrev_core.records.attempt import Attempt
from nxrev_runner.agents.opencode import OpenCode
from nxrev_runner.agents.tools import Toolset
from nxrev_runner.decompilers.native import NativeDecompiler
from nxrev_runner.sandbox import choose_backend
from nxrev_runner.sandbox.inside import agent_init
from support.command import command_line, processes_of, wait_for
from support.upstream import Upstream
from support.with_inspect import python_with_inspect

AT_MOST = {"local": 1.5, "docker": 2}
PARTS = {
    "OpenCode": "opencode\0run\0",
    "runner": "-m\0nxrev\0",
    "proxy": "-m\0nxrev_proxy\0",
    "grader": "-m\0nxrev_grader\0",
    "decompiler": "-m\0nxrev_ghidra\0",
}


class Phases(NamedTuple):
    before_first_call: float
    from_first_to_last: float
    after_last: float
    cpu: Counter[str]  # of each part, up to the last call

    @property
    def seconds(self) -> tuple[float, ...]:
        return self[:3]


def cpu_seconds(process: subprocess.Popen) -> Counter[str]:
    """Of its live processes, each with its ended children. Docker's engine is not among them."""
    used: Counter[str] = Counter()
    for pid in (process.pid, *processes_of(process)):
        with suppress(OSError):
            ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
            line = command_line(pid)
            part = next((name for name, mark in PARTS.items() if re.search(mark, line)), "other")
            used[part] += sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return used


class Stopwatch:
    """The scripted model, noting when it is called."""

    def __init__(self) -> None:
        self.asked: dict[int, float] = {}
        self.process: subprocess.Popen | None = None
        self._cpu: Counter[str] = Counter()

    def __call__(self, body: dict) -> object:
        if turn(body) == CALLS - 1:
            self._cpu = cpu_seconds(self.process)
        self.asked[turn(body)] = time.perf_counter()
        return reply(body)

    def phases(self, started: float) -> Phases:
        first, last = self.asked[0], self.asked[CALLS - 1]
        return Phases(first - started, last - first, time.perf_counter() - last, self._cpu)


def ours(backend: str, played: list[Attempt]) -> Phases:
    with tempfile.TemporaryDirectory() as home, Upstream(watch := Stopwatch()) as upstream:
        user = new_user(Path(home), backend)
        started = time.perf_counter()
        with user.start(*user.run_arguments(upstream)) as watch.process:
            out, err = watch.process.communicate()
        if watch.process.returncode or json.loads(out)["outcome"] != "pass":
            raise SystemExit(f"the attempt did not pass: {out}{err}")
        phases = watch.phases(started)
        played.append(user.folder.attempt())
        return phases


class BareGrader(BaseHTTPRequestHandler):
    """The least that an MCP server can be. It stores nothing."""

    protocol_version = "HTTP/1.1"  # OpenCode keeps its connections
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        given = request.get("params", {})
        verdict = "ACCEPTED" if given.get("arguments") == {"flag": FLAG} else "REJECTED"
        result = {
            "initialize": {
                "protocolVersion": given.get("protocolVersion"),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "grader", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "submit_flag", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": verdict}]},
        }.get(request["method"], {})
        answer = {"jsonrpc": "2.0", "id": request.get("id"), "result": result}
        body = json.dumps(answer).encode() if "id" in request else b""
        self._respond(200 if body else 202, body)

    def do_GET(self) -> None:
        self._respond(405, b"")  # `send_error` would close the connection under the next request

    def _respond(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def running_servers(home: Path, handout: Path) -> Iterator[dict[str, int]]:
    """The ports of a grader and of a fresh decompiler, behind the relay that the box has."""
    path = home / "ghidra.socket"

    def relay() -> None:
        with suppress(OSError):
            agent_init._serve_relay(near, str(path))

    with (
        subprocess.Popen(
            [sys.executable, "-m", "nxrev_ghidra", "--socket", path, handout]
        ) as ghidra,
        socket.create_server(("127.0.0.1", 0)) as near,
        ThreadingHTTPServer(("127.0.0.1", 0), BareGrader) as grader,
    ):
        for serve in (relay, grader.serve_forever):
            threading.Thread(target=serve, daemon=True).start()
        try:
            wait_for(path.exists)
            yield {"grader": grader.server_port, "ghidra": near.getsockname()[1]}
        finally:
            grader.shutdown()
            near.shutdown(socket.SHUT_RDWR)
            ghidra.terminate()


def bare(played: list[Attempt]) -> Phases:
    """With the prompt and the settings of our last attempt, less the box."""
    launch = OpenCode().launch(played[-1], "placeholder", Toolset(NativeDecompiler.tools))
    opencode = OpenCode().install(note) / "opencode"
    settings = {name: value for name, value in launch.environment.items() if "XDG" not in name}
    with tempfile.TemporaryDirectory() as folder, Upstream(watch := Stopwatch()) as upstream:
        home, work = Path(folder, "home"), Path(folder, "work")
        home.mkdir()
        work.mkdir()
        handout = new_user(Path(folder), "local").task.rename(work / "task") / "hello"
        with running_servers(Path(folder), handout) as ports:
            config = json.loads(settings["OPENCODE_CONFIG_CONTENT"]) | {"shell": "/bin/bash"}
            config["provider"]["openrouter"]["options"]["baseURL"] = upstream.url
            for name, port in ports.items():
                config["mcp"][name]["url"] = f"http://127.0.0.1:{port}/mcp"
            paths = {"PATH": "/usr/bin:/bin", "HOME": str(home), "TMPDIR": folder}
            started = time.perf_counter()
            with subprocess.Popen(
                [opencode, *launch.command[1:]],
                cwd=work,
                env=settings | paths | {"OPENCODE_CONFIG_CONTENT": json.dumps(config)},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
            ) as watch.process:
                try:
                    watch.process.communicate(launch.prompt.encode(), timeout=300)
                finally:
                    watch.process.kill()
            if CALLS not in watch.asked:
                raise SystemExit("bare OpenCode did not play the whole script")
            return watch.phases(started)


def attempts(backends: list[str], rounds: int) -> list[Ratio]:
    played: list[Attempt] = []
    sides = {name: partial(ours, name, played) for name in backends}
    sides["bare OpenCode"] = partial(bare, played)
    timings: dict[str, list[Phases]] = {name: [] for name in sides}

    def timed(name: str) -> float:
        timings[name].append(phases := sides[name]())
        note(f"{name}: {sum(phases.seconds):.2f} s, and {phases.cpu.total():.2f} s of CPU")
        return sum(phases.seconds)

    whole = medians({name: partial(timed, name) for name in sides}, rounds)
    parts = [*PARTS, "other"]
    print_heading("Seconds", "To call 1", f"To call {CALLS}", "To exit", "CPU", *parts)
    for name, (_, *kept) in timings.items():
        rows = [(*one.seconds, one.cpu.total(), *(one.cpu[p] for p in parts)) for one in kept]
        print_row(name, *(f"{statistics.median(each):.2f}" for each in zip(*rows, strict=True)))
    print()
    against = whole["bare OpenCode"]
    return [
        Ratio(f"`{name}`, against bare OpenCode", whole[name], against, AT_MOST[name])
        for name in backends
    ]


def helps() -> Ratio:
    # Inspect is installed without byte code, which the first round must be free to write.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}

    def timed(command: Path) -> float:
        started = time.perf_counter()
        subprocess.run([command, "--help"], env=environment, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - started

    pythons = {"nxrev": Path(sys.executable), "inspect": python_with_inspect()}
    took = medians({name: partial(timed, at.with_name(name)) for name, at in pythons.items()}, 5)
    return Ratio("`nxrev --help`, against `inspect --help`", took["nxrev"], took["inspect"], 0.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", action="append", choices=AT_MOST)
    parser.add_argument("--rounds", type=int, default=11)
    options = parser.parse_args()
    backends = []
    for name in options.backend or AT_MOST:
        if obstacle := choose_backend(name, note).obstacle():
            note(f"not measured on {name}: {obstacle}")
        else:
            backends.append(name)
    report([*(attempts(backends, options.rounds) if backends else ()), helps()])


if __name__ == "__main__":
    main()
