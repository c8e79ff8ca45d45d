import pytest

from nxrev.main import invoke
from nxrev_core.errors import UsageError
from nxrev_core.taskspec.task import load_task
from nxrev_tasks.library import find_task
from nxrev_tasks.writing import write_task

FLAG = "demo{hello_world}"


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prog").write_bytes(b"\x7fELF")


def new(*arguments):
    return invoke(["tasks", "new", "prog", "--flag", FLAG, *arguments])


def tree(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def test_new_makes_a_whole_task(tmp_path):
    assert new("--out", "a/hello") == 0
    task = load_task(tmp_path / "a/hello")
    assert (task.id, task.title, task.private, task.answer.flag) == ("hello", "hello", False, FLAG)
    assert task.files[0].sha256
    assert set(tree(tmp_path / "a")) == {"hello", "hello/prog", "hello/task.toml"}


@pytest.mark.parametrize("text", ["a \"\"\" b \\ c\n''' é", "a\r\nb", "a\x1b[0m\tb"])
def test_any_text_comes_back(tmp_path, text):
    assert new("--out", "t", "--id", "x", "--title", "X", "--description", text, "--private") == 0
    task = load_task(tmp_path / "t")
    assert (task.id, task.title, task.description, task.private) == ("x", "X", text, True)


def test_new_can_join_the_files_in_their_folder_and_be_repeated(tmp_path):
    assert new("--out", ".") == new("--out", ".") == 0
    assert set(tree(tmp_path)) == {"prog", "task.toml"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--out", "t", "--flag", "demo{another_one}"], "there already"),
        (["--out", "prog"], "cannot write"),
        (["--out", "u/v", "--flag", " "], "flag is empty"),
        (["--out", "u", "--flag", "\udcff"], "UTF-8"),
        (["--out", "u", "--id", "x" * 61], "id is too long"),
        (["--out", "u", "absent"], "cannot read absent"),
        (["--out", "u", "t"], "not a regular file"),
        (["--out", "u", "./prog"], "two files are named prog"),
        (["--out", "u", "t/task.toml"], "holds a task's answer"),
    ],
)
def test_a_refusal_changes_nothing(tmp_path, capsys, arguments, cause):
    new("--out", "t")
    before = tree(tmp_path)
    assert new(*arguments) == 2
    assert cause in capsys.readouterr().err
    assert tree(tmp_path) == before


def test_a_handout_needs_some_bytes(tmp_path, capsys):
    (tmp_path / "blank").touch()
    assert invoke(["tasks", "new", "blank", "--flag", FLAG, "--out", "t"]) == 2
    assert "the handout is empty" in capsys.readouterr().err
    assert not (tmp_path / "t").exists()
    assert new("blank", "--out", "t") == 0


def test_nothing_is_written_outside_the_folder(tmp_path):
    table = {"id": "a", "title": "a", "description": "a", "answer": {"flag": FLAG}}
    (tmp_path / "t").mkdir()
    (tmp_path / "t/link").symlink_to(tmp_path)
    for name in ("../escaped", "link/escaped"):
        with pytest.raises(UsageError):
            write_task(table, {name: b"x"}, tmp_path / "t")
    assert not (tmp_path / "escaped").exists()


def test_generate_writes_the_same_whole_task_for_a_seed(tmp_path):
    for out, seed in (("a", "3"), ("b", "3"), ("c", "4")):
        assert invoke(["tasks", "generate", "Constructor", "--seed", seed, "--out", out]) == 0
    assert tree(tmp_path / "a") == tree(tmp_path / "b") != tree(tmp_path / "c")
    written, built_in = load_task(tmp_path / "a"), find_task("constructor-3")
    differ = {"files", "folder"}
    assert written.model_dump(exclude=differ) == built_in.model_dump(exclude=differ)


def test_generate_suggests_a_family(capsys):
    assert invoke(["tasks", "generate", "constructer", "--out", "a"]) == 2
    assert "did you mean constructor" in capsys.readouterr().err


def test_files_keep_their_paths_or_the_change_is_named(tmp_path, capsys):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/vault.dat").write_bytes(b"\0")
    assert new("data/vault.dat", "--out", "both", "--private") == 0
    assert [file.name for file in load_task(tmp_path / "both").files] == ["prog", "data/vault.dat"]
    assert "handed out" not in capsys.readouterr().out
    assert (tmp_path / "both").stat().st_mode & 0o077 == 0
    assert invoke(["tasks", "new", "data/vault.dat", "--flag", FLAG, "--out", "alone"]) == 0
    assert "data/vault.dat is handed out as task/vault.dat" in capsys.readouterr().out
