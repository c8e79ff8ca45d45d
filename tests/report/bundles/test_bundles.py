import json
import re
import shutil
import zipfile
from pathlib import Path

import pytest

from nxrev_report.bundles import archive
from support import honest_runs as secrets
from support.honest_runs import command, edit

RELEASED = Path(__file__).parents[2] / "released"
SCORES = ("leaderboard", "suite_rankings", "towers", "cells", "comparisons", "faults_by_provider")


@pytest.fixture
def bundle(honest, capsys):
    status, _, said = command(capsys, "bundle", "--out", "results.zip")
    assert status == 0 and "left out: 1 on private tasks" in said
    return Path("results.zip")


def members(path):
    with zipfile.ZipFile(path) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile("other.zip", "w", method) as opened:
        for name, content in files.items():
            opened.writestr(name, content)
    return "other.zip"


def report(capsys, path):
    status, out, said = command(capsys, "report", path, "--json", "--no-transcripts")
    assert status == 0, said
    return json.loads(out.replace("/home/alice/weights/", "folder1/"))


def scores(document):
    return {key: document[key] for key in SCORES}


def test_it_verifies_and_gives_the_leaderboard_without_the_private_task(honest, bundle, capsys):
    shutil.rmtree(honest["private"])
    edit(Path("runs/_sweeps/night/sweep.json"), lambda sweep: sweep["tasks"].remove("inhouse"))
    ours = report(capsys, "runs")
    shutil.rmtree("runs")
    status, out, _ = command(capsys, "verify", bundle)
    assert status == 0 and "6 verified" in out and "its maker's" in out
    theirs = report(capsys, bundle)
    assert scores(theirs) == scores(ours)
    assert [row["floors"]["value"] for row in theirs["towers"][0]["rows"]] == [3, 1]
    assert "the rates are over the other tasks alone" in str(theirs["exclusions"])
    assert Path("results-report.html").exists()


@pytest.mark.parametrize("sample", ["format-1", "d4e7f0a"])
def test_what_earlier_releases_stored_is_bundled(sample, tmp_path, capsys):
    runs = shutil.copytree(RELEASED / sample / "runs", tmp_path / "runs")
    if sample == "d4e7f0a":  # this task is private
        shutil.rmtree(runs / "test--model/vault")
        edit(runs / "_sweeps/weekly/sweep.json", lambda sweep: sweep["tasks"].remove("vault"))
    assert command(capsys, "bundle", runs, "--out", tmp_path / "a.zip")[0] == 0
    assert command(capsys, "verify", tmp_path / "a.zip")[0] == 0
    assert scores(report(capsys, tmp_path / "a.zip")) == scores(report(capsys, runs))
    assert not re.search(rb"127\.0\.0\.1|\w\{\w+\}", b"".join(members(tmp_path / "a.zip").values()))


def test_it_holds_no_secret(bundle):
    text = str(members(bundle))
    stored = "".join(path.read_text() for path in Path("runs").rglob("*.json*"))
    attempts = [
        json.loads(path.read_text()) for path in Path("runs").glob("*/mach*/*/attempt.json")
    ]
    manifest = json.loads(Path("runs/_sweeps/night/sweep.json").read_text())
    for secret in (
        *(secrets.MACHINE.answer.flag, secrets.OWN_FLAG, secrets.PRIVATE_FLAG, "wrong{guess}"),
        *secrets.TOWER.answer.parts[:3],
        *re.findall(r'"key_revision": "(\w+)"', stored),
        *map(str, (secrets.SEED, secrets.UNPLAYED_SEED, secrets.SALT, secrets.FILE_HASH)),
        attempts[0]["task"]["statement"],
        *(each.name for each in secrets.MACHINE.checkpoints),
        *(secrets.SAID, secrets.SERVER, "alice", "inhouse", *manifest["folders"].values()),
    ):
        assert secret in stored and secret not in text


def test_each_changed_removed_or_added_file_is_named(bundle, capsys):
    files = members(bundle)
    for name in {Path(name).name: name for name in files}.values():
        changed = files | {name: files[name].replace(b'"format": 1', b'"format": 1, "a": 1', 1)}
        status, out, _ = command(capsys, "verify", zipped(changed))
        assert status == 1 and f"{Path(name).parent}: {Path(name).name} was changed" in out
    failed = next(name for name in files if "weak" in name and "/machine" in name)
    folder = failed.rpartition("/")[0]
    without = {name: each for name, each in files.items() if not name.startswith(folder)}
    status, out, _ = command(capsys, "verify", zipped(without | {"more.txt": ""}))
    assert status == 1 and "result.json was removed" in out and "more.txt was added" in out
    assert "disagree on what there is" in str(report(capsys, "other.zip")["notes"])


def test_a_mismatching_attempt_stays_out_and_is_counted(honest, capsys):
    edit(honest["fail"] / "result.json", lambda result: result.update(outcome="pass"))
    for log in ("calls.jsonl", "agent.jsonl"):
        (honest["pass"] / log).unlink()
    assert command(capsys, "bundle", "--out", "a.zip")[0] == 0
    rezipped = zipped({f"folder/{name}": each for name, each in members("a.zip").items()})
    status, out, _ = command(capsys, "verify", rezipped)
    assert status == 0 and "Left out of the bundle: 1 with files that contradict" in out
    assert "5 attempts: 4 verified, 0 with a mismatch, 1 that cannot be verified" in out


def test_it_replaces_only_a_bundle(bundle, capsys):
    assert command(capsys, "bundle", "--out", bundle)[0] == 0
    for out in (zipped({"thesis.tex": "mine"}), "results.tar"):
        assert command(capsys, "bundle", "--out", out)[0] == 2
    assert members("other.zip") == {"thesis.tex": b"mine"}


SWEEP = {"name": "a", "started_at": "2026-01-01", "seed": 1, "limits": {}, "tasks": ["t"]}
ENDLESS = json.dumps(SWEEP | {"models": [{"id": "m"}], "repeats": 10**12})


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"../escaped": ""}, "leaves its folder"),
        ({"/escaped": ""}, "leaves its folder"),
        ({"a\\..\\..\\escaped": ""}, "leaves its folder"),
        ({"a": "", "a/b": ""}, "cannot unpack"),
        ({"big": bytes(2 << 20)}, "a file of over 1 MiB"),
        ({str(n): bytes(1 << 20) for n in range(4)}, "unpacks to over 3 MiB"),
        ({str(n): "" for n in range(10)}, "over 10 files"),
        ({"a/bundle.json": ""}, "is no bundle"),
        ({"_sweeps/a/sweep.json": ENDLESS}, "plans over"),
        ({}, "bundle.json is damaged"),
    ],
)
def test_a_bad_zip_is_refused_in_one_line(files, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    limits = {"MAX_MEMBER_BYTES": 1 << 20, "MAX_UNPACKED_BYTES": 3 << 20, "MAX_MEMBERS": 10}
    for name, limit in limits.items():
        monkeypatch.setattr(archive, name, limit)
    path = zipped(files | {"bundle.json": "{}"})
    for verb in ("verify", "report"):
        status, _, said = command(capsys, verb, path)
        assert (status, said.count("\n")) == (2, 1) and words in said
    assert [each.name for each in tmp_path.iterdir()] == [path]


def test_a_zip_that_lies_about_a_size_or_is_cut_short_is_refused(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    path = Path(zipped({"bundle.json": bytes(1 << 20)}))
    whole = path.read_bytes()
    for data in (whole.replace((1 << 20).to_bytes(4, "little"), b"\x09\0\0\0"), whole[:-30]):
        path.write_bytes(data)
        assert "damaged one" in command(capsys, "verify", path)[2]
    assert "not deflated" in command(capsys, "verify", zipped({"a": ""}, zipfile.ZIP_BZIP2))[2]
