"""Verdicts under different revisions of a key are never ranked together."""

import csv

from nxrev.commands.report import report_sweep
from nxrev.main import invoke
from support.small_runs import fresh

OLD, NEW = "0a1b2c3d4e5f", "f5e4d3c2b1a0"


def test_a_corrected_key_holds_back_the_earlier_verdicts_until_a_rescore(runs, capsys):
    before = runs.add("early", "a", "F", key=OLD)
    runs.add("early", "a", "N")
    runs.add("silent", "a", "N")
    runs.add("late", "a", "P", key=NEW)
    report = runs.report()
    ranks = [(row.name, row.rank, row.attempts) for row in report.leaderboard]
    assert ranks == [("late", 1, 1), ("silent", 2, 1), ("early", None, 0)]
    assert "nxrev rescore" in report.notes[0]
    assert not any(revision in report.model_dump_json() for revision in (OLD, NEW))

    report_sweep(runs.path)
    assert "warning: The key changed between attempts on a" in capsys.readouterr().err
    out = runs.path / "a.csv"
    assert invoke(["export", str(runs.path), "--format", "csv", "--out", str(out)]) == 0
    assert [row["score"] for row in csv.DictReader(out.read_text().splitlines())] == [
        "",
        "",
        "0",
        "1",
    ]

    runs.rescore(before, "P", NEW)
    report = runs.report()
    assert [row.pass_rate.value for row in report.leaderboard] == [1, 0.5, 0]
    assert report.attempts[0].rescored.original_outcome == "fail"
    assert "rescore" not in str(report.notes)


def test_each_seed_has_a_key_of_its_own(runs):
    runs.add("m", fresh(1), "P", key=OLD)
    runs.add("m", fresh(2), "F", key=NEW)
    assert runs.report().leaderboard[0].attempts == 2
