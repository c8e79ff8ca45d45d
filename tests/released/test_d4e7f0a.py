"""What the release at commit d4e7f0a stored keeps opening whole.

Its commands wrote `d4e7f0a/`, with a scripted server for the model. Two things were changed since:
OpenCode's system prompt and tool descriptions were cut short, and the path in `sweep.json` is made
up. `printed/` holds what its `report --json` and `export` gave. Never edit these files.
"""

import csv
import json
import shutil
from pathlib import Path

import pytest

from nxrev.main import invoke
from nxrev_core.storage.folder import AttemptFolder
from nxrev_core.storage.sweeps import read_sweep
from support.released import as_json, keeps, lines

SAMPLE = Path(__file__).with_name("d4e7f0a")
ATTEMPTS = sorted(path.parent for path in SAMPLE.rglob("attempt.json"))


@pytest.fixture
def nxrev(tmp_path, monkeypatch, capsys):
    home = shutil.copytree(SAMPLE, tmp_path / "home")
    monkeypatch.chdir(home)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    monkeypatch.delenv("NXREV_REVIEWS", raising=False)

    def run(*arguments):
        status = invoke(list(arguments))
        out, err = capsys.readouterr()
        assert status == 0 and "damaged" not in err, err
        return out

    return run


@pytest.mark.parametrize("path", ATTEMPTS, ids=lambda path: path.parent.name)
def test_every_stored_value_is_read(path):
    folder = AttemptFolder(path)
    for name, records in {
        "calls.jsonl": folder.calls(),
        "submissions.jsonl": folder.submissions(),
        "agent.jsonl": folder.agent_log(),
    }.items():
        assert keeps(as_json(records), lines((path / name).read_text())), name
    assert keeps(as_json([folder.attempt()])[0], json.loads((path / "attempt.json").read_text()))
    assert keeps(as_json([folder.derive()])[0], json.loads((path / "result.json").read_text()))


def test_the_sweep_keeps_its_conditions():
    manifest = json.loads((SAMPLE / "runs/_sweeps/weekly/sweep.json").read_text())
    assert keeps(as_json([read_sweep(SAMPLE / "runs", "weekly")]), [manifest])


def test_the_reviews_still_decide(nxrev):
    found = lines(nxrev("audit", "runs/test--model", "their-logs", "--json"))
    assert [each["decided_by"] for each in found] == ["person"] * 4
    assert sorted(each["origin"] for each in found) == ["derived"] * 3 + ["recalled"]


def test_the_report_keeps_its_keys_and_scores(nxrev):
    then = json.loads(Path("printed/report.json").read_text())
    now = json.loads(nxrev("report", "--json"))
    assert then.keys() <= now.keys()
    assert then["leaderboard"][0].keys() <= now["leaderboard"][0].keys()
    scores = ("pass_rate", "verified", "verified_strict", "attempts", "cost_per_solve")
    before, after = (
        sorted(json.dumps([row[key] for key in scores]) for row in each["leaderboard"])
        for each in (then, now)
    )
    assert after == before


def test_the_csv_keeps_its_columns(nxrev):
    nxrev("export", "--format", "csv", "--out", "now.csv")
    then, now = (
        list(csv.DictReader(Path(name).read_text(encoding="utf-8-sig").splitlines()))
        for name in ("printed/attempts.csv", "now.csv")
    )
    assert then[0].keys() <= now[0].keys()
    same = ("attempt", "model", "outcome", "cause", "calls_counted", "cost_usd", "max_calls")
    assert keeps(now, [{key: row[key] for key in same} for row in then])
