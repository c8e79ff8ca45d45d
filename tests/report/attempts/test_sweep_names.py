"""Several people's run folders, read together."""

import shutil
from datetime import timedelta

import pytest

from nxrev_core.errors import UsageError
from support.records import START
from support.small_runs import SmallRuns


def folder_in(runs, name):
    own = SmallRuns(runs.path / name)
    own.hours = runs.hours
    return own


def test_sweeps_of_one_name_stay_apart_with_their_own_plans(runs):
    alice, bob = folder_in(runs, "alice"), folder_in(runs, "bob")
    alice.plan("night", ["m"], ["a", "b"])
    alice.add("m", "a", "P", sweep="night")
    bob.add("m", "a", "F", sweep="night")
    bob.add("m", "a", "F", sweep="only-bobs")
    report = runs.report()
    assert report.sweeps == ("alice/night", "bob/night", "only-bobs")
    assert [row.attempts for row in report.leaderboard] == [3]
    assert "no score: alice/night (1 of 2)." in str(report.notes)
    assert runs.report(sweep=["Alice/night"]).leaderboard[0].pass_rate.value == 1
    with pytest.raises(UsageError, match="give alice/night or bob/night"):
        runs.report(sweep=["night"])


def test_they_stay_apart_in_one_folder_too(runs):
    runs.plan("night", ["m"], ["a"])
    runs.add("m", "a", "P", sweep="night")  # from before the key was stored
    runs.add("m", "a", "P", sweep="night", sweep_started_at=START)
    runs.add("m", "a", "F", sweep="night", sweep_started_at=START + timedelta(seconds=1))
    assert [(each.sweep, each.pass_rate.value) for each in runs.report().trend] == [
        ("night@20260101T000000.000", 1),
        ("night@20260101T000001.000", 0),
    ]


def test_a_sweep_that_went_on_in_a_copy_is_one_sweep(runs):
    first = folder_in(runs, "first")
    first.plan("night", ["m"], ["a", "b"])
    first.add("m", "a", "P", sweep="night")
    shutil.copytree(first.path, runs.path / "second")
    folder_in(runs, "second").add("m", "b", "P", sweep="night")
    report = runs.report()
    assert (report.sweeps, report.leaderboard[0].missing_attempts) == (("night",), 0)
