"""A real Dask scheduler and workers as child processes, held to loopback."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, suppress

from support.command import KEY, wait_for

# Runs a module, and refuses and reports any socket that is aimed past loopback.
ON_LOOPBACK = """
import runpy, sys

def guard(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto"):
        if isinstance(address := arguments[1], tuple) and address[0] != "127.0.0.1":
            print("PAST LOOPBACK", event, address, file=sys.stderr, flush=True)
            raise SystemExit(1)

sys.addaudithook(guard)
runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
"""
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster(ExitStack):
    def __init__(self, home):
        super().__init__()
        self.home, self.logs = home, []

    def __enter__(self):
        file = self.home / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)

        def address():
            with suppress(OSError, ValueError):
                return json.loads(file.read_text())["address"]

        self.address = wait_for(address)
        return self

    def __exit__(self, *raised):
        super().__exit__(*raised)
        for log in self.logs:
            text = log.read_text()
            print(text[-3000:])
            assert "PAST LOOPBACK" not in text
            assert KEY not in text

    def add_workers(self, count, **environment):
        options = (self.address, "--nthreads", "1", "--no-nanny", "--local-directory", self.home)
        environment = {"NXREV_API_KEY": KEY, **environment}
        workers = [self._start("worker", *options, **environment) for _ in range(count)]
        wait_for(lambda: all("Registered to" in log.read_text() for log in self.logs[-count:]))
        return workers

    def _start(self, part, *options, **environment):
        self.logs.append(self.home / f"{part}-{len(self.logs)}.log")
        command = (sys.executable, "-c", ON_LOOPBACK, f"distributed.cli.dask_{part}")
        process = subprocess.Popen(
            [*command, *LOOPBACK, *map(str, options)],
            cwd=self.home,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=self.enter_context(self.logs[-1].open("w")),
            stderr=subprocess.STDOUT,
        )
        self.enter_context(process)
        self.callback(process.kill)
        return process
