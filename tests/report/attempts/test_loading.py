"""Which attempts a report takes."""

import shutil

import pytest

from nxrev_core.errors import UsageError
from support.small_runs import built_in


def test_scripted_models_stay_out_unless_asked_for_or_alone(runs):
    runs.add({"id": "reference", "scripted": True}, "a", "P")
    assert runs.names() == ["reference (scripted)"]
    runs.add("m", "a", "F")
    assert runs.names() == ["m"]
    both = ["reference (scripted)", "m"]
    assert runs.names(scripted=True) == runs.names(model=["M", "reference"]) == both


def test_filters_and_the_trend(runs):
    runs.add("m", "a", "F", sweep="monday")
    runs.add("m", "a", "P", sweep="tuesday")
    runs.add("m", "b", "P", sweep="tuesday")
    points = [(each.sweep, each.pass_rate.value, each.complete) for each in runs.report().trend]
    assert points == [("monday", 0, False), ("tuesday", 1, True)]
    assert len(runs.report(since="2026-01-01T02:00+01:00").attempts) == 2
    assert len(runs.report(sweep=["Monday"]).attempts) == 1
    for bad, words in [
        ({"sweep": ["mondy"]}, "did you mean monday"),
        ({"suite": ["maru7"]}, "did you mean maru"),
        ({"model": ["zzz"]}, "there are: m"),
        ({"since": "soon"}, "is no date"),
        ({"since": "2027-01-01"}, "leaves no attempt"),
    ]:
        with pytest.raises(UsageError, match=words):
            runs.report(**bad)


def test_damaged_unfinished_and_copied_attempts_are_named_and_not_counted(runs):
    shutil.copytree(runs.add("m", "a", "P"), runs.path / "z-copy")
    (runs.add("m", "a", "F") / "result.json").write_text("{")
    (runs.add("m", "a", "F") / "result.json").unlink()
    report = runs.report()
    assert report.leaderboard[0].attempts == 1
    assert [each.attempts for each in report.exclusions] == [("m/a/a1",), ("m/a/a2",), ("z-copy",)]
    assert "a1" in runs.warnings[0]


def test_the_demo_is_left_out_unless_it_is_named_or_alone(runs):
    runs.add("a", built_in("demo"), "P")
    assert runs.names() == ["a"]
    runs.add("a", built_in("07"), "F")
    runs.add("b", built_in("07"), "P")
    report = runs.report()
    assert [(row.name, row.rank) for row in report.leaderboard] == [("b", 1), ("a", 2)]
    assert "--suite demo" in report.exclusions[0].reason
    assert [task.name for task in runs.report(suite=["demo", "maru6"]).tasks] == ["07", "demo"]


def test_a_folder_of_tasks_is_a_suite_by_its_path_or_its_name(runs, tmp_path):
    folder = tmp_path / "mine" / "crackmes"
    for name in "abc":
        (folder / name).mkdir(parents=True)
        (folder / name / "f").write_bytes(b"\0")
        lines = f'id = "{name}"\ntitle = "T"\ndescription = "D"\n[[files]]\nname = "f"\n'
        (folder / name / "task.toml").write_text(lines + '[answer]\nflag = "flag{x}"\n')
    runs.add("m", {"id": "a", "from_folder": True, "suite": "crackmes"}, "P")
    runs.add("m", {"id": "b", "from_folder": True}, "F")
    runs.add("m", built_in("07"), "F")
    assert runs.report(suite=[str(folder)]).suites == ("crackmes (2 of 3)",)
    assert [task.name for task in runs.report(suite=["crackmes"]).tasks] == ["a"]
    assert "crackmes" in [each.suite for each in runs.report().suite_rankings]
    with pytest.raises(UsageError, match="did you mean crackmes"):
        runs.report(suite=["crackme"])
