"""Sweeps of variants: what each one offers the model and stores, and the docs' own example."""

import json
import os
import re
import shlex
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest

from nxrev_core.storage.sweeps import read_entries
from support.cluster import Cluster
from support.command import FLAG, KEY, TASK, User, wait_for, write_task
from support.openrouter import openrouter
from support.upstream import MODEL, Say, Tool, Upstream, tool_results

PAGE = Path(__file__).parents[3] / "docs/variants.md"
VARIANTS = ["base", "shell-only", "terse", "cold", "memory"]
FILE = """
models = ["{model}"]
tasks = ["mine"]
agent = "loop"
decompiler = "none"
variants = [
  {{name = "base", decompiler = "native"}},
  {{name = "shell-only"}},
  {{name = "terse", prompt = "terse.j2"}},
  {{name = "cold", temperature = 0, max_output_tokens = 999, reasoning_effort = "low"}},
  {{name = "memory", closed_book = true, agent = "{agent}"}},
]
"""
SUBMIT = Say(tools=[Tool("grader_submit_flag", flag=FLAG)])


def offered(body):
    return {tool["function"]["name"] for tool in body["tools"]}


def read_and_submit(body):
    """Tries to read the task's file, whatever is on offer."""
    return SUBMIT if tool_results(body) else Say(tools=[Tool("bash", command="cat task/hello")])


@pytest.mark.parametrize(
    ("backend", "through_dask", "tasks", "agent"),
    [
        ("local", False, "ab", "loop"),
        ("docker", False, "a", "loop"),
        ("local", True, "a", "opencode"),
    ],
    indirect=["backend"],
)
def test_five_variants_run_on_a_folder_and_resume(tmp_path, backend, through_dask, tasks, agent):
    (tmp_path / "caller/mine").mkdir(parents=True)
    user = User(tmp_path.resolve() / "caller", backend)
    for name in tasks:
        folder = write_task(user.home / "mine" / name)
        (folder / "task.toml").write_text(TASK.replace('id = "hello"', f'id = "task-{name}"'))
    (user.home / "s.toml").write_text(FILE.format(model=MODEL, agent=agent))
    (user.home / "terse.j2").write_text("Solve {{ task.title }}.")
    steps = [*[read_and_submit] * 4, Say(end="stall"), read_and_submit]
    with ExitStack() as stack:
        upstream = stack.enter_context(Upstream(steps, key=KEY))
        command = ["sweep", "s.toml", "--backend", backend, "--base-url", upstream.url]
        if through_dask:
            (cluster := stack.enter_context(Cluster(tmp_path))).add_workers(1)
            command += ["--scheduler", cluster.address]
        with user.start(*command, "--jobs", 1) as first:
            wait_for(lambda: len(upstream.requests) == 5 or first.poll() is not None, 600)
            assert first.poll() is None, first.communicate()
            os.killpg(first.pid, signal.SIGINT)
            first.communicate()
        resumed = user.nxrev(*command, "--jobs", 2)

    assert (first.returncode, resumed.returncode) == (130, 0), resumed.stderr
    entries = list(read_entries(user.runs, pytest.fail))
    passed = [each.attempt for each in entries if each.result.outcome == "pass"]
    cells = [(variant, f"task-{name}") for variant in VARIANTS for name in tasks]
    assert sorted((each.variant, each.task.id) for each in passed) == sorted(cells)
    assert [each.result.cause for each in entries].count("interrupted") == len(entries) - len(cells)
    assert len(upstream.requests) == 2 * len(cells) + 1  # so no scored cell ran again
    assert {each.task.suite for each in passed} == {"mine"}
    assert len({each.condition.model_dump_json() for each in passed}) == len(VARIANTS)

    bodies = [each.body for each in upstream.requests if tool_results(each.body)]
    seen = [
        (
            "ghidra_overview" in offered(body),
            offered(body) == {"grader_submit_flag"},
            "Nothing to see here" in str(body["messages"]),
            body["messages"][1]["content"] == "Solve Hello.",
            (body.get("temperature"), body["max_tokens"], body.get("reasoning_effort")),
        )
        for body in bodies
    ]
    usual = (None, 128_000, None)
    assert set(seen) == {
        (True, False, True, False, usual),
        (False, False, True, False, usual),
        (False, False, True, True, usual),
        (False, False, True, False, (0, 999, "low")),
        (False, True, False, False, usual),
    }


def test_the_docs_go_from_a_question_to_a_chart(user):
    """With one task and one repeat, and a model that needs the decompiler."""
    section = PAGE.read_text().split("\n## ")[1]
    file, commands = re.findall(r"```(?:toml|sh)\n(.*?)```", section, re.DOTALL)
    file = re.sub(r"(?m)^tasks = .*\nrepeats = .*", 'tasks = ["hello"]', file)
    (user.home / "decompiler.toml").write_text(file)

    def model(body):
        return SUBMIT if "ghidra_overview" in offered(body) else Say("I give up.")

    with openrouter(model, models=["openai/gpt-5"]) as upstream:
        user.environment |= upstream.environment
        for line in commands.splitlines():
            program, *arguments = shlex.split(line, comments=True)
            done = user.nxrev(*arguments)
            assert (program, done.returncode) == ("nxrev", 0), done.stderr

    assert len(upstream.requests) == 2
    assert re.search(r"gpt-5 / base +100.0%.*\n.*gpt-5 / shell-only +0.0%", done.stdout)
    (pair,) = json.loads(user.nxrev("report", "--json").stdout)["comparisons"]
    assert pair["variants"]
    assert pair["sentence"] in done.stdout.replace("\n", " ")
    assert "gpt-5 / shell-only" in (user.home / "decompiler.html").read_text()
