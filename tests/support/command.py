"""The real `nxrev` command as a child process, and a small task to give it."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from nxrev_core.storage.folder import find_attempts
from nxrev_runner.sandbox.docker.engine import Engine
from support.upstream import MODEL

FLAG = "test{only_the_grader_knows}"
KEY = "sk-test-5f1c0a7e93b2"
TASK = f"""
id = "hello"
title = "Hello"
description = "Find the flag."
files = ["hello"]

[answer]
flag = "{FLAG}"
"""


def write_task(folder):
    folder.mkdir()
    (folder / "task.toml").write_text(TASK)
    (folder / "hello").write_text("Nothing to see here.\n")
    return folder


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def command_line(pid):
    """Empty once the process has ended."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes().decode(errors="replace")
    return ""


def descendants(pid):
    children = []
    with suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            with suppress(OSError):
                children += map(int, listing.read_text().split())
    return [each for child in children for each in (child, *descendants(child))]


def docker_project(runner):
    """Its name, if this runner uses Docker."""
    named = re.search(
        r"\0(nxrev-\w+)-proxy-1\0", "".join(map(command_line, descendants(runner.pid)))
    )
    return named and named[1]


def docker_objects(project):
    """The containers, and the volumes."""
    if not project:
        return [], []
    api, label = Engine.find().api, {"label": f"com.docker.compose.project={project}"}
    return api.containers(all=True, filters=label), api.volumes(filters=label)["Volumes"] or []


def processes_of(runner):
    """All that run for it, in containers too."""
    pids = descendants(runner.pid)
    for container in docker_objects(docker_project(runner))[0]:
        first = Engine.find().api.inspect_container(container)["State"]["Pid"]
        pids += [first, *descendants(first)]
    return pids


class User:
    """Works in a folder of their own, which holds the task `hello` and a `.env` with the key."""

    def __init__(self, home, backend, agent="loop"):
        self.home, self.backend, self.runs = home, backend, home / "runs"
        self.agent = agent  # loop costs a fraction of what OpenCode does
        self.task = write_task(home / "hello")
        self.environment = {k: v for k, v in os.environ.items() if "_API_KEY" not in k}
        (home / ".env").write_text(f"NXREV_API_KEY={KEY}\nOPENROUTER_API_KEY={KEY}-or\n")

    @contextmanager
    def start(self, *arguments, stderr=subprocess.PIPE):
        with subprocess.Popen(
            [sys.executable, "-m", "nxrev", *map(str, arguments)],
            cwd=self.home,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def nxrev(self, *arguments):
        with self.start(*arguments) as process:
            out, err = process.communicate()
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def run_arguments(self, upstream, *options):
        where = ("--backend", self.backend, "--agent", self.agent, "--base-url", upstream.url + "/")
        return ("run", "--model", MODEL, "--task", self.task, *where, "--json", *options)

    def run(self, upstream, *options, status=0):
        done = self.nxrev(*self.run_arguments(upstream, *options))
        assert done.returncode == status, (done.stdout, done.stderr)
        return self._checked_result(done.stdout, done.stderr)

    def result_of(self, process, status=0):
        out, err = process.communicate()
        assert process.returncode == status, (out, err)
        return self._checked_result(out, err)

    def _checked_result(self, out, err):
        """Checks what holds for every attempt."""
        assert "Traceback" not in (err or ""), err
        (line,) = out.splitlines()
        printed, folder = json.loads(line), self.folder
        assert printed.pop("path") == str(folder.path)
        assert printed == json.loads((folder.path / "result.json").read_text())
        assert folder.derive() == folder.result()
        assert not any(KEY in file.read_text() for file in folder.path.iterdir())
        return folder.result()

    @property
    def folder(self):
        (only,) = find_attempts(self.runs)
        return only
