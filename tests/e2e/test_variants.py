"""One sweep of variants with the real agent: what each one offers the model, and stores."""

import json

import pytest

from nxrev_core.storage.sweeps import read_entries
from support.cluster import Cluster
from support.command import FLAG, KEY, User
from support.upstream import MODEL, Say, Tool, Upstream

pytestmark = pytest.mark.slow

FILE = f"""
models = ["{MODEL}"]
tasks = ["hello"]

[[variants]]
name = "shell-only"
decompiler = "none"
prompt = "terse.j2"
temperature = 0
max_output_tokens = 999
reasoning_effort = "low"

[[variants]]
name = "memory"
closed_book = true
"""


def reply(request):
    """Tries to read the task's file, whatever is on offer, and then submits."""
    if request["messages"][-1]["role"] == "user":
        return Say(tools=[Tool("bash", command="cat task/hello")])
    return Say(tools=[Tool("grader_submit_flag", flag=FLAG)])


def test_each_variant_gets_its_own_tools_prompt_and_sampling_through_dask(tmp_path):
    (tmp_path / "caller").mkdir()
    user = User(tmp_path / "caller", "local")
    (user.home / "s.toml").write_text(FILE)
    (user.home / "terse.j2").write_text("Solve {{ task.title }}.")
    with Cluster(tmp_path) as cluster, Upstream(reply, key=KEY) as upstream:
        cluster.add_workers(1)
        where = ("--scheduler", cluster.address, "--backend", "local", "--base-url", upstream.url)
        done = user.nxrev("sweep", "s.toml", *where, "--json")
    assert done.returncode == 0, done.stderr
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert {each["variant"]: each["outcome"] for each in results} == {
        "shell-only": "pass",
        "memory": "pass",
    }
    entries = {each.attempt.variant: each for each in read_entries(user.runs, pytest.fail)}
    assert {each.attempt.condition.decompiler for each in entries.values()} == {"none"}
    assert entries["shell-only"].attempt.prompt == "Solve Hello."
    assert entries["memory"].attempt.condition.closed_book

    shell_only, memory = (
        [each.body for each in upstream.requests if ("temperature" in each.body) is sampled][-1]
        for sampled in (True, False)
    )
    offered = {tool["function"]["name"] for tool in shell_only["tools"]}
    assert "bash" in offered and not any(name.startswith("ghidra") for name in offered)
    assert "Nothing to see here" in json.dumps(shell_only["messages"])
    sampling = [shell_only[key] for key in ("temperature", "max_tokens", "reasoning_effort")]
    assert sampling == [0, 999, "low"]
    assert [tool["function"]["name"] for tool in memory["tools"]] == ["grader_submit_flag"]
    assert "Nothing to see here" not in json.dumps(memory["messages"])
