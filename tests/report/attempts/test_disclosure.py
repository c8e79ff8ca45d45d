"""What is made to publish gives nothing away, and stays what it is."""

import csv
import hashlib
import json
import shutil

import pytest

from nxrev.commands.report import report_sweep
from nxrev.main import invoke
from nxrev_core.records.attempt import Cause, Origin, TaskConditions
from nxrev_core.storage.sweeps import Sweep, write_sweep
from nxrev_report.attempts.endings import SENTENCES
from nxrev_tasks.library import draw_seed
from support import records
from support.small_runs import SmallRuns

SEED, OTHER_SEED = 734019265, 918273645  # as small as the last release drew them
FILES = {"main": "ab" * 32}
WARNING = "its transcripts give solutions away"


def fresh(runs, name, seed, calls=None, **task):
    origin = Origin(family="machine", seed=seed)
    task = TaskConditions(id=f"machine-{seed}", title="M", files=FILES, origin=origin, **task)
    attempt = records.attempt(name).model_copy(update={"task": task, "sweep": f"night-{SEED}"})
    calls = calls or [records.says(f"This is machine-{seed}.")]
    folder = records.stored(runs, attempt, calls, agent=[records.ending("exited", 0)])
    folder.close()
    return folder


def passing(seed):
    origin = {"family": "machine", "seed": seed}
    return {"id": f"machine-{seed}", "title": "M", "files": FILES, "origin": origin}


@pytest.fixture
def runs(tmp_path):
    folder = tmp_path / "runs"
    attempt = fresh(folder, "a", SEED).attempt()
    fresh(folder, "b", 42)
    planned = {"models": [attempt.model], "tasks": [attempt.task.id], "limits": attempt.limits}
    write_sweep(
        folder, Sweep(name=attempt.sweep, started_at=records.START, seed=SEED, repeats=1, **planned)
    )
    return folder


def table(runs, *options):
    out = runs.parent / "a.csv"
    assert invoke(["export", str(runs), "--format", "csv", "--out", str(out), *options]) == 0
    return list(csv.DictReader(out.read_text().splitlines()))


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("--no-transcripts",), ("--show-seeds",)])
def test_a_drawn_seed_is_named_only_on_request(runs, tmp_path, capsys, options):
    (fresh(runs, "damaged", OTHER_SEED).path / "attempt.json").write_text("{")
    (fresh(runs, "unfinished", SEED).path / "result.json").unlink()
    shutil.copytree(next(runs.glob("*/*/a")), runs / f"z-copy-of-{SEED}")
    out = tmp_path / "out"
    for command in (
        ["report", "--json", "--sweep", f"night-{SEED}", "--out", f"{out}/page.html"],
        ["export", "--format", "csv", "--out", f"{out}/a.csv"],
        ["export", "--format", "atif", "--out", f"{out}/atif"],
    ):
        assert invoke([*command, str(runs), *options]) == 0
    printed, warned = capsys.readouterr()
    assert "is damaged" in warned
    texts = [printed, warned, *(f"{path} {path.read_text()}" for path in out.rglob("[!.]*.*"))]
    for secret in (str(SEED), str(OTHER_SEED)):
        assert any(secret in text for text in texts) == ("--show-seeds" in options)
    report = json.loads(printed)
    assert [len(list(runs.glob(each["path"]))) for each in report["attempts"]] == [1, 1]
    assert "no score" not in str(report["notes"])


@pytest.mark.parametrize("options", [(), ("--show-seeds",)])
@pytest.mark.parametrize(
    "command",
    [
        "audit {runs}",
        "audit {runs} --json",
        "audit {runs} --aggregates --charts {runs}/charts.html",
        "audit {attempt}",
        "verify {runs}",
        "verify {runs} --json",
        "compare {runs} --baseline day --sweep night-{seed} --json",
        "report {runs} --json --no-transcripts --suite mine-{seed}",
    ],
)
def test_no_command_for_publishing_names_a_seed_unasked(runs, capsys, command, options):
    attempt = fresh(runs, "c", SEED, [records.says("No.")], suite=f"mine-{SEED}").path
    SmallRuns(runs).add(records.attempt().model.model_dump(), passing(SEED), "P", sweep="day")
    (fresh(runs, "damaged", OTHER_SEED).path / "attempt.json").write_text("{")
    (fresh(runs, "edited", SEED).path / "calls.jsonl").write_text("")
    moved = runs.rename(runs.with_name(f"runs-{SEED}"))
    places = {"runs": moved, "attempt": moved / attempt.relative_to(runs), "seed": SEED}
    assert invoke([*command.format(**places).split(), *options]) in (0, 1)
    out, err = capsys.readouterr()
    pages = "".join(path.read_text() for path in moved.glob("*.html"))
    err = err.replace(str(moved), "")  # as the user typed it
    assert (str(SEED) in out + pages) == bool(options)
    assert options or str(OTHER_SEED) not in out + pages + err
    assert options or str(SEED) not in err


@pytest.mark.parametrize(
    "command",
    [
        "export --format csv --out {out}.csv",
        "export --format csv --out {out}.csv --sweep mistyped",
        "export --format csv --out {out}.csv --suite mistyped",
        "bundle --out {out}.zip",
        "audit --verbose",
    ],
)
def test_nor_does_a_warning_or_an_error(runs, tmp_path, capsys, caplog, command):
    fresh(runs, "c", SEED, suite=f"mine-{SEED}")
    edited = fresh(runs, "edited", OTHER_SEED).path
    (edited / "calls.jsonl").write_text("")
    edited.parent.rename(edited.parent.with_name(f"my-family-{OTHER_SEED}"))
    next(runs.rglob("sweep.json")).write_text("{")
    invoke([*command.format(out=tmp_path / "out").split(), str(runs)])
    err = capsys.readouterr().err + caplog.text
    assert "my-family-*" in err
    assert (str(SEED) in err, str(OTHER_SEED) in err) == (False, False)


def test_a_flag_is_masked_though_its_task_s_folder_names_a_seed(tmp_path):
    runs, task, flag = tmp_path / "runs", tmp_path / f"machine-{SEED}", "zq_no_shape_91"
    task.mkdir()
    (task / "task.toml").write_text(
        f'id = "{task.name}"\ntitle = "M"\ndescription = "M"\nanswer = {{flag = "{flag}"}}\n'
        f'files = [{{name = "main", sha256 = "{FILES["main"]}"}}]'
    )
    attempt = fresh(runs, "a", SEED, [records.says(f"It is {flag}.")], from_folder=True).attempt()
    planned = {"models": [attempt.model], "tasks": [task.name], "folders": {task.name: str(task)}}
    common = {"started_at": records.START, "seed": SEED, "repeats": 1, "limits": attempt.limits}
    write_sweep(runs, Sweep(name=attempt.sweep, **planned, **common))
    assert invoke(["export", str(runs), "--format", "atif", "--out", str(tmp_path / "out")]) == 0
    assert "It is [FLAG]." in next((tmp_path / "out").glob("*.json")).read_text()


def test_an_audit_line_leads_to_its_folder_and_the_stored_audit_keeps_its_task(runs, capsys):
    assert invoke(["audit", str(runs), "--json"]) == 0
    public, hidden = map(json.loads, capsys.readouterr().out.splitlines())
    assert (public["task"], hidden["task"]) == ("machine-42", "machine-hidden1")
    (folder,) = runs.glob(hidden["path"].removeprefix(f"{runs}/"))
    assert json.loads((folder / "audit.json").read_text())["task"] == f"machine-{SEED}"


def test_nothing_is_left_by_which_to_search_for_a_seed(runs):
    digest = hashlib.sha256(json.dumps(FILES).encode()).hexdigest()
    hidden, public = table(runs)
    columns = ("task", "seed", "files_sha256")
    assert [hidden[each] for each in (*columns, "prompt_sha256")] == ["machine-hidden1", "", "", ""]
    assert [public[each] for each in columns] == ["machine-42", "42", digest]
    assert table(runs, "--show-seeds")[0]["seed"] == str(SEED)
    assert 2**46 < draw_seed() < 2**53


def test_a_message_has_the_status_and_the_cause_alone(tmp_path):
    said = "gpu7.lab.example cannot parse {'messages': ..."
    fresh(tmp_path / "runs", "a", 1, [records.call("bad_request", message=said, http_status=400)])
    (row,) = table(tmp_path / "runs")
    assert row["message"] == f"{SENTENCES[row['cause']][:-1]} (HTTP 400)."
    invoke(["export", str(tmp_path / "runs"), "--format", "atif", "--out", str(tmp_path / "out")])
    assert "gpu7" not in next((tmp_path / "out").glob("*.json")).read_text()
    assert SENTENCES.keys() == set(Cause)


def test_tokens_that_were_not_reported_are_empty(runs):
    assert {row["tokens_input"] for row in table(runs)} == {""}


@pytest.mark.slow
def test_a_page_to_publish_is_never_replaced_by_one_with_transcripts(runs, capsys):
    page, private = runs / "report.html", runs / "report-private.html"
    assert invoke(["report", str(runs)]) == 0
    assert WARNING in page.read_text()
    assert invoke(["report", str(runs), "--no-transcripts"]) == 0
    published = page.read_text()
    assert WARNING not in published
    for again in (lambda: invoke(["report", str(runs), "--json"]), lambda: report_sweep(runs)):
        capsys.readouterr()
        again()
        assert "is a page to publish" in capsys.readouterr().err
        assert WARNING in private.read_text()
        private.unlink()
    assert invoke(["report", str(runs), "--out", str(page)]) == 2
    assert page.read_text() == published


def test_nor_is_an_export_to_publish(runs, tmp_path):
    export = ["export", str(runs), "--format", "atif", "--out", str(tmp_path / "out")]
    publish = [*export, "--no-transcripts"]
    assert [invoke(each) for each in (export, publish, export, publish)] == [0, 0, 2, 0]
    assert not any("This is" in path.read_text() for path in (tmp_path / "out").iterdir())


def test_a_task_whose_script_may_run_is_marked(runs, capsys):
    fresh(runs, "c", 7, may_run=["chal.py"])
    assert invoke(["report", str(runs), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [task["may_run"] for task in report["tasks"]] == [["chal.py"], []]
    assert "a script of the task may run: machine [may run chal.py]." in str(report["notes"])
    assert table(runs)[2]["may_run"] == "chal.py"
