import csv
import json
import shutil
from pathlib import Path

import pytest

from nxrev_core.records.attempt import Cause, Prices, Tokens
from nxrev_core.storage import store
from nxrev_core.storage.folder import AttemptFolder
from nxrev_report.attempts.disclosure import Disclosure
from nxrev_report.attempts.filters import AttemptFilters
from nxrev_report.attempts.loading import load_runs
from nxrev_report.verification.verifier import verify
from support import records
from support.honest_runs import MACHINE, OWN_FLAG, PRIVATE_FLAG, command, edit, own_task

RUNS, SWEEP = Path("runs"), Path("runs/_sweeps/night")
RELEASED = Path(__file__).parents[2] / "released"
PASSED = {"outcome": "pass", "cause": "accepted"}


def failures(root=RUNS):
    return [(path, each) for path, each in verify(root).findings() if each.fails]


def kinds(folder, *tasks):
    return {each.kind for each in verify(RUNS, tasks).attempts[folder]}


def counted():
    loaded = load_runs(RUNS, AttemptFilters(), Disclosure(), lambda _: None)
    return {row.folder.path for row in loaded.rows}


def sets(**values):
    return lambda record: record.update(values)


def make_older(folder):
    """As a release before hashes and checksums stored it."""
    for path in folder.iterdir():
        for key in ("hashes", "checksum", "rules_version", "model_barred"):
            edit(path, lambda record, key=key: record.pop(key, None))
    (folder / "reviews.jsonl").unlink(missing_ok=True)
    (folder / "audit.json").unlink()


def close_again(folder):
    """What a forger does who knows about the hashes."""
    (folder / "audit.json").unlink()
    AttemptFolder(folder).close()


def test_honest_attempts_verify(honest, capsys):
    status, out, _ = command(capsys, "verify", RUNS, "--json")
    found = json.loads(out)
    assert (status, found["ok"], found["verified"], found["mismatches"]) == (0, True, 7, [])
    assert [each["message"] for each in found["notes"]] == ["has no score for 3 of its 10 cells"]
    assert counted() == set(honest.values())


@pytest.mark.parametrize("sample", ["format-1", "d4e7f0a"])
def test_what_earlier_releases_stored_verifies(sample, capsys):
    status, out, _ = command(capsys, "verify", RELEASED / sample / "runs")
    assert status == 0 and "4 attempts: 4 verified, 0 with a mismatch" in out
    assert "forge them consistently" in out


def test_line_ends_a_bom_and_spacing_change_nothing(honest):
    for path in honest["rescored"].iterdir():
        edit(path, lambda record: record.update(format=record.pop("format")))
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert not failures()


EDITS = [
    ("fail", "attempt.json", lambda record: record["model"].update(label="rival")),
    ("fail", "calls.jsonl", lambda record: record["reply"].update(content="other words")),
    ("fail", "submissions.jsonl", sets(verdict="accepted")),
    ("slip", "parts.jsonl", sets(floor=3)),
    ("fail", "agent.jsonl", sets(trigger="harness")),
    ("fail", "result.json", sets(outcome="pass")),
    ("fail", "result.json", sets(outcome="fault", cause="provider")),
    ("pass", "result.json", sets(cost_usd=0.01)),
    ("slip", "result.json", sets(floors={"opened": 4, "of": 4})),
    ("rescored", "rescores.jsonl", sets(rescored_at="2030-01-01T00:00:00Z")),
    ("rescored", "audit.json", lambda record: record["finding"].update(provenance="genuine")),
    ("pass", "reviews.jsonl", sets(note="other words")),
]


@pytest.mark.parametrize(("which", "name", "change"), EDITS)
def test_each_changed_file_is_named_and_its_attempt_is_left_out(honest, which, name, change):
    edit(honest[which] / name, change)
    found = failures()
    assert {path for path, _ in found} == {honest[which]}
    assert found[0][1].files[0] == name
    assert counted() == set(honest.values()) - {honest[which]}


@pytest.mark.parametrize(
    ("which", "name", "keeps_score"),
    [
        ("pass", "attempt.json", False),
        ("pass", "calls.jsonl", True),
        ("pass", "agent.jsonl", True),
        ("pass", "submissions.jsonl", False),
        ("climb", "parts.jsonl", False),
        ("pass", "result.json", False),
        ("rescored", "rescores.jsonl", False),
        ("pass", "reviews.jsonl", True),
    ],
)
def test_each_removed_or_damaged_file_is_named(honest, which, name, keeps_score):
    (honest[which] / name).write_text("{]\n")
    assert (honest[which], name) in [(path, each.files[0]) for path, each in failures()]
    (honest[which] / name).unlink()
    ((path, finding),) = failures()
    assert path == honest[which] and name in finding.files
    assert (path in counted()) == keeps_score


def test_a_changed_or_removed_manifest_is_named_and_costs_no_score(honest):
    edit(SWEEP / "sweep.json", sets(seed=1))
    assert [(path, each.files[0]) for path, each in failures()] == [(SWEEP, "sweep.json")]
    edit(SWEEP / "sweep.json", lambda sweep: (sweep.pop("checksum"), sweep["tasks"].pop(0)))
    assert "disagrees with 2 of its attempts on the tasks" in str(failures())
    assert counted() == set(honest.values())
    (SWEEP / "sweep.json").unlink()
    assert [str(each) for _, each in failures()] == ["sweep.json is missing"]


@pytest.mark.parametrize("trick", ["none", "new id", "new id in an older attempt"])
def test_a_copy_is_named_and_counts_once(honest, trick):
    if "older" in trick:
        make_older(honest["pass"])
    copy = shutil.copytree(honest["pass"], honest["pass"].with_name("copy"))
    for name in ("attempt.json", "result.json") if "new id" in trick else ():
        edit(copy / name, sets(id="copy"))
    assert {path for path, _ in failures()} == {copy}
    assert counted() == set(honest.values())


def test_a_consistent_forgery_is_caught_by_the_key(honest):
    edit(honest["fail"] / "submissions.jsonl", sets(verdict="accepted"))
    edit(honest["slip"] / "parts.jsonl", sets(floor=3))
    for which in ("fail", "slip"):
        close_again(honest[which])
    named = {path: each.files[0] for path, each in failures()}
    assert named == {honest["fail"]: "submissions.jsonl", honest["slip"]: "parts.jsonl"}
    assert counted().isdisjoint(named)


def test_a_key_that_changed_since_needs_a_rescore(honest, tmp_path):
    corrected = own_task(tmp_path / "crackme", "own{changed_again}")
    assert kinds(honest["rescored"], corrected.folder) == {"needs_rescore"}
    edit(SWEEP / "sweep.json", sets(folders={}))
    assert kinds(honest["rescored"]) == {"no_key"}
    assert kinds(honest["rescored"], own_task(corrected.folder, OWN_FLAG).folder) == set()


def test_a_made_up_rescore_is_named_without_the_key(honest):
    folder = AttemptFolder(honest["rescored"])
    (then,) = folder.submissions()
    edit(SWEEP / "sweep.json", lambda sweep: (sweep.pop("checksum"), sweep.pop("folders")))
    make_older(folder.path)
    assert not failures()
    edit(folder.path / "rescores.jsonl", sets(key_revision=then.key_revision))
    assert "changes a verdict under the key that gave it" in str(failures())
    edit(folder.path / "rescores.jsonl", sets(key_revision="new", submissions=[]))
    assert "does not follow from the answers" in str(failures())


def test_an_audit_without_a_checksum_is_made_again_to_compare(honest):
    def flatter(audit):
        del audit["checksum"]
        audit["lenses"][0]["finding"]["provenance"] = audit["finding"]["provenance"] = "genuine"

    edit(honest["private"] / "audit.json", flatter)
    ((_, finding),) = failures()
    assert str(finding).startswith("audit.json says genuine")


def test_attempts_without_logs_are_not_verified_and_keep_their_score(honest, capsys):
    for log in RUNS.rglob("*.jsonl"):
        log.unlink()
    status, out, _ = command(capsys, "verify", RUNS)
    assert status == 0 and "0 verified, 0 with a mismatch, 7 that cannot be verified" in out
    assert counted() == set(honest.values())
    edit(honest["fail"] / "result.json", sets(**PASSED))
    assert honest["fail"] not in counted()


def test_an_older_attempt_that_todays_rules_decide_otherwise_gets_a_note(honest):
    folder = honest["garbled"]
    make_older(folder)
    edit(folder / "result.json", sets(cause="stopped"))
    assert not failures() and folder in counted()
    said = "no_answer (stopped) by version 1 of the rules; today's would make it no_answer (malf"
    assert said in str(verify(RUNS).attempts[folder][0])
    for forged in (PASSED, {"outcome": "fault", "cause": "harness"}, {"cause": "timeout"}):
        edit(folder / "result.json", sets(**{"outcome": "no_answer"} | forged))
        assert {path for path, _ in failures()} == {folder}


def test_todays_attempt_has_no_such_excuse(honest):
    edit(honest["garbled"] / "result.json", sets(cause="stopped", rules_version=1))
    assert len(failures()) == 2


def test_an_older_attempt_that_todays_estimate_of_cost_would_have_halted(tmp_path):
    model = records.ModelSettings(id="m", prices=Prices(input=1, output=1))
    older = records.attempt(model=model, max_cost=5).model_copy(update={"rules_version": 1})
    calls = [records.uses("a", guessed_tokens=Tokens(input=9)), records.call("cut")]
    folder = records.stored(tmp_path, older, calls, agent=[records.ending("timeout")])
    result = folder.close()
    assert result.cause == "cost_limit"
    then = result.model_copy(update={"cause": Cause.TIMEOUT})
    (folder.path / "result.json").write_bytes(store.encode(then))
    assert [each.kind for _, each in verify(tmp_path).findings()] == ["other_rules"]


def accept(record):
    for each in record.get("submissions", [record]):
        each["verdict"] = "accepted"


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"result.json": sets(**PASSED)}, "result.json"),
        ({"attempt.json": sets(prompt="Another.")}, "attempt.json"),
        (
            {"attempt.json": lambda record: record["limits"].update(max_calls=1, retry_calls=0)},
            "attempt.json",
        ),
        ({"calls.jsonl": sets(cost_usd=0)}, "calls.jsonl"),
        ({"agent.jsonl": sets(seconds=1)}, "agent.jsonl"),
        ({"submissions.jsonl": sets(answer=MACHINE.answer.flag)}, "submissions.jsonl"),
        (
            {
                "result.json": lambda record: (accept(record), record.update(PASSED)),
                "submissions.jsonl": lambda record: (
                    accept(record),
                    record.update(key_revision="x"),
                ),
            },
            "submissions.jsonl",
        ),
    ],
)
def test_an_older_attempt_is_checked_by_its_files_against_one_another(honest, changes, named):
    make_older(honest["fail"])
    for name, change in changes.items():
        edit(honest["fail"] / name, change)
    assert any(path == honest["fail"] and named in each.files for path, each in failures())
    assert honest["fail"] not in counted()


def test_the_commands_say_what_is_left_out_and_quote_no_answer(honest, capsys):
    edit(honest["fail"] / "result.json", sets(outcome="pass"))
    edit(honest["private"] / "result.json", sets(submissions=[]))
    status, out, _ = command(capsys, "verify", RUNS, "--show-seeds")
    assert status == 1 and PRIVATE_FLAG not in out
    where = honest["fail"].relative_to(RUNS)
    assert f'{where}: result.json has outcome "pass", but the logs give "fail"' in out
    status, out, _ = command(capsys, "report", "--json")
    report = json.loads(out)
    assert len(report["attempts"]) == 5 and "In no score: 2 attempts" in str(report["notes"])
    _, _, said = command(capsys, "export", "--format", "csv", "--out", "all.csv")
    assert "left out: 2 with files that contradict" in said
    assert len(list(csv.reader(Path("all.csv").read_text().splitlines()))) == 1 + 5


@pytest.mark.parametrize("path", ["nowhere", "runs/_sweeps", "runs/_sweeps/night/sweep.json"])
def test_a_path_without_attempts_is_refused(honest, capsys, path):
    status, out, said = command(capsys, "verify", path)
    assert (status, out, said.count("\n")) == (2, "", 1)
