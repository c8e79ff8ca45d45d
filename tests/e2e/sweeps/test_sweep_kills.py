"""The real command and the real agent, stopped the hard way."""

import json
import os
import random
import signal
import subprocess
import threading
import time

from nxrev_core.records.attempt import Outcome
from nxrev_core.storage.folder import find_attempts
from nxrev_runner.agents.tools import SUBMIT
from support.command import FLAG, User, wait_for
from support.upstream import MODEL, Say, Tool, Upstream


def arguments(user, upstream, repeats):
    what = ("--model", MODEL, "--task", user.task, "--repeats", repeats, "--name", "night")
    how = ("--agent", user.agent, "--decompiler", "none", "--jobs", 2, "--backend", "local")
    return ("sweep", *what, *how, "--base-url", upstream.url, "--json")


def test_a_killed_sweep_resumes_to_one_score_in_each_cell(tmp_path):
    user, chance = User(tmp_path.resolve(), "local"), random.Random(6)
    finished = {}
    first_kill_done = threading.Event()  # until then no reply ends, so that kill cuts an attempt
    with Upstream(Say(tools=[Tool(SUBMIT, flag=FLAG)], gate=first_kill_done)) as upstream:
        command = arguments(user, upstream, 4)
        # Each kill comes a seeded while after a landmark, so a slow machine meets the same phases.
        landmarks = (
            lambda: len(list(find_attempts(user.runs))),
            lambda: len(upstream.requests),
            lambda: len(list(user.runs.glob("*/*/*/submissions.jsonl"))),
        )
        for landmark in landmarks:
            before = landmark()
            with user.start(*command, stderr=subprocess.DEVNULL) as process:
                wait_for(lambda: landmark() > before or process.poll() is not None)  # noqa: B023
                time.sleep(chance.uniform(0, 0.4))
                process.kill()
            first_kill_done.set()
            for folder in find_attempts(user.runs):
                if folder.finished:
                    finished.setdefault(folder, (folder.result(), list(folder.calls())))
        done = user.nxrev(*command)
        assert done.returncode == 0, done.stderr
        asked = len(upstream.requests)
        again = user.nxrev(*command)
        assert (again.returncode, len(upstream.requests)) == (0, asked)

    folders = list(find_attempts(user.runs))
    scored = [each for each in folders if each.result().outcome is not Outcome.FAULT]
    assert sorted(each.attempt().repeat for each in scored) == [1, 2, 3, 4]
    assert len(folders) > len(scored)
    assert [each for each in folders if list(each.submissions())] == scored
    assert finished
    assert all((each.result(), list(each.calls())) == was for each, was in finished.items())
    printed = [json.loads(line)["path"] for line in done.stdout.splitlines()]
    assert sorted(printed) == [str(each.path) for each in folders]


def test_two_sweeps_never_overlap_and_ctrl_c_closes_everything(tmp_path):
    user = User(tmp_path.resolve(), "local")
    with Upstream(Say(end="stall")) as upstream:
        with user.start(*arguments(user, upstream, 3)) as process:
            wait_for(lambda: list(find_attempts(user.runs)))
            second = user.nxrev(*arguments(user, upstream, 3))
            os.killpg(process.pid, signal.SIGINT)
            _, err = process.communicate()
        wait_for(lambda: not upstream.open_streams)
    assert second.returncode == 2
    (line,) = second.stderr.splitlines()
    assert "another sweep is running" in line
    assert process.returncode == 130
    assert "cells not scored: 3" in err
    assert {each.result().cause for each in find_attempts(user.runs)} == {"interrupted"}
