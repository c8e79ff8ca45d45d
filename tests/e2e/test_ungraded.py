import json

import pytest

from support.command import FLAG, TASK
from support.upstream import MODEL, Say, Tool, Upstream

pytestmark = pytest.mark.in_process


def test_answers_are_stored_in_no_score_and_graded_once_the_key_is_known(user):
    (user.task / "task.toml").write_text(TASK.partition("[answer]")[0])
    steps = [Say(tools=[Tool("grader_submit_flag", flag=each)]) for each in (FLAG, "test{no}")]
    with Upstream([*steps, Say("No idea.")]) as upstream:
        where = (
            "--agent",
            user.agent,
            "--backend",
            "local",
            "--base-url",
            upstream.url,
            "--decompiler",
            "none",
        )
        sweep = ("sweep", "--model", MODEL, "--task", "hello", "--repeats", 3, "--jobs", 1, *where)
        assert "--ungraded" in user.nxrev(*sweep).stderr
        done = user.nxrev(*sweep, "--ungraded", "--json")
    assert done.returncode == 0, done.stderr
    assert len(upstream.requests) == 3
    assert "You may submit once" in json.dumps(upstream.requests[0].body)

    def endings(printed):
        return [(each["outcome"], each["cause"]) for each in map(json.loads, printed.splitlines())]

    causes = ["submitted", "submitted", "stopped"]
    assert endings(done.stdout) == [("ungraded", cause) for cause in causes]
    assert "ungraded" in user.nxrev("report").stderr
    (user.task / "task.toml").write_text(TASK)
    graded = [("pass", "accepted"), ("fail", "submitted"), ("no_answer", "stopped")]
    assert sorted(endings(user.nxrev("rescore", "--json").stdout)) == sorted(graded)
    (row,) = json.loads(user.nxrev("report", "--json").stdout)["leaderboard"]
    assert (row["passes"], row["attempts"], row["conditions"]["graded"]) == (1, 3, "later")
