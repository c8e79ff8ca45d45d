"""`nxrev compare`, from a run folder to what it prints."""

import json
from pathlib import Path

import pytest

from nxrev.main import invoke
from nxrev.render.compare import lines
from nxrev_core.records.limits import Limits
from nxrev_core.storage import store
from nxrev_report.alarm.document import SweepComparison
from nxrev_report.alarm.pairing import TASK_CHANGED
from support.records import call
from support.small_runs import SmallRuns, fresh, tower

SEED = 734019265


@pytest.fixture
def runs(tmp_path):
    return SmallRuns(tmp_path)


@pytest.fixture
def compare(runs, capsys):
    def both_ways(*options, status=0):
        """The JSON, with what the terminal shows under `text`."""
        assert invoke(["compare", str(runs.path), *options, "--json"]) == status
        found = json.loads(capsys.readouterr().out)
        return found | {"text": "\n".join(lines(SweepComparison.model_validate(found)))}

    return both_ways


def test_a_fall_sounds_and_is_explained(runs, compare):
    for task, tonight in (("a", "PFFFF"), ("b", "NNNNN"), ("c", "PPPPP")):
        was = runs.add("m", task, "PPPPP", sweep="mon", variant="base", key="r1")
        runs.add("m", task, "PPPPF", sweep="mon", variant="shell")
        now = runs.add(
            "M",
            task,
            tonight,
            sweep="tue",
            variant="base",
            key="r1",
            cost=2,
            limits=Limits(max_calls=9),
        )
        runs.add("m", task, "PPPPP", sweep="tue", variant="shell")
    for folder, provider in ((was, "Alder"), (now, "Birch\x1b[2J")):
        store.append(folder / "calls.jsonl", call(provider=provider, seconds=2))
    found = compare("--baseline", "mon", "--sweep", "TUE", status=3)
    base, shell = found["rows"]
    assert found["worse"] == ["M / base"] and shell["p_value"] == 1
    assert [task["task"] for task in base["flipped"]] == ["b", "a"]
    for words in (
        "tue against mon: WORSE: M / base",
        "100.0% -> 40.0%",
        "$1.00 -> $2.00",
        "max_calls was 30, is now 9",
        "Alder -> Birch\\x1b[2J",
        "fell on a: 5/5 -> 1/5",
        "rose on a: 4/5 -> 5/5",
        f"was pass (accepted): {runs.path}/m/a/a0",
        f"now fail (rejected_twice): {runs.path}/M/a/a14",
        "permutation test",
    ):
        assert words in found["text"]
    assert compare("--baseline", "tue", "--sweep", "mon")["worse"] == []
    assert compare("--baseline", "tue", "--sweep", "tue")["rows"][0]["flipped"] == []


@pytest.mark.parametrize(
    ("ends", "task", "reason"),
    [
        ("XXXHH", {}, "only faults in tue"),
        ("UUUUX", {}, "ungraded in tue"),
        ("FFFFF", {"files": {"f": "other"}}, TASK_CHANGED),
        ("FFFFF", {"id": "b"}, "not run in tue"),
    ],
)
def test_what_is_no_failure_on_the_same_task_never_sounds(runs, compare, ends, task, reason):
    runs.add("m", "a", "PPPPP", sweep="mon")
    runs.add("m", {"id": "a"} | task, ends, sweep="tue")
    found = compare("--baseline", "mon")
    assert reason in found["rows"][0]["not_compared"].values()
    assert "nothing could be compared" in found["text"]


def test_faults_beside_passes_change_no_score(runs, compare):
    runs.add("m", "a", "PPPPP", sweep="mon")
    runs.add("m", "a", "XXXXXXXXP", sweep="tue")
    found = compare()
    (row,) = found["rows"]
    assert (row["sweep"]["score"], row["sweep"]["faults"], row["flipped"]) == (1, 8, [])
    assert "too few attempts to tell" in found["text"]


def graded(answer, verdict):
    return {"submissions": [{"answer": answer, "verdict": verdict}]}


def test_a_changed_key_is_not_blamed_on_the_model(runs, compare):
    right, wrong = graded("right", "accepted"), graded("wrong", "rejected")
    old = [runs.add("m", "a", "P", sweep="mon", key="r1", result=right) for _ in range(5)]
    runs.add("m", "a", "FFFFF", sweep="tue", key="r2", result=wrong)
    runs.add("silent", "a", "PPPPP", sweep="mon", key="r1", result=right)
    runs.add("silent", "a", "NNNNN", sweep="tue")
    found = compare()
    assert all("key changed" in row["not_compared"]["a"] for row in found["rows"])
    assert "r1" not in str(found).replace(str(runs.path), "")
    for folder in (*old, *(runs.path / "silent/a").iterdir()):
        runs.rescore(folder, "F", "r2")
    assert compare()["rows"][0]["baseline"]["score"] == 0


def test_nor_is_a_key_whose_revision_is_lost(runs, compare):
    runs.add("m", "a", "PPPPP", sweep="mon", result=graded("same", "accepted"))
    runs.add("m", "a", "FFFFF", sweep="tue", result=graded("same", "rejected"))
    assert "key changed" in compare()["text"]


def test_nor_are_the_passes_that_a_corrected_key_left(runs, compare):
    runs.add("m", "a", "PPPPP", sweep="mon")
    for _ in range(15):
        runs.rescore(runs.add("m", "a", "P", sweep="mon"), "H", "r2")
    runs.add("m", "a", "PFFF" * 5, sweep="tue")
    assert "accepting a wrong answer" in compare()["text"]


def test_a_family_is_paired_across_seeds_which_stay_secret(runs, compare):
    secret = graded("flag{private}", "accepted") | {"message": "flag{private}"}
    runs.add("m", fresh(SEED) | {"private": True}, "PPPPP", sweep="mon", key="r1", result=secret)
    runs.add("m", fresh(SEED + 1), "FFFFF", sweep="tue", key="r2")
    found = compare(status=3)
    assert found["rows"][0]["on_other_seeds"] == ["vm"]
    assert "73401926" not in str(found) and "flag{" not in str(found)
    link = compare("--show-seeds", status=3)["rows"][0]["flipped"][0]["sweep"]["attempts"][0]
    assert (Path(link["path"]) / "result.json").exists()


@pytest.mark.parametrize(("first_seed", "tasks"), [(1, 8), (11, 1)])
def test_towers_are_compared_by_floors(runs, compare, first_seed, tasks):
    for seed in range(8):
        runs.climb("m", tower(1 + seed), 5 + seed % 2, sweep="mon")
    for seed in range(8):
        runs.climb("m", tower(first_seed + seed), 2, sweep="tue")
    found = compare(status=3)
    assert (found["worse"], len(found["rows"][0]["tasks"])) == (["m on towers"], tasks)
    assert "5.50 floors -> 2.00 floors" in found["text"]


def test_one_hard_tower_is_one_observation_however_often_it_is_repeated(runs, compare):
    for sweep, first in (("mon", 1), ("tue", 11)):
        for seed in [*range(first, first + 6)] * 3:
            runs.climb("m", tower(seed), 0 if seed == 11 else 5, sweep=sweep)
    assert compare()["rows"][0]["p_value"] == 0.5


def test_it_finds_last_night_past_a_trial_and_an_outage(runs, compare, capsys):
    def night(name, end, tasks="abc"):
        for task in tasks:
            runs.add("m", task, end, sweep=name)

    night("sun", "F")
    assert invoke(["compare", str(runs.path)]) == 2
    assert "no sweep before sun" in capsys.readouterr().err
    for each in (("mon", "P"), ("outage", "X"), ("trial", "P", "a"), ("wed", "P")):
        night(*each)
    assert invoke(["compare", str(runs.path)]) == 0
    assert capsys.readouterr().out.startswith("wed against mon: no model is worse")
    assert compare("--sweep", "mon")["baseline"] == "sun"
    for options, words in (
        (["--baseline", "mom"], "did you mean mon"),
        (["--baseline", "wed"], "give --sweep too"),
    ):
        assert invoke(["compare", str(runs.path), *options]) == 2
        assert words in capsys.readouterr().err


def test_two_peoples_sweeps_of_one_name(runs, compare):
    for name, ends in (("alice", "PPPPP"), ("bob", "FFFFF")):
        own = SmallRuns(runs.path / name)
        own.hours = runs.hours
        own.add("m", "a", ends, sweep="night")
    compare("--baseline", "alice/night", "--sweep", "bob/night", status=3)
    assert invoke(["compare", str(runs.path), "--baseline", "night", "--sweep", "night"]) == 2
