"""The real command and the real agent on a real Dask cluster that loses a part."""

import json
import os
from pathlib import Path

import pytest

from nxrev_core.storage.folder import find_attempts
from nxrev_core.storage.sweeps import read_entries
from nxrev_runner.sweep.scheduling.driver import spent_on
from support.cluster import Cluster
from support.command import FLAG, KEY, User, command_line, descendants, wait_for
from support.upstream import MODEL, Say, Tool, Upstream

SUBMIT = Say(tools=[Tool("grader_submit_flag", flag=FLAG)])
ENDLESS = Say(end="endless")


@pytest.fixture
def user(tmp_path):
    (tmp_path / "caller").mkdir()
    user = User(tmp_path / "caller", "local")
    (user.home / ".env").unlink()  # the key is the workers' alone
    return user


def sweep(user, cluster, upstream, *options):
    what = (
        "--model",
        MODEL,
        "--task",
        user.task,
        "--agent",
        user.agent,
        "--name",
        "night",
        "--json",
    )
    where = ("--scheduler", cluster.address, "--backend", "local", "--base-url", upstream.url)
    return user.start("sweep", "--decompiler", "none", *what, *where, *options)


def has_open(process, path):
    return any(
        os.path.realpath(each) == str(path) for each in Path(f"/proc/{process.pid}/fd").iterdir()
    )


def test_two_workers_finish_a_sweep_after_one_is_killed(user, tmp_path):
    with Cluster(tmp_path) as cluster, Upstream([ENDLESS, SUBMIT], key=KEY) as upstream:
        workers = cluster.add_workers(2)
        with sweep(user, cluster, upstream, "--repeats", 3, "--max-total-cost", 1) as caller:
            # The worker with the endless reply is the one that is still at its first attempt.
            def first_attempts_parted():
                assert caller.poll() is None, caller.communicate()
                return any(folder.finished for folder in find_attempts(user.runs))

            wait_for(first_attempts_parted)
            stuck = next(each for each in find_attempts(user.runs) if not each.finished)
            (original,) = tmp_path.glob(f"dask-*/*/nxrev/*/*/{stuck.path.name}")
            victim = next(each for each in workers if has_open(each, original))
            children = descendants(victim.pid)
            assert children and upstream.open_streams
            victim.kill()
            wait_for(lambda: not any(map(command_line, children)))
            out, err = caller.communicate()
        assert (caller.returncode, upstream.open_streams) == (0, 0), err

    results = [json.loads(line) for line in out.splitlines()]
    assert sorted(each["outcome"] for each in results) == ["fault", "pass", "pass", "pass"]
    entries = list(read_entries(user.runs, pytest.fail))
    passed = [each for each in entries if each.result.outcome == "pass"]
    assert sorted(each.attempt.repeat for each in passed) == [1, 2, 3]
    assert all(each.folder.derive() == each.result for each in entries)
    assert (stuck.result().cause, stuck.result().lost_slice_usd) == ("harness", 0.5)
    assert "was lost" in stuck.result().message
    assert spent_on(entries) == pytest.approx(0.5 + spent_on(passed))
    stored = (file.read_text() for file in user.runs.rglob("*.json*"))
    assert KEY not in "".join([out, err, *stored])
    assert "Traceback" not in err


def test_a_killed_caller_leaves_nothing_running(user, tmp_path):
    with Cluster(tmp_path) as cluster, Upstream(ENDLESS, key=KEY) as upstream:
        (worker,) = cluster.add_workers(1)
        with sweep(user, cluster, upstream) as caller:
            wait_for(lambda: upstream.open_streams or caller.poll() is not None)
            assert caller.poll() is None, caller.communicate()
        wait_for(lambda: not upstream.open_streams and not descendants(worker.pid), 25)
        assert len(upstream.requests) == 1
