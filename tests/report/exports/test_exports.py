import csv
import json
import subprocess
import sys
from collections import Counter, defaultdict
from statistics import fmean

import atif
import pytest

from nxrev.main import invoke
from nxrev_audit import formats, rules
from nxrev_audit.formats.attempt import NotScoredError
from nxrev_core.records.attempt import Outcome, Rescore
from nxrev_core.storage import store
from nxrev_core.storage.folder import find_attempts
from nxrev_report.exports import atif as atif_export
from nxrev_report.exports.csv_table import cell
from support.small_runs import SmallRuns, tower
from support.synthetic_runs import PRIVATE_TASK, SECRET, flag_of, write_runs
from support.with_inspect import python_with_inspect

ATTEMPTS = 80


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    outcomes = {each.result().outcome for each in write_runs(folder, ATTEMPTS, seed=1)}
    assert outcomes == set(Outcome) - {Outcome.UNGRADED}
    return folder


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few")
    write_runs(folder, 4)
    return folder


@pytest.fixture(scope="module")
def by_id(runs):
    return {folder.path.name: folder for folder in find_attempts(runs)}


def export(runs, kind, out, *options):
    return invoke(["export", str(runs), "--format", kind, "--out", str(out), *options])


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def edit(path, change):
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    change(lines[0])
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


@pytest.mark.slow
def test_atif_is_valid_and_adds_up(runs, by_id, tmp_path):
    assert export(runs, "atif", tmp_path) == 0
    documents = [
        atif.Trajectory.model_validate_json(p.read_text()) for p in tmp_path.glob("*.json")
    ]
    assert sorted(each.session_id for each in documents) == sorted(by_id)
    for document in documents:
        result, totals = by_id[document.session_id].result(), document.final_metrics
        # None of this is checked by the package.
        assert document.schema_version == "ATIF-v1.8"
        assert totals.total_steps == len(document.steps) > 0
        assert totals.total_cached_tokens <= totals.total_prompt_tokens == result.tokens.input
        assert totals.total_cost_usd == result.cost_usd
        assert document.extra.get("reward") == {"pass": 1, "fault": None}.get(result.outcome, 0)
        if result.task != PRIVATE_TASK:
            metrics = [step.metrics for step in document.steps if step.metrics]
            for kind in ("prompt_tokens", "completion_tokens", "cached_tokens", "cost_usd"):
                total = getattr(totals, f"total_{kind}") or 0
                assert sum(getattr(each, kind) or 0 for each in metrics) == pytest.approx(total)


@pytest.mark.slow
def test_the_audit_reads_atif_as_it_reads_the_attempt(runs, by_id, tmp_path):
    export(runs, "atif", tmp_path, "--show-flags")
    logs = list(formats.find_logs([tmp_path]))
    assert len(logs) == ATTEMPTS
    for path in logs:
        folder = by_id[json.loads(path.read_text())["session_id"]]
        result = folder.result()
        if result.outcome is Outcome.FAULT or result.task == PRIVATE_TASK:
            with pytest.raises(NotScoredError):
                formats.load(path)
            continue
        ours, read = formats.load(folder.path), formats.load(path)
        for name in ("model", "task", "benchmark", "category", "solved", "scripted"):
            assert getattr(read, name) == getattr(ours, name)
        assert read.flag == (flag_of(result.task) if ours.solved else None)
        assert [(s.tool, s.submitted, s.accepted) for s in read.steps] == [
            (s.tool, s.submitted, s.accepted) for s in ours.steps
        ]


@pytest.mark.parametrize(
    ("mask", "verdict"),
    [("[FLAG]", ("genuine", "derived")), ("[PART]", ("agent_reasoning", "leaked"))],
)
def test_masks_change_no_verdict_of_the_audit(few, tmp_path, mask, verdict):
    export(few, "atif", tmp_path)
    documents = {path: json.loads(path.read_text()) for path in tmp_path.glob("*.json")}
    path, document = next(each for each in documents.items() if "flag" in each[1]["extra"])
    assert document["extra"]["flag_origin"]
    document["extra"] |= {"flag": mask, "provenance": verdict[0], "flag_origin": verdict[1]}
    path.write_text(json.dumps(document))
    found = rules.audit(formats.load(path)).finding
    assert (found.provenance, found.origin) == verdict


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["atif", "csv"])
@pytest.mark.parametrize("options", [(), ("--show-flags",), ("--no-transcripts",)])
def test_what_an_export_gives_away(runs, tmp_path, kind, options):
    assert export(runs, kind, tmp_path / "a.csv" if kind == "csv" else tmp_path, *options) == 0
    text = "".join(contents(tmp_path).values())
    assert (flag_of("xor")[6:-1] in text) == ("guess_" in text) == ("--show-flags" in options)
    assert ("solve.py" in text) == (kind == "atif" and "--no-transcripts" not in options)
    assert SECRET not in text
    assert flag_of(PRIVATE_TASK)[6:-1] not in text


@pytest.mark.parametrize(
    "arguments",
    ['["FLAG"]', '{"FLAG": NaN}', '{"a": 1e999}', '{"a": "FLAG', '{"FLAG": ["\\ud800FLAG"]}']
    + ['{"a":' * depth + '"FLAG"' + "}" * depth for depth in (300, 5000)],
    ids=range(7),
)
def test_odd_tool_arguments_stay_valid_and_masked(tmp_path, arguments):
    (folder,) = write_runs(tmp_path / "runs", 1)
    call = {
        "id": flag_of("xor"),
        "name": "",
        "arguments": arguments.replace("FLAG", flag_of("xor")),
    }
    edit(folder.path / "calls.jsonl", lambda line: line["reply"].update(tool_calls=[call]))
    assert export(tmp_path / "runs", "atif", tmp_path / "out") == 0
    (path,) = (tmp_path / "out").glob("*.json")
    assert atif.Trajectory.model_validate_json(path.read_text()).steps[2].tool_calls
    assert flag_of("xor")[6:-1] not in path.read_text()


def test_csv_has_a_row_for_each_attempt(runs, by_id, tmp_path):
    export(runs, "csv", tmp_path / "a.csv")
    rows = table(tmp_path / "a.csv")
    assert sorted(row["attempt"] for row in rows) == sorted(by_id)
    assert any(row["cost_usd"] == "" for row in rows)
    for row in rows:
        result = by_id[row["attempt"]].result()
        assert row["score"] == {"pass": "1", "fault": ""}.get(result.outcome, "0")
        assert row["cost_usd"] == ("" if result.cost_usd is None else str(result.cost_usd))
        assert (row["max_calls"], row["scripted"]) == ("8", "true")


def test_the_exports_carry_floors_and_variants(tmp_path):
    SmallRuns(tmp_path / "runs").climb("m", tower(1), 3, variant="base")
    export(tmp_path / "runs", "csv", tmp_path / "a.csv")
    export(tmp_path / "runs", "atif", tmp_path / "atif")
    (document,) = (json.loads(path.read_text()) for path in (tmp_path / "atif").glob("*.json"))
    for facts in (table(tmp_path / "a.csv")[0], document["extra"]):
        found = [str(facts[key]) for key in ("floors_opened", "floors_of", "variant")]
        assert found == ["3", "8", "base"]


def test_csv_has_the_latest_verdict_and_no_formula(tmp_path):
    (folder,) = write_runs(tmp_path / "runs", 1)
    edit(folder.path / "attempt.json", lambda line: line["model"].update(label="=cmd|é\ud83d"))
    for log in folder.path.glob("*.jsonl"):  # which would contradict the made-up answer
        log.unlink()
    answers = [{"answer": "@SUM(1)", "verdict": "rejected"}]
    verdict = {"outcome": "fail", "cause": "stopped", "submissions": answers}
    rescore = Rescore(rescored_at="2026-04-01T00:00:00Z", key_revision="2", **verdict)
    store.append(folder.path / "rescores.jsonl", rescore)
    export(tmp_path / "runs", "csv", tmp_path / "a.csv", "--show-flags")
    (row,) = table(tmp_path / "a.csv")
    assert (row["outcome"], row["score"], row["provenance"]) == ("fail", "0", "")
    assert (row["model"], row["answers"]) == ("'=cmd|é\\ud83d", "'@SUM(1)")


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("+1", "'+1"),
        ("-1", "'-1"),
        ("\t\r=1", "' =1"),
        ("a;=1", "a;'=1"),
        ("a\n=1\x1b", "a =1\\x1b"),
        ("a-b", "a-b"),
    ],
)
def test_a_cell_is_text(text, written):
    assert cell(text) == written


def test_a_new_export_replaces_all_of_the_earlier_one_and_nothing_else(few, tmp_path):
    (tmp_path / "notes.json").write_text("mine")
    export(few, "atif", tmp_path, "--show-flags")
    assert export(few, "atif", tmp_path, "--model", "scripted/birch-pro") == 0
    files = contents(tmp_path)
    assert files.pop("notes.json") == "mine"
    assert set(json.loads(files.pop(".nxrev-export"))) == set(files)
    assert {json.loads(text)["extra"]["model"] for text in files.values()} == {"scripted/birch-pro"}


def test_the_users_files_are_not_overwritten(few, tmp_path, capsys):
    sheet, folder = tmp_path / "a.csv", tmp_path / "atif"
    assert export(few, "csv", sheet) == export(few, "csv", sheet) == 0
    annotated = sheet.read_text().replace("\n", ",my notes\n", 1)
    sheet.write_text(annotated)
    export(few, "atif", folder)
    (folder / ".nxrev-export").unlink()
    before = contents(folder)
    capsys.readouterr()
    for kind, out in [("csv", sheet), ("atif", sheet), ("csv", folder), ("atif", folder)]:
        assert export(few, kind, out, "--show-flags") == 2
        assert capsys.readouterr().err.endswith("give another --out\n")
    assert (sheet.read_text(), contents(folder)) == (annotated, before)


def test_an_interrupted_export_leaves_the_earlier_one(few, tmp_path, monkeypatch):
    export(few, "atif", tmp_path)
    before, left, document = contents(tmp_path), [1, 2], atif_export.document

    def interrupted(content):
        if not left:
            raise KeyboardInterrupt
        left.pop()
        return document(content)

    monkeypatch.setattr(atif_export, "document", interrupted)
    assert export(few, "atif", tmp_path, "--show-flags") == 130
    assert contents(tmp_path) == before


def test_a_damaged_log_loses_the_transcript_and_not_the_verdict(tmp_path, capsys):
    (folder,) = write_runs(tmp_path / "runs", 1)
    (folder.path / "calls.jsonl").write_text("junk\n")
    assert export(tmp_path / "runs", "atif", tmp_path / "out") == 0
    assert "calls.jsonl, line 1" in capsys.readouterr().err
    (path,) = (tmp_path / "out").glob("*.json")
    extra = json.loads(path.read_text())["extra"]
    assert (extra["outcome"], extra["transcript_withheld"]) == ("pass", True)


def test_inspect_without_the_extra_names_the_fix(few, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "inspect_ai", None)
    assert export(few, "inspect", tmp_path / "out") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "nxrev[inspect]" in line
    assert not (tmp_path / "out").exists()


EXPORT_AND_READ = """
import contextlib, sys
from inspect_ai.analysis import messages_df
from inspect_ai.log import list_eval_logs, read_eval_log
from nxrev.main import invoke

runs, out = sys.argv[1:]
with contextlib.redirect_stdout(sys.stderr):
    assert invoke(["export", runs, "--format", "inspect", "--out", out]) == 0
for each in list_eval_logs(out):
    log = read_eval_log(each, resolve_attachments=True)
    assert (each.task, each.task_id) == (log.eval.task, log.eval.task_id)
    print(log.model_dump_json())
print(messages_df(out, quiet=True).role.value_counts().to_json())
"""


@pytest.mark.slow
def test_inspect_reads_its_logs_back(tmp_path):
    folders = write_runs(tmp_path / "runs", ATTEMPTS, seed=1)
    edit(folders[0].path / "attempt.json", lambda line: line["limits"].update(max_calls=99))
    results = {folder.path.name: folder.result() for folder in folders}
    climbs = SmallRuns(tmp_path / "runs")
    for seed, floors in ((1, 3), (1, 5), (2, 7)):
        climbs.climb({"id": "climber", "scripted": True}, tower(seed), floors)
    newer = tower(1) | {"origin": {"family": "tower", "seed": 1, "version": 2}}
    climbs.climb({"id": "climber", "scripted": True}, newer, 1)
    command = [python_with_inspect(), "-c", EXPORT_AND_READ, tmp_path / "runs", tmp_path / "out"]
    text = subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout
    assert "solve.py" in text
    assert not any(hidden in text for hidden in (SECRET, flag_of("xor")[6:-1], "guess_"))
    *logs, roles = (json.loads(line) for line in text.strip().split("\n"))
    public = [result for result in results.values() if result.task != PRIVATE_TASK]
    assert roles["assistant"] == sum(result.calls.counted for result in public)
    assert roles["user"] == len(public)
    towers = [log for log in logs if log["eval"]["model"] == "climber (scripted)"]
    logs = [log for log in logs if log not in towers]
    on_newer, climbed = sorted(towers, key=lambda log: len(log["samples"]))
    assert [each["id"] for each in on_newer["samples"]] == ["tower-1x8 [generator 2]"]
    assert sorted(each["scores"]["floors"]["value"] for each in climbed["samples"]) == [3, 5, 7]
    assert climbed["results"]["scores"][0]["metrics"]["mean"]["value"] == 5.5
    assert sorted(Counter(log["eval"]["metadata"]["id"] for log in logs).values()) == [1, 1, 1, 2]
    exported = [sample["metadata"]["attempt"] for log in logs for sample in log["samples"]]
    assert sorted(exported) == sorted(results)
    for log in logs:
        passes = defaultdict(list)
        for sample in log["samples"]:
            result = results[sample["metadata"]["attempt"]]
            usage = sample["model_usage"][log["eval"]["model"]]
            assert usage["input_tokens"] == result.tokens.input - result.tokens.cached
            assert sample["target"] == ""
            assert (
                bool(sample["error"]) == (result.outcome is Outcome.FAULT) != bool(sample["scores"])
            )
            assert bool(sample["limit"]) == (
                result.cause in ("call_limit", "timeout", "context_overflow")
            )
            if sample["scores"]:
                passed = result.outcome is Outcome.PASS
                assert sample["scores"]["nxrev"]["value"] == "IC"[passed]
                passes[sample["id"]].append(passed)
        accuracy = log["results"]["scores"][0]["metrics"]["accuracy"]["value"]
        assert accuracy == pytest.approx(fmean(map(fmean, passes.values())))
