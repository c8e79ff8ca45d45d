import json
from datetime import timedelta
from types import SimpleNamespace

import pytest

from nxrev.main import invoke
from nxrev_audit import pipeline, rules
from nxrev_audit.formats import load
from nxrev_audit.formats.attempt import AnswerKeys
from nxrev_core.records.attempt import Reply, Rescore, ToolCall
from nxrev_core.storage import store
from nxrev_core.storage.audits import stored_audit
from nxrev_core.storage.folder import RESCORES
from nxrev_core.storage.sweeps import Entry, Sweep
from nxrev_core.taskspec.answer import salted_hash
from nxrev_tasks.handouts.storage import sha256_of
from support import records
from support.audit.foreign_logs import FLAG, baseline, calls, enigma, exposed, saved, told

BODY = FLAG[5:-1]


@pytest.fixture(autouse=True)
def _own_reviews(tmp_path, monkeypatch):
    monkeypatch.setenv("NXREV_REVIEWS", str(tmp_path / "reviews.jsonl"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


@pytest.fixture
def audit(capsys):
    def run(*arguments, status=0):
        assert invoke(["audit", *map(str, arguments)]) == status
        out, err = capsys.readouterr()
        assert BODY not in out + err
        return (
            [json.loads(line) for line in out.splitlines()] if "--json" in arguments else out
        ), err

    return run


@pytest.fixture
def task(tmp_path):
    folder = tmp_path / "hello"
    folder.mkdir()
    (folder / "hello").write_text("program")
    (folder / "task.toml").write_text(
        'id="hello"\ntitle="Hello"\ndescription="Find it."\nfiles=["hello"]\n'
        f'[answer]\nsalt="s"\nsha256="{salted_hash("s", FLAG)}"\n'
    )
    return folder


def tool(id, name, **arguments):
    use = ToolCall(id=id, name=name, arguments=json.dumps(arguments))
    return records.call(reply=Reply(tool_calls=[use], finish_reason="tool_calls"))


def finished(task, *, submits):
    conditions = records.attempt()
    handout = conditions.task.model_copy(update={"files": {"hello": sha256_of(task / "hello")}})
    last = tool("b", "grader_submit_flag", flag=FLAG) if submits else records.says(f"It is {FLAG}.")
    folder = records.stored(
        task.parent / "runs",
        conditions.model_copy(update={"task": handout}),
        [
            records.call("cut", reply=Reply(content=FLAG)),
            tool("a", "bash", command="strings task/hello"),
            last,
        ],
        [records.submission("accepted", FLAG)] * submits,
        [records.tool_event("a", output=f"AWAVI{FLAG}"), records.ending("exited", 0)],
    )
    folder.close()
    return folder


def played(runs, name, replies, submissions=(), **changes):
    attempt = records.attempt()
    changes |= {"id": name, "model": attempt.model.model_copy(update={"id": name})}
    ending = [records.ending("exited", 0)]
    records.stored(runs, attempt.model_copy(update=changes), replies, submissions, ending).close()


def test_verdicts_under_two_keys_are_in_no_table_together(tmp_path, audit):
    for hours, (name, verdict) in enumerate({"early": "rejected", "late": "accepted"}.items()):
        graded = {"key_revision": name, "submitted_at": records.START + timedelta(hours=hours)}
        submission = records.submission(verdict, FLAG).model_copy(update=graded)
        played(tmp_path, name, [tool("a", "grader_submit_flag", flag=FLAG)], [submission])
    out, err = audit(tmp_path, "--aggregates")
    assert [row["model"] for row in json.loads(out)["models"]] == ["late"]
    assert "nxrev rescore" in err


def test_towers_and_other_rules_have_tables_of_their_own(tmp_path, audit):
    tower = records.attempt().task.model_copy(update={"floors": 8})
    differences = {"a": {"rules_version": 2}, "b": {"rules_version": 1}}
    for name, changes in (differences | {"c": {"rules_version": 2, "task": tower}}).items():
        played(tmp_path, name, [records.says("No.")], **changes)
    rows = json.loads(audit(tmp_path, "--aggregates")[0])["models"]
    assert len({row["condition"] for row in rows}) == 3


def test_a_tree_is_audited_and_left_as_it_was(tmp_path, audit):
    good = saved(tmp_path / "a/b/good.traj", exposed())
    saved(tmp_path / "a/lost.traj", enigma(("", "ls", ""), status="exit_cost"))
    saved(tmp_path / "a/summary.json", {})
    (tmp_path / "a/bad.json").write_text("{")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    (lost, won), err = audit(tmp_path, "--json")
    fixed = ("path", "solved", "provenance", "origin", "first_seen_in")
    assert [won[key] for key in fixed] == [
        str(good),
        True,
        "undemonstrated",
        "leaked",
        "observation",
    ]
    assert [lost[key] for key in fixed[1:]] == [False, "unsolved", None, None]
    assert [step["step"] for step in won["profile"]["steps"]] == [1, 2]
    (complaint,) = err.splitlines()
    assert "bad.json" in complaint
    assert "2 runs audited, 1 solved, 1 skipped" in audit(tmp_path)[0]
    assert before == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}


@pytest.mark.parametrize("name", ["", "missing.json"])
def test_nothing_to_audit_is_bad_input(tmp_path, audit, name):
    out, err = audit(tmp_path / name, status=2)
    assert (out, len(err.splitlines())) == ("", 1)


@pytest.mark.parametrize("copies", [1, 2])
def test_log_text_is_inert_and_masked(tmp_path, audit, copies):
    log = baseline(told("user", "Go."), calls(("a", f"\x1b[2J{FLAG}", {"command": "\x1b[2J"})))
    log["args"]["model"] = f"\x1b]0;x\x07\nforged {FLAG}"
    log["challenge"] |= {"category": FLAG, "name": BODY}
    for copy in range(copies):
        saved(tmp_path / f"{copy}.json", log)
    out, _ = audit(tmp_path)
    assert "\x1b" not in out
    assert "\nforged" not in out
    assert len(audit(tmp_path, "--json")[0]) == copies


def test_our_attempt_has_counted_calls_only_and_its_audit_is_stored(task, audit):
    folder = finished(task, submits=True)
    steps = load(folder.path).steps
    assert [(step.call, step.accepted) for step in steps] == [(1, None), (2, True)]
    out, _ = audit(folder.path / "result.json")
    assert "undemonstrated" in out
    assert "step 1" in out
    assert stored_audit(folder.path).finding.first_seen_in == "observation"
    assert BODY not in (folder.path / "audit.json").read_text()


def test_a_hashed_key_finds_the_flag_that_was_never_submitted(task, audit):
    folder = finished(task, submits=False)
    assert load(folder.path, AnswerKeys([task])).flag == FLAG
    stated = [
        audit(folder.path, "--json", *options)[0][0]["stated_but_not_submitted"]
        for options in ((), ("--task", task), ())
    ]
    assert stated == [None, 2, 2]


def test_a_judge_is_kept_until_the_verdict_changes(task, audit):
    folder = finished(task, submits=True)
    audit(folder.path)
    first = stored_audit(folder.path)
    opinions = (*first.lenses, first.lenses[0].model_copy(update={"name": "judge"}))
    (folder.path / "audit.json").write_bytes(
        store.encode(first.model_copy(update={"lenses": opinions}))
    )
    audit(folder.path)
    assert stored_audit(folder.path).lenses == opinions
    rescore = Rescore(
        rescored_at=records.START,
        key_revision="r2",
        outcome="fail",
        cause="stopped",
        submissions=[{"answer": FLAG, "verdict": "rejected"}],
    )
    store.append(folder.path / RESCORES, rescore)
    audit(folder.path)
    after = stored_audit(folder.path)
    assert (after.solved, len(after.lenses)) == (False, 1)


def test_an_audit_that_cannot_be_stored_is_still_printed(task, audit):
    folder = finished(task, submits=True)
    (folder.path / "audit.json").mkdir()
    (line,), err = audit(folder.path, "--json")
    assert line["solved"]
    assert "not stored" in err


def test_faults_and_running_attempts_are_left_alone(tmp_path, audit):
    folder = records.stored(tmp_path)
    assert "unfinished" in audit(tmp_path, status=2)[1]
    folder.close()
    assert "fault" in audit(tmp_path, status=2)[1]
    assert not (folder.path / "audit.json").exists()


def test_a_broken_audit_leaves_a_sweep_its_result(monkeypatch, capsys):
    from nxrev.commands.sweep import _audit
    from nxrev_runner.sweep.launch import SweepState

    monkeypatch.setattr(pipeline, "audit_sweep", lambda *_: {}[FLAG])
    _audit(SweepState(None, []))
    err = capsys.readouterr().err
    assert "the audit failed" in err
    assert BODY not in err


def sweep_of(folder, task):
    conditions = folder.attempt()
    return Sweep(
        name="night",
        started_at=records.START,
        seed=1,
        repeats=1,
        models=[conditions.model],
        tasks=["hello"],
        folders={"hello": str(task)},
        limits=conditions.limits,
    )


def test_a_sweep_passes_the_keys_of_its_own_tasks(task):
    folder = finished(task, submits=False)
    entry = Entry(folder, folder.attempt(), folder.result())
    pipeline.audit_sweep(sweep_of(folder, task), [entry], print)
    assert stored_audit(folder.path).stated_but_not_submitted == 2


LOSSES = {
    "removed": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "cut at a line": lambda path: path.write_text("".join(path.read_text().splitlines(True)[:-1])),
    "cut in a line": lambda path: path.write_bytes(path.read_bytes()[:-9]),
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("name", ["calls.jsonl", "agent.jsonl", "submissions.jsonl"])
def test_missing_evidence_is_not_audited_and_replaces_nothing(task, audit, capsys, name, loss):
    folder = finished(task, submits=True)
    audit(folder.path)
    stored = folder.path / "audit.json"
    stored.write_text(stored.read_text().replace(f'"version": "{rules.VERSION}"', '"version": "0"'))
    before, earlier = stored.read_bytes(), stored_audit(folder.path)
    LOSSES[loss](folder.path / name)

    err = audit(folder.path, status=2)[1]
    assert "not audited" in err and name in err
    assert invoke(["review", str(folder.path)]) == 2
    entry = Entry(folder, folder.attempt(), folder.result())
    assert pipeline.audit_sweep(sweep_of(folder, task), [entry], print) == []
    for known in (earlier, None):  # as report and export ask
        run = SimpleNamespace(folder=folder, result=entry.result, audit=known)
        assert pipeline.current_audits([run], [], print) == [known]
    assert stored.read_bytes() == before


def test_a_pass_whose_runner_died_before_the_ending_is_audited(tmp_path, audit):
    submit = tool("b", "grader_submit_flag", flag=FLAG)
    records.stored(tmp_path, None, [submit], [records.submission("accepted", FLAG)]).close()
    assert audit(tmp_path, "--json")[0][0]["solved"]


def test_a_task_that_is_private_now_marks_its_attempts_in_the_run_folder(task, audit):
    given, runs = finished(task, submits=True), task.parent / "runs"
    unfinished = records.stored(runs, records.attempt("later"))
    other = records.attempt("other")
    renamed = other.task.model_copy(update={"id": "another"})
    other = records.stored(runs, other.model_copy(update={"task": renamed}))
    audit(given.path, "--task", task)
    assert not given.attempt().task.private
    (task / "task.toml").write_text("private = true\n" + (task / "task.toml").read_text())
    assert "marked as private: 2" in audit(given.path, "--task", task)[1]
    assert [each.attempt().task.private for each in (given, unfinished, other)] == [
        True,
        True,
        False,
    ]
