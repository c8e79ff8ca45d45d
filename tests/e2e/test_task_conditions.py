"""What a task says of itself reaches the record and the wire."""

import json

import pytest

from support.command import TASK
from support.upstream import Say, Upstream


@pytest.mark.in_process
def test_a_private_task_with_checkpoints(user):
    checkpoint = {"name": "looks", "pattern": "objdump", "by_model": False}
    more = 'private = true\ncounterpart = "19"\norigin = {family = "mine", seed = 3}\n'
    more += 'checkpoints = [{name = "looks", pattern = "objdump"}]'
    (user.task / "task.toml").write_text(more + TASK)
    with Upstream([Say("I give up.")]) as upstream:
        user.run(upstream, "--decompiler", "none")
    assert "provider" not in upstream.requests[0].body  # only OpenRouter knows that field
    task = json.loads((user.folder.path / "attempt.json").read_text())["task"]
    assert (task["private"], task["key_status"], task["counterpart"]) == (True, "unverified", "19")
    (stored,) = task["checkpoints"]
    assert ({key: stored[key] for key in checkpoint}, task["origin"]["seed"]) == (checkpoint, 3)


def test_a_task_without_a_key_is_refused_before_anything_starts(user):
    refused = user.nxrev("run", "--model", "reference", "--task", "8")
    [line] = refused.stderr.splitlines()
    assert refused.returncode == 2 and "no key" in line and "keys.toml" in line
    assert not user.runs.exists()
