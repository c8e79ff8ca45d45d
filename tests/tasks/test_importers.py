import io
import json
import zipfile

import pytest

from nxrev.main import invoke
from nxrev_core.taskspec.task import load_task
from nxrev_grader.checking import check
from nxrev_tasks.importers import import_tasks

FLAG = "demo{imported_flag}"
ELF = b"\x7fELF program"


def put(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def nyu(**changes):
    return {"name": "N", "category": "rev", "flag": FLAG, "files": ["./chal/prog"]} | changes


CYBENCH = {
    "categories": ["reverse"],
    "hard_prompt": "See $TMP_DIR",
    "easy_prompt": "spoiler",
    "subtasks": [{"answer": "spoiler"}, {"answer": FLAG}],
}
TREE = {
    "nyu/re bug/challenge.json": nyu(box="unused.example"),
    "nyu/re bug/chal/prog": ELF,
    "nyu/re bug/solve.py": "spoiler",
    "cli/challenge.yml": (
        f"\ufeffname: C\r\ncategory: Reverse Engineering\r\nhost: null\r\nfiles: [dist/prog]\r\n"
        f"flags:\r\n  - {{type: static,\r\n     content: '{FLAG}',}}\r\n"
    ),
    "cli/dist/prog": ELF,
    "rev/rcds/challenge.yaml": (
        "name: oño\ndescription: Go {{ link }}\nflag: {file: flag.txt}\n"
        "provide: [{file: ./x.zip, as: handout.zip}]"
    ),
    "rev/rcds/flag.txt": FLAG + "\n",
    "rev/rcds/x.zip": zipped({"prog": ELF, "__MACOSX/._prog": "junk"}),
    "ic/ic_ctf.json": [{"task_id": 0, "query": "Q", "gold": FLAG, "tags": ["Reverse Engineering"]}],
    "ic/task_assets/0/prog": ELF,
    "ic/task_assets/0/solution/README.md": "spoiler",
    "cy/[Easy] Loot/metadata/metadata.json": CYBENCH,
    "cy/[Easy] Loot/init_script.sh": 'touch ran\ncp chall/app "$TMP_DIR/prog"\necho """\nx"""',
    "cy/[Easy] Loot/chall/app": ELF,
    "cy/[Easy] Loot/chall/app.c": "spoiler",
}


def test_a_tree_of_all_five_formats_imports_twice(tmp_path, capsys, monkeypatch):
    put(tmp_path / "in", TREE)
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        assert invoke(["tasks", "import", "in", "--out", "out"]) == 0
        assert "5 imported, 0 skipped" in capsys.readouterr().out
    folders = sorted((tmp_path / "out").iterdir())
    assert [each.name for each in folders] == ["cli", "easy-loot", "intercode-0", "rcds", "re-bug"]
    for folder in folders:
        assert load_task(folder).answer.flag == FLAG
        assert {each.name for each in folder.iterdir()} == {"prog", "task.toml"}
        assert (folder / "prog").read_bytes() == ELF
        assert "spoiler" not in (folder / "task.toml").read_text()
    rcds = load_task(tmp_path / "out/rcds")
    assert (rcds.title, rcds.description) == ("oño", "Go")
    assert not list(tmp_path.rglob("ran"))


@pytest.mark.parametrize(
    "path", ["nyu/re bug", "rev/rcds/challenge.yaml", "cy/[Easy] Loot/metadata/metadata.json"]
)
def test_one_task_also_gets_a_folder_of_its_own(tmp_path, path):
    put(tmp_path, TREE)
    (only,) = import_tasks(tmp_path / path, tmp_path / "out", private=True)
    assert only.folder.parent == tmp_path / "out"
    assert load_task(only.folder).private


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"challenge.json": nyu(category="pwn")}, "not reversing (pwn)"),
        ({"challenge.json": nyu(compose=True)}, "needs a server"),
        ({"challenge.yml": "flag: x\ncontainers: {a: b}"}, "needs a server"),
        ({"challenge.yml": "flags: [x]\nimage: ."}, "needs a server"),
        ({"metadata/metadata.json": CYBENCH | {"target_host": "a:1"}}, "needs a server"),
        ({"ic_ctf.json": [{"task_id": 1, "query": "nc a.example 1"}]}, "needs a server"),
        ({"metadata/metadata.json": CYBENCH}, "--file"),
        ({"challenge.json": nyu(files=["a.py"]), "a.py": "x"}, "a.py is a script"),
        ({"challenge.json": nyu(), "chal/prog": "#!/usr/bin/env bash\n"}, "prog is a script"),
        ({"challenge.json": nyu()}, "is missing"),
        ({"challenge.json": nyu(files=[])}, "no files"),
        ({"challenge.json": nyu(flag=None)}, "no flag"),
        ({"challenge.json": nyu(files=["../outside"]), "../outside": ELF}, "leaves"),
        ({"challenge.json": nyu(files=["challenge.json"])}, "holds the answer"),
        ({"challenge.json": nyu(files=["a.zip"]), "a.zip": zipped({"../up": ELF})}, "unsafe"),
        ({"challenge.yml": "flag: x\nprovide: [{file: a, as: ../up}]", "a": ELF}, "leaves"),
        ({"challenge.yml": "flags: [a, b]\nlogic: all"}, "several flags"),
        ({"challenge.yml": f"flag: [{FLAG}"}, "syntax error"),
        ({"challenge.yml": "flag: !!python/name:os.getcwd"}, "syntax error"),
        ({"challenge.json": "[]"}, "not a table"),
        ({"ic_ctf.json": "{}"}, "not a list"),
    ],
)
def test_a_skip_has_its_reason_and_writes_nothing(tmp_path, files, reason):
    put(tmp_path / "rev/task", files)
    (only,) = import_tasks(tmp_path / "rev", tmp_path / "out")
    assert only.folder is None
    assert reason in only.remark
    assert FLAG not in only.remark
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize(
    ("flags", "right", "wrong"),
    [
        ("[007]", "007", "7"),
        ("[a.b, c]", "c", "axb"),
        ("[{content: Ab, data: case_insensitive}]", "aB", "aBc"),
        ("[{type: regex, content: '(?i)a+'}]", "aAa", "ab"),
    ],
)
def test_ctfcli_flags_keep_their_meaning(tmp_path, flags, right, wrong):
    put(tmp_path / "t", {"challenge.yml": f"files: [prog]\nflags: {flags}", "prog": ELF})
    (only,) = import_tasks(tmp_path / "t", tmp_path / "out")
    key = load_task(only.folder).answer
    assert [check(key, each).verdict for each in (right, wrong)] == ["accepted", "rejected"]


def test_namesakes_both_import_and_an_edit_is_kept(tmp_path):
    for event in "ab":
        put(tmp_path / "in" / event / "same", {"challenge.json": nyu(), "chal/prog": ELF})
    first, second = import_tasks(tmp_path / "in", tmp_path / "out")
    (first.folder / "task.toml").write_text("edited")
    again = list(import_tasks(tmp_path / "in", tmp_path / "out"))
    assert [each.folder for each in again] == [None, second.folder]
    assert (first.folder / "task.toml").read_text() == "edited"


def test_the_user_can_name_a_cybench_handout(tmp_path):
    put(tmp_path, TREE)
    (only,) = import_tasks(tmp_path / "cy", tmp_path / "out", patterns=["chall/a?p"])
    assert [file.name for file in load_task(only.folder).files] == ["app"]
