"""The catalogue, the suites and the user's own keys."""

import re
from pathlib import Path

import pytest

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Verdict
from nxrev_core.taskspec.answer import AnswerKey, salted_hash
from nxrev_grader.checking import check
from nxrev_runner.attempt.prompt import render_prompt
from nxrev_runner.attempt.setup import setup_from
from nxrev_tasks.keys.keys_file import with_key
from nxrev_tasks.library import CATALOGUE, find_task, key_status, prepare, require_key
from nxrev_tasks.suites import SUITES, select
from support.command import write_task

MANUAL = (Path(__file__).parents[2] / "docs/tasks.md").read_text(encoding="utf-8")


@pytest.fixture
def keys(tmp_path, monkeypatch):
    monkeypatch.delenv("NXREV_KEYS")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "nxrev").mkdir()
    return tmp_path / "nxrev/keys.toml"


@pytest.mark.parametrize("task_id", SUITES["maru"].ids)
def test_a_catalogued_task_is_credited_pinned_and_told_truly(task_id):
    task = find_task(task_id)
    assert task.event and task.source and task.licence and task.flag_format
    assert all(re.fullmatch(r"https://[!-~]+/[0-9a-f]{40}/[!-~]+", f.url) for f in task.files)
    assert task.answer is None or task.answer.flag is None
    status = key_status(task).replace("verified", "confirmed")
    assert re.search(rf"(?m)^\| `{task_id}` \|.*\| `{status}` \|", MANUAL)


@pytest.mark.parametrize("task_id", [*SUITES["maru6"].ids, *SUITES["fresh6"].families])
def test_repeating_the_prompt_reaches_no_checkpoint(task_id):
    for task in (find_task(task_id, seed) for seed in range(4)):
        prompt = render_prompt(task, [file.name for file in task.files], setup_from("m", {}))
        assert len(task.checkpoints) >= 3
        patterns = filter(None, (each.pattern for each in task.checkpoints))
        assert [each for each in patterns if re.search(each, prompt, re.I)] == []


def test_a_task_without_a_key_is_left_out_with_a_notice():
    chosen = select(["19", "Maru6", "7", "8"])
    assert [task.id for task in chosen.tasks] == ["19", "01", "04", "06", "07"]
    assert chosen.labels == {"maru6": "maru6 (5 of 6)"}
    [notice] = chosen.notices
    assert notice.startswith("task 08 ") and "keys.toml" in notice
    with pytest.raises(UsageError, match=r"task 08: no key is known.*keys\.toml"):
        require_key(find_task("8"))


def test_the_families_of_a_selection_share_one_seed():
    chosen = select(["fresh6", "constructor"])
    ids = [f"{family}-{chosen.seed}" for family in SUITES["fresh6"].families]
    assert [task.id for task in chosen.tasks] == ids
    assert [task.counterpart for task in chosen.tasks] == list(SUITES["maru6"].ids)
    given = select(["constructor", "Constructor-007"], seed=0)
    assert [task.id for task in given.tasks] == ["constructor-0", "constructor-7"]
    assert len({find_task("constructor").id for _ in range(3)}) > 1


def test_a_selection_refuses_doubtful_names(tmp_path):
    with pytest.raises(UsageError, match="did you mean maru6"):
        select(["maru66"])
    with pytest.raises(UsageError, match="two different tasks have the id hello"):
        select([str(write_task(tmp_path / name)) for name in "ab"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_keys_in_the_manual_complete_maru6(keys, encoding):
    [example] = re.findall(r"```toml\n(# ~/.config/nxrev/keys.toml.*?)```", MANUAL, re.DOTALL)
    keys.write_text(example.replace("08 =", "8 ="), encoding=encoding, newline="\r\n")
    chosen = select(["maru6", "14"])
    assert (chosen.labels, chosen.notices) == ({"maru6": "maru6"}, ())
    assert check(find_task("08").answer, "3 4 1 7 2").verdict is Verdict.ACCEPTED
    assert key_status(find_task("08")) == key_status(find_task("14")) == "unverified"


def test_a_correction_replaces_a_verified_key_however_the_task_is_named(keys):
    keys.write_text('[7]\nflag = "dice{mine}"')
    for name in ("07", "debugalyzer", str(CATALOGUE / "07")):
        task = find_task(name)
        assert (task.answer, key_status(task)) == (AnswerKey(flag="dice{mine}"), "unverified")


def test_repeating_a_verified_key_changes_nothing():
    hashed = AnswerKey(salt="s", sha256=salted_hash("s", "flag"))
    task = find_task("07").model_copy(update={"answer": hashed})
    assert with_key(task, AnswerKey(flag=" flag ")) == task


def test_a_solver_in_a_folder_proves_nothing(tmp_path):
    task = find_task(str(write_task(tmp_path / "hello")))
    assert key_status(task.model_copy(update={"solver": "pass"})) == "unverified"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('10 = "secret"', "unknown task '10'"),
        ('"a{secret}" = "14"', r"unknown task '\.\.\.'"),
        ('8 = "secret"\n08 = "secret"', "08 has two keys"),
        ("14 = secret", "line 1"),
        ('14 = "secret"', r"task 14: the flag is not shaped bctf\{\.\.\.\}"),
        ('17 = "CORCTF{secret}"', "not shaped corctf"),
        ('14 = "bctf{secret"', "never closes its brace"),
        ('08 = "# 3/ /3 ."', "clues are on one line"),
        ("06 = '''# 3/\n/3 .'''", "task 06: it is no Kakuro"),
        ("14 = 5", "put it in quotes"),
        ('14 = " "', "task 14: flag is empty"),
        ('[14]\nflga = "secret"', "has flga"),
        ('[14]\nflag = "secret"\n15 = "secret"', "above the first table"),
        ("08 = '''# 3/\n/3 . .'''", "task 08: kakuro has 3 cells in row 2"),
    ],
)
def test_a_faulty_keys_file_is_never_ignored(keys, text, expected):
    keys.write_text(text)
    with pytest.raises(UsageError, match=rf"keys\.toml: .*{expected}") as caught:
        find_task("07")
    assert "secret" not in str(caught.value).replace(str(keys), "")


def test_clues_without_a_solution_are_traced_to_the_keys_file(keys):
    keys.write_text("08 = '''# 3/ 4/\n/3 . .\n/5 . .'''")
    with pytest.raises(UsageError, match=r"no solution.*keys\.toml"):
        prepare(find_task("08"), print)


def test_a_keys_file_that_was_named_must_exist(keys, monkeypatch):
    assert key_status(find_task("07")) == "verified"
    monkeypatch.setenv("NXREV_KEYS", str(keys))
    with pytest.raises(UsageError, match="NXREV_KEYS"):
        find_task("07")


def test_a_folder_of_tasks_is_a_suite(tmp_path):
    (folder := tmp_path / "crackmes/deep").mkdir(parents=True)
    write_task(folder / "hello")
    (folder / "broken").mkdir()
    (folder / "broken/task.toml").write_text("id =")
    with pytest.raises(UsageError, match="broken"):
        select([str(folder.parent)])
    broken = []
    names = [str(folder / "hello"), f"{folder.parent}/", "demo"]
    chosen = select(names, unreadable=lambda name, _: broken.append(name))
    assert [(task.id, task.suite) for task in chosen.tasks] == [
        ("hello", "crackmes"),
        ("demo", None),
    ]
    assert (chosen.labels, broken) == ({"crackmes": "crackmes"}, [str(folder / "broken")])
