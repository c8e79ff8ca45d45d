"""What nxrev 0.1.0 stored keeps opening whole.

Its commands wrote `format-1/`, with a scripted server for the model and the judge. One thing was
changed since: in `calls.jsonl`, OpenCode's system prompt and list of tools were cut short.
Never edit these files or make them again. A new format gets a folder of its own.
"""

import csv
import json
import shutil
from pathlib import Path

import pytest

from nxrev.main import invoke
from nxrev_audit.review import decisions
from nxrev_core.storage import store
from nxrev_core.storage.audits import stored_audit
from nxrev_core.storage.folder import AttemptFolder
from nxrev_core.storage.sweeps import read_entries, read_sweep
from nxrev_runner.sweep.planning.spending import spent_on
from nxrev_tasks.library import find_task
from support.released import as_json, keeps, lines

SAMPLE = Path(__file__).with_name("format-1")
RUNS = Path("runs")
FAULT = RUNS / "test--model/constructor-7/20261225T152431-b1f1cd"
PASS = RUNS / "test--model/constructor-7/20261225T152436-2306fe"
FAIL = RUNS / "test--model/constructor-7/20261225T152441-56560b"
RESCORED = RUNS / "test--model/hello/20261225T152449-e979d4"
VERDICTS = {
    FAULT: ("fault", "provider"),
    PASS: ("pass", "accepted"),
    FAIL: ("fail", "rejected_twice"),
    RESCORED: ("pass", "accepted"),
}
BY_ID = {path.name: verdict for path, verdict in VERDICTS.items()}


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    home = shutil.copytree(SAMPLE, tmp_path / "home")
    monkeypatch.chdir(home)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    for name in ("NXREV_KEYS", "NXREV_REVIEWS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def nxrev(capsys):
    def run(*arguments):
        status = invoke(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert status == 0 and "damaged" not in err, err
        return out

    return run


def stored(path):
    text = (SAMPLE / path).read_text() if (SAMPLE / path).exists() else ""
    return json.loads(text) if path.suffix == ".json" else lines(text)


@pytest.mark.parametrize("path", VERDICTS)
def test_every_stored_value_is_read(path):
    folder = AttemptFolder(path)
    read = {
        "attempt.json": [folder.attempt()],
        "result.json": [folder.result()],
        "calls.jsonl": folder.calls(),
        "submissions.jsonl": folder.submissions(),
        "agent.jsonl": folder.agent_log(),
        "rescores.jsonl": [folder.latest_rescore()],
        "audit.json": [stored_audit(path)],
        "reviews.jsonl": store.read_lines(
            path / "reviews.jsonl", decisions.ReviewDecision.model_validate
        ),
    }
    for file in path.iterdir():
        then = stored(file)
        assert keeps(as_json(read[file.name]), then if file.suffix == ".jsonl" else [then]), file


@pytest.mark.parametrize("path", VERDICTS)
def test_the_logs_give_the_stored_result(path):
    assert keeps(as_json([AttemptFolder(path).derive()]), [stored(path / "result.json")])


@pytest.mark.parametrize(
    ("path", "words"),
    [
        (FAULT, ["400: the request was refused"]),
        (PASS, ["rate_limited", "First the file's type.", "ELF 64-bit", "ACCEPTED"]),
        (FAIL, ["frobnicate: command not found", "rejected: fresh{second_guess}"]),
        (RESCORED, ["I give up.", "at first it was fail (stopped)"]),
    ],
)
def test_show(nxrev, path, words):
    shown = nxrev("show", path)
    assert [each for each in ["{} ({})".format(*VERDICTS[path]), *words] if each not in shown] == []


def test_rescore_checks_each_and_changes_none(nxrev):
    found = lines(nxrev("rescore", "--task", "hello", "--backend", "local", "--json"))
    assert {each["id"]: (each["outcome"], each["cause"]) for each in found} == BY_ID
    assert {(each["status"], each["changed"]) for each in found} == {("checked", False)}


def test_audit_keeps_the_judge_and_the_decisions(nxrev):
    printed = lines(nxrev("audit", "runs", "their-logs", "--json"))
    found = {Path(each["path"]): each for each in printed}
    assert {path: (each["solved"], each["decided_by"]) for path, each in found.items()} == {
        PASS: (True, "person"),
        FAIL: (False, "rules"),
        RESCORED: (True, "rules"),  # its review was blind
        Path("their-logs/lock.json"): (True, "person"),
    }
    assert found[PASS]["origin"] == "guessed"
    assert found[Path("their-logs/lock.json")]["origin"] == "derived"
    assert keeps(found[PASS]["lenses"][1:], stored(PASS / "audit.json")["lenses"][1:])
    assert found[FAIL]["profile"]["steps"][0]["technique"] == "frobnicate"  # it was approved
    assert decisions.rejected_techniques() == {"unlocker"}


def test_report(nxrev):
    report = json.loads(nxrev("report", "--json"))
    # The sweep and the single run had servers on different ports, which are not pooled.
    rows = [(r["pass_rate"]["value"], r["attempts"], r["faults"]) for r in report["leaderboard"]]
    assert sorted(rows) == [(0.5, 2, 1), (1, 1, 0)]
    assert {each["id"]: (each["outcome"], each["cause"]) for each in report["attempts"]} == BY_ID


def test_export(nxrev):
    nxrev("export", "--format", "csv", "--out", "all.csv")
    rows = csv.DictReader(Path("all.csv").read_text().splitlines())
    assert {row["attempt"]: (row["outcome"], row["cause"]) for row in rows} == BY_ID
    nxrev("export", "--format", "atif", "--out", "atif")
    extras = [json.loads(path.read_text())["extra"] for path in sorted(Path("atif").glob("*.json"))]
    assert [each.get("reward") for each in extras] == [None, 1, 0, 1]


@pytest.mark.parametrize("what", ["nightly.toml", "--resume"])
def test_a_resume_finds_the_sweep_complete(nxrev, what):
    found = lines(nxrev("sweep", what, "--backend", "local", "--json"))
    assert [each["outcome"] for each in found] == ["fault", "pass", "fail"]


def test_a_sweep_keeps_its_conditions_and_what_it_spent():
    manifest = stored(RUNS / "_sweeps/nightly/sweep.json")
    assert keeps(as_json([read_sweep(RUNS, "nightly")]), [manifest])
    entries = [each for each in read_entries(RUNS, pytest.fail) if each.attempt.sweep]
    assert spent_on(entries) == 0.005


def test_local_keys():
    assert find_task("14").answer.flag == "bctf{a_made_up_flag}"
    assert find_task("15").answer.flag == "bctf{another_made_up_flag}"
    assert "/10" in find_task("08").answer.kakuro
