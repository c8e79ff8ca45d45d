import json
from dataclasses import replace

import pytest

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Cause, Outcome, Tokens
from nxrev_core.records.audit import Span
from nxrev_report.attempts.disclosure import Disclosure
from nxrev_report.attempts.filters import AttemptFilters
from nxrev_report.attempts.loading import load_runs
from nxrev_report.attempts.masking import masker
from nxrev_report.html import transcripts
from nxrev_report.html.attempt_view import attempt_view
from support.synthetic_runs import PRIVATE_TASK, SECRET, flag_of, write_runs


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    write_runs(folder, 130)
    return folder


@pytest.fixture(scope="module")
def rows(runs):
    return load_runs(runs, AttemptFilters(), Disclosure(), pytest.fail).rows


def public(rows, cause):
    return next(row for row in rows if row.result.cause is cause and not row.attempt.task.private)


def inner(task):
    return flag_of(task).removeprefix("synth{").removesuffix("}")


@pytest.mark.parametrize("show_flags", [False, True])
def test_answers_show_only_on_request_and_private_text_never(rows, tmp_path, show_flags):
    text = json.dumps(transcripts.bundle(rows, tmp_path / "report.html", show_flags))
    assert (inner("xor") in text, "guess_" in text) == (show_flags, show_flags)
    assert SECRET not in text
    assert inner(PRIVATE_TASK) not in text
    private = next(row for row in rows if row.attempt.task.private)
    assert masker(private, show_flags)("any words") == "[PRIVATE]"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("finished", [True, False])
def test_one_attempt_makes_its_task_private_in_all(tmp_path, finished):
    folders = write_runs(tmp_path, 40)
    marked, *earlier = (each for each in folders if each.attempt().task.id == PRIVATE_TASK)
    for folder in earlier:
        attempt = folder.attempt()
        task = attempt.task.model_copy(update={"private": False})
        folder.write_attempt(attempt.model_copy(update={"task": task}))
    if not finished:
        (marked.path / "result.json").unlink()
    rows = load_runs(
        tmp_path, AttemptFilters(models=("scripted/cedar-mini",)), Disclosure(), pytest.fail
    ).rows
    assert marked not in [row.folder for row in rows]
    assert {row.attempt.task.id for row in rows if row.attempt.task.private} == {PRIVATE_TASK}
    assert SECRET not in json.dumps([attempt_view(row, True) for row in rows])


def test_a_flag_accepted_in_an_attempt_that_is_filtered_out_is_hidden(runs):
    weak = load_runs(
        runs, AttemptFilters(models=("scripted/dune-local",)), Disclosure(), pytest.fail
    ).rows
    solved = {row.attempt.task.id for row in weak if row.result.outcome is Outcome.PASS}
    row = next(row for row in weak if row.attempt.task.id not in {*solved, PRIVATE_TASK})
    assert masker(row, False)(f"maybe {inner(row.attempt.task.id)}") == "maybe [FLAG]"


def test_the_audits_span_hides_a_flag_of_no_shape_that_nobody_submitted(rows):
    row = public(rows, Cause.CALL_LIMIT)
    span = Span(step=1, place="observation", start=4, end=10)
    row = replace(row, audit=row.audit.model_copy(update={"flag_spans": (span,)}))
    assert masker(row, False)("a 64-bit b") == "a [FLAG] b"
    assert "ELF [FLAG], stripped" in json.dumps(attempt_view(row, False))


def test_messages_and_evidence_are_masked(rows):
    row = public(rows, Cause.ACCEPTED)
    said = inner(row.attempt.task.id)
    finding = row.audit.finding.model_dump() | {"evidence": [{"step": 1, "says": said}]}
    audit = row.audit.model_validate(row.audit.model_dump() | {"finding": finding})
    row = replace(row, audit=audit, result=row.result.model_copy(update={"message": said}))
    view = attempt_view(row, False)
    assert (view["message"], view["evidence"]) == ("[FLAG]", [[1, "[FLAG]"]])


def test_marks_and_failures_stand_at_their_steps(rows):
    view = attempt_view(public(rows, Cause.ACCEPTED), False)
    steps = {entry["step"]: entry for entry in view["entries"] if entry["kind"] == "step"}
    marks = {mark["text"]: steps.get(mark["step"]) for mark in view["marks"]}
    assert marks["flag first seen"]["output"] == "[FLAG]"
    assert marks["inverted it"]["phase"] == "exploitation"
    assert marks["accepted submission"]["action"] == "[FLAG]"
    last = attempt_view(public(rows, Cause.PROVIDER), False)["entries"][-1]
    assert (last["end"], last["failed"]) == ("upstream_error", True)
    last = attempt_view(public(rows, Cause.MALFORMED_TOOL_CALL), False)["entries"][-1]
    assert last["problem"] == "malformed call"


@pytest.mark.parametrize("show_flags", [False, True])
def test_the_line_where_the_flag_first_shows_is_found(rows, show_flags):
    row = public(rows, Cause.ACCEPTED)
    (entry,) = (each for each in attempt_view(row, show_flags)["entries"] if "flag_line" in each)
    assert entry["step"] == row.audit.finding.pivots.first_seen
    assert entry["flag_line"] == {"field": "output", "index": 0}


def test_a_damaged_log_costs_only_its_transcript(tmp_path):
    [folder] = write_runs(tmp_path, 1)
    (folder.path / "calls.jsonl").write_text("nonsense\n")
    [row] = load_runs(tmp_path, AttemptFilters(), Disclosure(), pytest.fail).rows
    assert "damaged" in attempt_view(row, False)["withheld"]
    assert masker(row, False)(inner(row.attempt.task.id)) == "[FLAG]"


@pytest.mark.parametrize(("limit", "value"), [("MOST_EMBEDDED", 5), ("MOST_EMBEDDED_BYTES", 9000)])
def test_files_beside_the_page_replace_only_our_own(rows, tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(transcripts, limit, value)
    out, folder = tmp_path / "report.html", tmp_path / "report-transcripts"
    assert len(transcripts.bundle(rows[:20], out, True)["files"]) == 20
    names = {f"{name}.js" for name in transcripts.bundle(rows[:10], out, False)["files"].values()}
    assert {path.name for path in folder.iterdir()} == names
    assert len(names) == 10

    theirs = {folder / "notes.txt", folder / "0123456789abcdef.js"}
    for path in theirs:
        path.write_text("mine")
    transcripts.remove_files(out)
    assert set(folder.iterdir()) == theirs


def test_a_file_in_the_folders_place_is_kept(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(transcripts, "MOST_EMBEDDED", 0)
    (tmp_path / "report-transcripts").write_text("mine")
    with pytest.raises(UsageError, match="another --out"):
        transcripts.bundle(rows, tmp_path / "report.html", False)
    assert (tmp_path / "report-transcripts").read_text() == "mine"


def test_tokens_that_were_not_reported_are_not_shown_as_zero(rows):
    row = public(rows, Cause.ACCEPTED)
    silent = replace(
        row, result=row.result.model_copy(update={"tokens": Tokens(), "scripted": False})
    )
    assert attempt_view(silent, False)["facts"]["Tokens"] == "not reported"
