"""`nxrev.load`."""

import csv

import pytest

import nxrev
from nxrev.main import invoke
from nxrev_report.exports.csv_table import cell
from support.small_runs import SmallRuns, built_in, fresh

SEED = 734019265


def test_it_gives_the_csvs_rows_as_plain_values(tmp_path):
    runs = SmallRuns(tmp_path)
    runs.add("m", built_in("07"), "PX", key="k", sweep="night", variant="base")
    runs.add({"id": "reference", "scripted": True}, fresh(SEED, "machine"), "F")
    runs.add("m", {"id": "a", "suite": "mine"}, "U", key="none")
    runs.add("m", "b", "N")
    rows = nxrev.load(str(tmp_path))
    assert [(row["suite"], row["family"], row["variant"], row["score"]) for row in rows] == [
        ("maru6", None, "base", 1),
        ("maru6", None, "base", None),
        ("fresh6", "machine", None, 0),
        ("mine", None, None, None),
        (None, None, None, 0),
    ]
    kinds = {type(value) for row in rows for value in row.values()}
    assert kinds == {str, int, float, bool, type(None)}
    out = tmp_path / "out.csv"
    assert invoke(["export", str(tmp_path), "--format=csv", "--scripted", f"--out={out}"]) == 0
    written = list(csv.reader(out.read_text().splitlines()))
    assert written == [list(rows[0]), *([*map(cell, row.values())] for row in rows)]

    assert (rows[0]["answers"], str(SEED) in str(rows)) == ("[FLAG]", False)
    shown = nxrev.load(tmp_path, show_flags=True, show_seeds=True)
    assert (shown[0]["answers"], shown[2]["seed"]) == ("answer", SEED)


def test_a_folder_without_attempts_is_refused(tmp_path):
    with pytest.raises(nxrev.UsageError, match="no finished attempt"):
        nxrev.load(tmp_path / "none")
