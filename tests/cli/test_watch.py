import fcntl
import io
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
from rich.console import Console

from nxrev.main import invoke
from nxrev.render.progress import totals
from nxrev.render.watch import cells, table
from nxrev_core.records.attempt import Floors
from nxrev_core.records.control import ProxyStatus, Verdicts
from nxrev_runner.attempt.ending import AttemptState
from nxrev_runner.attempt.live_status import STATUS, LiveStatus, StatusFile, read_status
from nxrev_runner.attempt.lookup import RunningAttempts
from nxrev_runner.attempt.orphans import close_orphans
from support.agent import look, open_bench
from support.command import wait_for
from support.records import START, stored
from support.upstream import Say, Upstream


def status(model="test/model", **proxy):
    return LiveStatus(
        id="a",
        model=model,
        scripted=False,
        task="07",
        started_at=START,
        written_at=START,
        proxy=ProxyStatus(budget=30, **proxy),
    )


def test_an_attempt_shows_while_it_runs(tmp_path, capsys):
    (runs := tmp_path / "runs").mkdir()
    gate = threading.Event()

    def look_on():
        try:
            wait_for(lambda: any(each.proxy.counted for each in RunningAttempts(runs).now()), 30)
            return invoke(["watch", str(runs)])
        finally:
            gate.set()

    with (
        open_bench(tmp_path, runs) as bench,
        Upstream([look(cost=0.25), Say("No idea.", gate=gate)]) as upstream,
        ThreadPoolExecutor() as pool,
    ):
        bench.use(upstream)
        watching = pool.submit(look_on)
        result = bench.wait(bench.attempt())
    assert (watching.result(), result.cause) == (0, "stopped")
    shown = capsys.readouterr().out
    for words in (result.id, "calls 1/30", "tokens 120", "cost $0.250", "tool bash", "last byte"):
        assert words in shown
    assert not (result.path / STATUS).exists()
    assert invoke(["watch", str(runs)]) == 0
    assert "no attempt is running" in capsys.readouterr().out


def test_a_killed_runner_is_gone_at_once_and_its_folder_is_never_locked(tmp_path, monkeypatch):
    folder = stored(tmp_path)
    runner = (
        "import sys, pathlib; from nxrev_runner.attempt.live_status import *; "
        "file = StatusFile(pathlib.Path(sys.argv[1])); "
        "file.replace(LiveStatus.model_validate_json(sys.argv[2])); input()"
    )
    command = [sys.executable, "-c", runner, folder.path, status().model_dump_json()]
    locked, flock = set(), fcntl.flock
    with monkeypatch.context() as patch, subprocess.Popen(command, stdin=subprocess.PIPE) as child:
        patch.setattr(fcntl, "flock", lambda f, how: locked.add(Path(f.name).name) or flock(f, how))
        assert wait_for(RunningAttempts(tmp_path).now) == [status()]
        child.kill()
        child.wait()
        assert RunningAttempts(tmp_path).now() == []
    assert locked == {STATUS}
    assert len(list(close_orphans(tmp_path))) == 1
    assert not (folder.path / STATUS).exists()


def test_a_status_replaced_as_it_is_read_still_shows(tmp_path, monkeypatch):
    file, flock = StatusFile(tmp_path), fcntl.flock
    file.replace(status())

    def overtaken(*arguments):
        monkeypatch.undo()
        file.replace(status(counted=1))
        flock(*arguments)

    monkeypatch.setattr(fcntl, "flock", overtaken)
    assert read_status(tmp_path) == status(counted=1)
    file.remove()
    assert not list(tmp_path.iterdir())


def test_names_are_inert_and_give_way_to_the_numbers():
    hostile = status("m" * 200, at=1, counted=12, tools=("\x1b[2J[red]\n" + "x" * 99,))
    console = Console(file=io.StringIO(), width=80)
    console.print(table([hostile], START, 80))
    _, _, row = console.file.getvalue().splitlines()
    assert "\\x1b[2J[red]" in row
    assert "12/30" in row


def test_an_estimate_and_a_silent_runner_are_marked():
    shown = cells(status(at=1, idle_seconds=2, charged_usd=0.5), START + timedelta(seconds=70))
    assert [shown[name] for name in ("cost", "in", "last byte")] == ["~$0.500", "silent", "72 s"]


@pytest.mark.parametrize(
    ("proxy", "cell", "words"),
    [
        ({"counted": 1}, "-", "tokens not reported"),
        ({"counted": 1, "cost_usd": 0}, "0", "0 tokens in"),  # a scripted model
        ({}, "0", "0 tokens in"),
    ],
)
def test_live_tokens_are_zero_only_where_none_were_used(proxy, cell, words):
    assert cells(status(**proxy), START)["tokens"] == cell
    assert words in totals(AttemptState(status(**proxy).proxy, Verdicts()))


def test_a_missing_folder_is_refused(tmp_path, capsys):
    assert invoke(["watch", str(tmp_path / "none")]) == 2
    assert "--runs" in capsys.readouterr().err


def test_a_tower_shows_its_floor_beside_other_tasks():
    tower = status().model_copy(update={"floors": Floors(opened=7, of=32)})
    console = Console(file=io.StringIO(), width=120)
    console.print(table([status(), tower], START, 120))
    _, *rows = (line.split() for line in console.file.getvalue().splitlines())
    assert [row[2] for row in rows] == ["floor", "-", "7/32"]
