"""The reference model solves each generated family through the real agent."""

import json

import pytest

from nxrev_tasks.suites import SUITES

pytestmark = pytest.mark.in_process


def test_the_reference_model_passes(user):
    tasks = [f"{family}-1" for family in SUITES["fresh6"].families]
    options = [word for task in tasks for word in ("--task", task)]
    options += ["--backend", "local", "--agent", user.agent]
    done = user.nxrev("sweep", "--model", "reference", *options, "--json")

    assert done.returncode == 0, done.stderr
    results = map(json.loads, done.stdout.splitlines())
    assert {each["task"]: each["outcome"] for each in results} == dict.fromkeys(tasks, "pass")
