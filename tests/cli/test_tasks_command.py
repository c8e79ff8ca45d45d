import hashlib
import json

import pytest
from typer.testing import CliRunner

from nxrev.commands.tasks.catalogue import app
from nxrev_core.errors import UsageError


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NXREV_CACHE", str(tmp_path / "cache"))


def tasks(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def test_list_shows_the_same_tasks_to_people_and_programs():
    rows = json.loads(tasks("list", "--json").stdout)
    by_id = {row["id"]: row for row in rows}
    assert [by_id[name]["handout"] for name in ("demo", "07")] == ["ready", "missing"]
    assert by_id["07"]["suites"] == ["maru (12 of 16)", "maru6 (5 of 6)"]
    table, _, notes = tasks("list").stdout.partition("\n\n")
    header, *lines = table.splitlines()
    shown = [(line.split()[0], line[header.index("STATUS") :].split()[0]) for line in lines]
    assert shown == [(row["id"], row["status"].replace("verified", "confirmed")) for row in rows]
    assert {row["status"] for row in rows} == {"verified", "unverified", "no_key"}
    assert "maru6 (5 of 6): 01 04 06 07 08 19" in notes


def test_fetch_builds_the_demo():
    result = tasks("fetch", "DEMO")
    assert (result.exit_code, result.stdout) == (0, "demo: ready (demo)\n")


def test_fetch_from_takes_what_is_there_and_names_what_is_not(tmp_path):
    (tmp_path / "renamed").write_bytes(b"handout")
    (tmp_path / "task.toml").write_text(
        'id = "mine"\ntitle = "t"\ndescription = "d"\nanswer.flag = "x"\n[[files]]\nname = "a"\n'
        f'url = "https://host.invalid/a"\nsha256 = "{hashlib.sha256(b"handout").hexdigest()}"\n'
    )
    result = tasks("fetch", "7", tmp_path, "--from", tmp_path)
    assert result.stdout == "mine: ready (a)\n"
    assert isinstance(result.exception, UsageError)
    assert f"task 07: no file below {tmp_path} has the hash of main, dwarf" in str(result.exception)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [(["demo", "dmeo"], "did you mean demo"), (["--from", "no/such/folder"], "does not exist")],
)
def test_bad_input_is_refused_before_any_work(arguments, expected):
    result = tasks("fetch", *arguments)
    assert isinstance(result.exception, UsageError) and expected in str(result.exception)
    assert result.stdout == ""
