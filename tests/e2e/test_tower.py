"""A low tower through the real agent."""

import json

import pytest

from nxrev_tasks.library import find_task
from support.upstream import Say, Tool, Upstream, tool_results

pytestmark = pytest.mark.in_process


def test_the_reference_model_opens_every_floor(user_of_each_backend):
    user = user_of_each_backend
    how = ("--backend", user.backend, "--agent", user.agent)
    done = user.nxrev("run", "--model", "reference", "--task", "tower-1x10", "--json", *how)
    result = json.loads(done.stdout)
    assert (result["outcome"], result["floors"]) == ("pass", {"opened": 10, "of": 10})
    assert result["floor_calls"] == [1] * 8 + [2, 3]


@pytest.mark.parametrize("agent", ["opencode"])  # the test above has loop
def test_floors_are_kept_a_wrong_flag_buys_nothing_and_no_part_is_published(user, tmp_path):
    parts = find_task("tower-1x3").answer.parts
    user.task = tmp_path / "tower"
    user.nxrev("tasks", "generate", "tower", "--seed", "1", "--floors", "3", "--out", user.task)
    replies = [
        Say(
            tools=[Tool("grader_submit_part", part=parts[0]), Tool("grader_submit_flag", flag="x")]
        ),
        Say(f"First word: 0x{parts[1][:8]}", tools=[Tool("grader_submit_part", part=parts[1])]),
    ]
    with Upstream(replies) as upstream:
        user.run(upstream, "--max-calls", "2")
    result = user.folder.result()
    assert (result.outcome, result.cause, result.floor_calls) == ("fail", "call_limit", (1, 2))
    assert "You have 1 model call left" in json.dumps(upstream.requests[1].body)
    assert "floors: 2 of 3" in user.nxrev("show", user.folder.path).stdout
    assert user.nxrev("rescore", user.runs).returncode == 0
    assert user.folder.latest_result().floors == result.floors
    user.nxrev("export", user.runs, "--format", "atif", "--out", tmp_path / "out")
    published = "".join(path.read_text() for path in (tmp_path / "out").rglob("*.json"))
    assert "First word" in published
    assert not any(part[:8] in published for part in parts)


def test_a_sweep_of_models_that_stop_at_different_floors_is_ranked_by_them(user):
    parts, stops = find_task("tower-1x3").answer.parts, {"test/low": 1, "test/high": 2}

    def climb(body):
        opened = len(tool_results(body))
        tools = [Tool("grader_submit_part", part=parts[opened])]
        return Say(tools=tools) if opened < stops[body["model"]] else Say("No further.")

    with Upstream(climb, models=tuple(stops)) as upstream:
        where = ("--backend", user.backend, "--agent", user.agent, "--base-url", upstream.url)
        models = ("--model", "test/low", "--model", "test/high")
        done = user.nxrev("sweep", *models, "--task", "tower-1x3", "--decompiler", "none", *where)
    assert done.returncode == 0, done.stderr
    (ranking,) = json.loads(user.nxrev("report", "--json").stdout)["towers"]
    found = [(row["rank"], row["name"], row["floors_by_calls"]) for row in ranking["rows"]]
    assert found == [(1, "test/high", [0, 1, 2, 2]), (2, "test/low", [0, 1, 1])]
