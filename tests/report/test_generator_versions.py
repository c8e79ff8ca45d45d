"""One seed of two generator versions has one id, and is two tasks."""

import csv
import json
from datetime import timedelta
from itertools import count

import pytest

from nxrev_audit.formats import load
from nxrev_core.records.attempt import ModelSettings, Submission, TaskConditions
from nxrev_core.storage import store
from nxrev_core.storage.folder import PARTS, RESCORES
from nxrev_core.taskspec.answer import AnswerKey
from nxrev_report.alarm.pairing import TASK_CHANGED
from nxrev_tasks.families.registry import generate
from support import records
from support.honest_runs import command

TODAY = generate("tower", 7, 2).task
NOW, OTHER = TODAY.origin.version, TODAY.origin.version + 1
OTHER_PARTS = ("c0ffee11" * 4, "5eed1e55" * 4)
KEYS = {NOW: TODAY.answer, OTHER: AnswerKey(flag=OTHER_PARTS[-1], parts=OTHER_PARTS)}


class Climbs:
    def __init__(self, runs):
        self.runs, self.minutes = runs, count()

    def add(self, model, version, floors, guess=None):
        """In a sweep of that version. The model also spells out each part word by word."""
        key, minute = KEYS[version], next(self.minutes)
        task = TaskConditions(
            id=TODAY.id,
            title=TODAY.title,
            files={"tower": f"{version:064x}"},
            origin=TODAY.origin.model_copy(update={"version": version}),
            floors=2,
        )
        started = records.START + timedelta(minutes=minute)
        changes = {"task": task, "sweep": f"v{version}", "started_at": started}
        attempt = records.attempt(f"a{minute}", ModelSettings(id=model)).model_copy(update=changes)
        parts = key.parts[:floors]
        answer = key.flag if floors == 2 else guess
        submitted = [("part", each) for each in parts] + [("flag", answer)] * bool(answer)
        calls = [
            records.uses(f"c{n}", name=f"grader_submit_{kind}", arguments=json.dumps({kind: text}))
            for n, (kind, text) in enumerate(submitted)
        ]
        verdict = "accepted" if answer == key.flag else "rejected"
        graded = {"submitted_at": started, "verdict": verdict, "key_revision": key.revision}
        folder = records.stored(
            self.runs,
            attempt,
            [*calls, records.says(f"The first word was 0x{parts[0][:8]}.")],
            [Submission(answer=answer, **graded)] if answer else [],
            [records.ending("exited", 0)],
        )
        for text in parts:
            store.append(folder.path / PARTS, records.part(key.floor_of(text), text=text))
        folder.close()
        return folder


@pytest.fixture
def climbs(tmp_path):
    climbs = Climbs(tmp_path / "runs")
    climbs.add("a", OTHER, 2)
    climbs.add("a", NOW, 1)
    climbs.add("b", NOW, 2)
    return climbs


def printed(capsys, *arguments):
    status, out, err = command(capsys, *arguments)
    assert status == 0, err
    return json.loads(out)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["runs", "results.zip"])
def test_each_version_has_its_own_ranking(climbs, tmp_path, capsys, source):
    assert command(capsys, "bundle", climbs.runs, "--out", tmp_path / "results.zip")[0] == 0
    report = printed(capsys, "report", tmp_path / source, "--json", "--no-transcripts")
    found = {
        tower["name"]: (
            [(row["name"], row["floors"]["value"]) for row in tower["rows"]],
            len(tower["comparisons"]),
        )
        for tower in report["towers"]
    }
    assert found == {
        f"tower [generator {NOW}]": ([("b", 2), ("a", 1)], 1),
        f"tower [generator {OTHER}]": ([("a", 2)], 0),
    }
    assert all(each["counted"] for each in report["attempts"])


def test_compare_pairs_no_tower_with_another_version(climbs, capsys):
    found = printed(capsys, "compare", climbs.runs, "--json")
    assert [row["tasks"] for row in found["rows"]] == [[], []]
    assert [*found["rows"][0]["not_compared"].values()] == [TASK_CHANGED] * 2


def test_the_audit_has_tables_for_each_version(climbs, tmp_path, capsys):
    command(capsys, "export", climbs.runs, "--format", "atif", "--out", tmp_path / "atif")
    for source in (climbs.runs, tmp_path / "atif"):
        found = printed(capsys, "audit", source, "--aggregates")
        assert sorted(row["runs"] for row in found["models"]) == [1, 1, 1]
        assert len({row["condition"] for row in found["models"]}) == 2
        assert len({row["task"] for row in found["challenges"]}) == 2


def test_an_export_of_one_version_says_which(climbs, tmp_path, capsys):
    out = tmp_path / "a.csv"
    command(capsys, "export", climbs.runs, "--format", "csv", "--out", out, "--sweep", f"v{OTHER}")
    (row,) = csv.DictReader(out.read_text().splitlines())
    assert (row["task"], row["generator_version"]) == (TODAY.id, str(OTHER))


def test_the_parts_of_each_version_are_masked(climbs, tmp_path, capsys):
    command(capsys, "export", climbs.runs, "--format", "atif", "--out", tmp_path / "atif")
    texts = [path.read_text() for path in (tmp_path / "atif").glob("*.json")]
    assert ["The first word was 0x[PART]." in text for text in texts] == [True] * 3
    assert not any(part[:8] in "".join(texts) for key in KEYS.values() for part in key.parts)


def test_todays_key_is_used_for_todays_version_alone(tmp_path, capsys):
    climbs = Climbs(tmp_path / "runs")
    top, today = climbs.add("a", OTHER, 2), climbs.add("b", NOW, 1, guess="0" * 32)
    lucky = climbs.add("c", OTHER, 1, guess=TODAY.answer.flag)

    status, out, _ = command(capsys, "rescore", climbs.runs, "--json")
    found = [(each["status"], each["changed"]) for each in map(json.loads, out.splitlines())]
    assert (status, found) == (0, [("no_key", False), ("checked", False), ("no_key", False)])
    assert not list(climbs.runs.rglob(RESCORES))

    verified = printed(capsys, "verify", climbs.runs, "--json")
    notes = [(climbs.runs / each["path"], each["kind"]) for each in verified["notes"]]
    assert notes == [(top.path, "no_key"), (lucky.path, "no_key")]

    flags = [load(each.path).flag for each in (top, today, lucky)]
    assert flags == [OTHER_PARTS[-1], TODAY.answer.flag, None]
