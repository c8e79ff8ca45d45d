"""What is pooled, and what is kept apart."""

import pytest

from nxrev_core.records.limits import Limits
from nxrev_tasks.library import built_in_tasks
from support.small_runs import fresh


@pytest.mark.parametrize(
    ("model", "more", "named"),
    [
        ({"revision": "r2"}, {}, "revision r2"),
        ({"reasoning_effort": "high"}, {}, "effort high"),
        ({"providers": ["x"]}, {}, "providers x"),
        ({"base_url": "http://me:secret@localhost:1/v1"}, {}, "server localhost:1/v1"),
        ({"context_length": 8192}, {}, "context length 8192"),
        ({"temperature": 0.5}, {}, "temperature 0.5"),
        ({}, {"rules_version": 2}, "outcome rules 2"),
        ({}, {"condition": {"prompt": "mine"}}, "prompt mine"),
        ({}, {"limits": Limits(max_calls=60)}, "max_calls 60"),
        ({}, {"limits": Limits(retry_calls=0, timeout=9.5)}, "retry_calls 0, timeout 9.5"),
        ({}, {"versions": {"opencode": "2"}}, "agent version 2"),
        ({}, {"versions": {"decompiler": "other"}}, "decompiler version other"),
        (
            {},
            {"condition": {"decompiler": "none"}, "versions": {"decompiler": "-"}},
            "decompiler none",
        ),
    ],
)
def test_another_condition_is_another_row_on_the_same_task(runs, model, more, named):
    runs.add("m", "a", "F")
    runs.add({"id": "m"} | model, "a", "P", **more)
    report = runs.report()
    assert [row.rank for row in report.leaderboard] == [1, 2]
    assert report.leaderboard[0].name == f"m [{named}]"
    assert [task.name for task in report.tasks] == ["a"]


@pytest.mark.parametrize(
    ("change", "named"), [({"files": {}}, "files"), ({"title": "U"}, "prompt")]
)
def test_other_files_or_words_are_another_task(runs, change, named):
    runs.add("m", "a", "F")
    runs.add("m", {"id": "a"} | change, "P")
    assert [task.name[:-9] for task in runs.report().tasks] == [f"a [{named} "] * 2


def test_seeds_are_one_task_until_one_seed_is_built_differently(runs):
    runs.add("m", fresh(1), "P")
    runs.add("m", fresh(2), "F")
    runs.add("m", "a", "P")
    report = runs.report()
    assert [(task.name, task.instances) for task in report.tasks] == [("a", 1), ("vm", 2)]
    assert (report.freshness[0].real.value, report.freshness[0].fresh.value) == (1, 0.5)
    runs.add("m", fresh(1) | {"files": {}}, "F")
    assert runs.report().tasks[-1].name == "vm [build 2, other files]"


def test_a_label_outlives_a_renamed_id(runs):
    runs.add({"id": "old", "label": "Sol", "revision": "r"}, "a", "P")
    runs.add({"id": "new", "label": "Sol", "revision": "r"}, "a", "F")
    assert runs.names() == ["Sol"]
    assert "Sol pools attempts that differ in id: new, old." in runs.report().notes


def test_a_users_task_with_a_built_in_id_is_in_no_suite(runs):
    title = next(task.title for task in built_in_tasks() if task.id == "07")
    runs.add("m", {"id": "07", "title": title}, "F")
    runs.add("m", "07", "P")
    assert [task.name for task in runs.report().tasks] == ["07", "07 (not built in)"]
    report = runs.report(suite=["Maru6"])
    assert (report.suites, report.leaderboard[0].passes) == (("maru6 (1 of 6)",), 0)


def test_a_name_for_a_server_stands_for_its_address(runs):
    for port in (1, 2):
        runs.add({"id": "m", "base_url": f"http://gpu:{port}/v1", "server_name": "q4"}, "a", "P")
    assert runs.names() == ["m"]
    for port in (3, 4):
        runs.add({"id": "m", "base_url": f"http://gpu:{port}/v1"}, "a", "P")
    assert runs.names() == ["m [server gpu:3/v1]", "m [server gpu:4/v1]", "m [server q4]"]
    published = runs.report(transcripts=False)
    assert (len(published.leaderboard), "gpu" in published.model_dump_json()) == (3, False)


def test_attempts_that_another_model_served_are_kept_apart(runs):
    runs.add("m", "a", "F")
    runs.add("m", "a", "P", result={"other_models": ["old"]})
    runs.add("always", "a", "P", result={"other_models": ["old"]})
    report = runs.report()
    assert runs.names() == ["always [served by old]", "m [served by old]", "m"]
    assert "In 2 attempts the provider answered with another model" in report.notes[0]


def test_a_cost_cap_splits_a_row_only_once_it_is_reached(runs):
    runs.add("m", "a", "P", cost=1)
    runs.add("m", "a", "P", cost=1, limits=Limits(max_cost=5))
    assert runs.names() == ["m"]
    runs.add("m", "a", "P", cost=6)
    assert runs.names() == ["m [max_cost 5]", "m [max_cost none]"]


def test_a_variants_name_stands_for_its_conditions_until_they_change(runs):
    runs.add("m", "a", "P", variant="base")
    runs.add("m", "a", "F", variant="shell", condition={"decompiler": "none"})
    rows = [(row.name, row.variant) for row in runs.report().leaderboard]
    assert rows == [("m / base", "base"), ("m / shell", "shell")]
    runs.add("m", "a", "F", variant="base", limits=Limits(max_calls=5))
    assert runs.names() == ["m / base [max_calls 30]", "m / base [max_calls 5]", "m / shell"]


def test_a_dearer_model_without_the_cap_does_not_make_it_split_a_row(runs):
    runs.add("cheap", "a", "P", cost=0.1, limits=Limits(max_cost=1))
    runs.add("cheap", "a", "P", cost=0.1, limits=Limits(max_cost=2))
    runs.add("dear", "a", "F", cost=3)
    assert runs.names() == ["cheap", "dear"]
