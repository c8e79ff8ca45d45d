"""The rules of the leaderboard, on run folders small enough to work out in the head."""

import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from itertools import count
from types import SimpleNamespace

import pytest

from nxrev.main import invoke
from nxrev.render import leaderboard
from nxrev.report_filters import filters_from, shadows
from nxrev_core.errors import UsageError
from nxrev_core.records import attempt as records
from nxrev_core.records import audit as found
from nxrev_core.records.limits import Limits
from nxrev_core.storage import store
from nxrev_core.storage.folder import AttemptFolder
from nxrev_report.attempts.loading import survey
from nxrev_report.stats.building import build
from nxrev_runner.attempt.prompt import render_prompt
from nxrev_runner.attempt.setup import setup_from
from nxrev_tasks.library import built_in_tasks
from support import synthetic_runs

ENDS = {
    "P": ("pass", "accepted"),
    "F": ("fail", "rejected_twice"),
    "X": ("fault", "provider"),
    "H": ("fault", "harness"),
}


class Runs:
    def __init__(self, path):
        self.path, self.clock, self.warnings = path, count(), []

    def add(self, model, task, ends, *, cost=1.0, tokens=100, audit=None, **more):
        model = {"id": model} if isinstance(model, str) else model
        task = {"id": task} if isinstance(task, str) else task
        task = {"title": "T", "files": {"f": task["id"]}, "key_status": "verified"} | task
        limits = more.pop("limits", Limits())
        about = SimpleNamespace(title=task["title"], description=task["id"], flag_format=None)
        usual = {
            "prompt": render_prompt(about, ["f"], setup_from("m", dict(limits))),
            "backend": "local",
            "versions": {},
        }
        for end in ends:
            hour = next(self.clock)
            started = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=hour)
            attempt = records.Attempt(
                id=f"a{hour}",
                started_at=started,
                model=model,
                task=task,
                limits=limits,
                **usual | more,
            )
            result = records.Result(
                id=attempt.id,
                model=model["id"],
                task=task["id"],
                outcome=ENDS[end][0],
                cause=ENDS[end][1],
                calls={"counted": 1},
                submissions=(),
                tokens={"input": tokens},
                cost_usd=cost,
                seconds=1,
                time={},
            )
            folder = AttemptFolder.of(self.path, attempt).path
            folder.mkdir(parents=True)
            (folder / "attempt.json").write_bytes(store.encode(attempt))
            (folder / "result.json").write_bytes(store.encode(result))
            if audit:
                stored = found.Audit(
                    log_format="nxrev",
                    model="m",
                    benchmark="b",
                    task="t",
                    category=None,
                    solved=True,
                    finding={"provenance": audit[0], "origin": audit[1]},
                    lenses=(),
                )
                (folder / "audit.json").write_bytes(store.encode(stored))
        return folder

    def report(self, select="all", sweep=None, since=None, suite=None, model=None, scripted=False):
        filters = filters_from(sweep, since, suite, model, scripted=scripted)
        loaded = survey(self.path, filters, self.warnings.append)
        return build(self.path, loaded, filters, select, suites=filters.suites, shadows=shadows)

    def names(self, **options):
        return [row.name for row in self.report(**options).leaderboard]


@pytest.fixture
def runs(tmp_path):
    return Runs(tmp_path)


def test_tasks_weigh_equally_and_repeats_do_not_narrow_the_interval(runs):
    runs.add("many", "a", "P" * 9)
    runs.add("many", "b", "F")
    runs.add("once", "a", "P")
    runs.add("once", "b", "F")
    many, once = runs.report().leaderboard
    assert many.pass_rate == once.pass_rate
    assert (many.pass_rate.value, many.rank, once.rank, once.tied) == (0.5, 1, 1, True)


def test_faults_are_apart_and_a_change_of_ranking_is_noted(runs):
    runs.add("flaky", "a", "XXXP", cost=2)
    runs.add("steady", "a", "PF")
    report = runs.report()
    flaky = report.leaderboard[0]
    assert (flaky.pass_rate.value, flaky.faults, flaky.pass_rate_if_faults_failed) == (1, 3, 0.25)
    assert (flaky.cost_per_solve, flaky.reported_cost_usd) == (2, 8)
    assert "flaky from 1 to 2, steady from 2 to 1" in report.notes[0]
    runs.add("steady", "a", "FFFFFF")
    assert "ranking" not in str(runs.report().notes)


def test_a_model_with_missing_tasks_or_only_faults_has_no_rank(runs):
    runs.add("whole", "a", "F")
    runs.add("whole", "b", "F")
    runs.add("partial", "a", "P")
    runs.add("down", "a", "X")
    report = runs.report()
    assert [
        (row.name, row.rank, row.missing_tasks, row.on_cost_front) for row in report.leaderboard
    ] == [
        ("whole", 1, (), True),
        ("down", None, ("a", "b"), False),
        ("partial", None, ("b",), False),
    ]
    assert report.leaderboard[1].pass_rate is None
    assert "no scored task in common" in "\n".join(leaderboard.lines(report))


def test_an_unaudited_pass_is_neither_verified_nor_unverified(runs):
    runs.add("m", "a", "P", audit=("genuine", "derived"))
    runs.add("m", "a", "P", audit=("agent_reasoning", "derived"))
    runs.add("m", "a", "PP", audit=("agent_reasoning", "recalled"))
    row = runs.report().leaderboard[0]
    assert (row.verified.value, row.verified_strict.value) == (0.5, 0.25)
    runs.add("m", "a", "P")
    row = runs.report().leaderboard[0]
    assert dict(row.verified) == {"value": None, "at_least": 0.4, "at_most": 0.6}


def test_what_was_not_reported_is_unknown(runs):
    runs.add("m", "a", "PFF")
    row = runs.report().leaderboard[0]
    assert (row.cost_per_solve, row.tokens_per_solve) == (3, 300)
    assert row.pass_at_k == pytest.approx({1: 1 / 3, 2: 2 / 3, 3: 1})
    runs.add("m", "a", "F", cost=None, tokens=0)
    row = runs.report().leaderboard[0]
    assert (row.cost_per_solve, row.tokens_per_solve, row.on_cost_front) == (None, None, False)


def test_best_takes_the_latest_of_the_best_and_says_that_it_flatters(runs):
    runs.add("m", "a", "PPFX")
    runs.add("m", "b", "FF")
    report = runs.report("best")
    assert [each.id for each in report.attempts if each.counted] == ["a1", "a5"]
    assert (report.leaderboard[0].pass_rate.value, report.leaderboard[0].cost_per_solve) == (0.5, 5)
    assert "flatters" in report.notes[0]


@pytest.mark.parametrize(("tasks", "better"), [(5, None), (6, "good")])
def test_a_comparison_counts_shared_tasks_and_not_repeats(runs, tasks, better):
    for task in "abcdef"[:tasks]:
        runs.add("good", task, "PP")
        runs.add("poor", task, "FF")
    runs.add("good", "extra", "F")
    (pair,) = runs.report().comparisons
    assert (pair.tasks, pair.first_rate, pair.better) == (tasks, 1, better)
    assert ("cannot tell" in pair.sentence) == (better is None)


@pytest.mark.parametrize(
    ("model", "more", "named"),
    [
        ({"revision": "r2"}, {}, "revision r2"),
        ({"reasoning_effort": "high"}, {}, "effort high"),
        ({"providers": ["x"]}, {}, "providers x"),
        ({"base_url": "http://me:secret@localhost:1/v1"}, {}, "server localhost"),
        ({}, {"limits": Limits(max_calls=60)}, "max_calls 60"),
        ({}, {"limits": Limits(retry_calls=0, timeout=9.5)}, "retry_calls 0, timeout 9.5"),
        ({}, {"versions": {"opencode": "2"}}, "agent 2"),
        ({}, {"versions": {"decompiler": "other"}}, "decompiler other"),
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
    def fresh(seed):
        return {"id": f"vm-{seed}", "origin": {"family": "vm", "seed": seed}, "counterpart": "a"}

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


def test_the_terminal_gives_every_model_the_same_k(runs):
    runs.add("four", "a", "PFFF")
    runs.add("two", "a", "PF")
    shown = [line for line in leaderboard.lines(runs.report()) if line.startswith("pass@")]
    assert shown == ["pass@2 of two: 100.0%", "pass@2 of four: 50.0%"]


def test_a_fault_goes_to_the_provider_of_the_last_failed_calls(runs):
    def fault(*calls):
        timing = {"started_at": datetime(2026, 1, 1, tzinfo=UTC), "at": 0, "seconds": 1}
        made = (
            records.Call(end=end, counted=end == "completed", provider=provider, **timing)
            for end, provider in calls
        )
        folder = runs.add("m", "a", "X")
        (folder / "calls.jsonl").write_bytes(b"".join(map(store.encode, made)))

    fault(("completed", "A"), ("cut", "B"))
    fault(("cut", "A"), ("cut", "B"), ("unreachable", None))
    fault(("cut", "A"), ("completed", "A"), ("unreachable", None))
    runs.add("m", "a", "HPF")
    assert [(each.provider, each.causes) for each in runs.report().faults_by_provider] == [
        ("B", {"provider": 2}),
        ("not a provider's fault", {"harness": 1}),
        ("unknown", {"provider": 1}),
    ]


def _amend(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_funnel_counts_decided_checkpoints_and_hides_the_answer(runs):
    for end, read, solved in (("P", 1, 2), ("P", 1, None), ("F", None, None)):
        folder = runs.add("m", "a", end, audit=("genuine", "derived"))
        reached = [
            {"name": "read", "step": read},
            {"name": "found hunter2", "step": solved, "undecided": end == "F"},
        ]
        _amend(folder / "audit.json", solved=end == "P", checkpoints=reached)
    unaudited = runs.add("m", "a", "P")
    _amend(unaudited / "result.json", submissions=[{"answer": "hunter2", "verdict": "accepted"}])
    stages = [(each.name, each.reached, each.of) for each in runs.report().tasks[0].funnel]
    assert stages == [("read", 2, 3), ("found [FLAG]", 1, 2)]


def test_a_signature_says_how_many_of_a_tasks_passes_are_verified(runs):
    tool, words = ("genuine", "derived"), ("agent_reasoning", "derived")
    memory = ("agent_reasoning", "recalled")
    passes = {"a": [tool], "b": [tool, words], "c": [tool, memory], "d": [memory]}
    for task, audits in (passes | {"e": [tool, None], "f": []}).items():
        runs.add("m", task, "F")
        for audit in audits:
            runs.add("m", task, "P", audit=audit)
    assert [(each.signature, each.signature_strict) for each in runs.report().tasks] == [
        ("fully supported", "fully supported"),
        ("fully supported", "mixed"),
        ("mixed", "mixed"),
        ("unsupported", "unsupported"),
        ("unaudited", "unaudited"),
        (None, None),
    ]


def test_damaged_unfinished_and_copied_attempts_are_named_and_not_counted(runs):
    shutil.copytree(runs.add("m", "a", "P"), runs.path / "z-copy")
    (runs.add("m", "a", "F") / "result.json").write_text("{")
    (runs.add("m", "a", "F") / "result.json").unlink()
    report = runs.report()
    assert report.leaderboard[0].attempts == 1
    assert [each.attempts for each in report.exclusions] == [("m/a/a1",), ("m/a/a2",), ("z-copy",)]
    assert "a1" in runs.warnings[0]


def test_the_command_audits_first_and_prints_only_json_without_secrets(tmp_path, capsys):
    folders = synthetic_runs.write_runs(tmp_path, 40)
    (folders[0].path / "audit.json").unlink()
    assert invoke(["report", str(tmp_path), "--json", "--no-transcripts"]) == 0
    printed = capsys.readouterr().out
    assert not any(row["unaudited_passes"] for row in json.loads(printed)["leaderboard"])
    assert "synth{" not in printed and synthetic_runs.SECRET not in printed
    assert (folders[0].path / "audit.json").exists() and (tmp_path / "report.html").exists()


@pytest.mark.slow
def test_a_read_only_folder_is_audited_in_memory(tmp_path):
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        pytest.skip("a read-only mount needs user namespaces")
    (folder,) = synthetic_runs.write_runs(tmp_path, 1)
    (folder.path / "audit.json").unlink()
    script = 'mount --bind -o ro "$1" "$1" && exec "$0" -m nxrev report "$1" --json'
    command = ["unshare", "-rm", "sh", "-c", script, sys.executable, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    (row,) = json.loads(done.stdout)["leaderboard"]
    assert (row["passes"], row["unaudited_passes"]) == (1, 0)
    assert "could not be stored: 1" in done.stderr and "give --out" in done.stderr


def test_no_attempts_is_one_line(tmp_path, capsys):
    assert invoke(["report", str(tmp_path / "none")]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)


def test_a_failed_report_is_one_line_after_a_sweep(tmp_path, capsys):
    from nxrev.render.sweep import _report

    synthetic_runs.write_runs(tmp_path, 1)
    (tmp_path / "report.html").mkdir()
    _report(SimpleNamespace(runs=tmp_path))
    assert "the report failed" in capsys.readouterr().err
