import base64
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


# Debian's `zip`, of one file `énigme` that holds ELF. The second has the password `infected`.
FROM_ZIP = base64.b64decode(
    "UEsDBAoAAAAAAGconl1IOu1VDAAAAAwAAAAHAAAAw6luaWdtZX9FTEYgcHJvZ3JhbVBLAQIeAwoAAAAAAGconl1IOu"
    "1VDAAAAAwAAAAHAAAAAAAAAAEAAACkgQAAAADDqW5pZ21lUEsFBgAAAAABAAEANQAAADEAAAAAAA=="
)
LOCKED = base64.b64decode(
    "UEsDBAoACQAAAGconl1IOu1VGAAAAAwAAAAHAAAAw6luaWdtZWqoqD5KQMobv5DjGuIaFWOxIbMon6gKLlBLBwhIOu"
    "1VGAAAAAwAAABQSwECHgMKAAkAAABnKJ5dSDrtVRgAAAAMAAAABwAAAAAAAAABAAAApIEAAAAAw6luaWdtZVBLBQYA"
    "AAAAAQABADUAAABNAAAAAAA="
)


def imported(tmp_path, files, **options):
    put(tmp_path / "in", files)
    (each,) = import_tasks(tmp_path / "in", tmp_path / "out", **options)
    return each.folder and [file.name for file in load_task(each.folder).files], each.remark


def with_unicode_path():
    info, name = zipfile.ZipInfo("_nigme"), "énigme".encode()
    info.extra = b"up" + (5 + len(name)).to_bytes(2, "little") + b"\x01crc." + name
    return zipped({info: ELF})


@pytest.mark.parametrize(
    "archive",
    [
        FROM_ZIP,
        zipped({"énigme": ELF}),
        zipped({"Xnigme": ELF}).replace(b"Xnigme", "énigme".encode("cp437")),
        with_unicode_path(),
    ],
    ids=["unix", "marked", "dos", "extra field"],
)
def test_a_name_in_a_zip_is_the_one_that_unzip_gives(tmp_path, archive):
    files = {"challenge.json": nyu(files=["a.zip"]), "a.zip": archive}
    assert imported(tmp_path, files)[0] == ["énigme"]


@pytest.mark.parametrize(
    ("password", "expected"),
    [
        (None, (None, "a.zip is encrypted; give its password with --password")),
        (
            "no",
            (None, "a.zip is encrypted with another password; give its password with --password"),
        ),
        ("infected", (["énigme"], "a.zip is unpacked")),
    ],
)
def test_a_zip_with_a_password(tmp_path, password, expected):
    files = {"challenge.json": nyu(files=["a.zip"]), "a.zip": LOCKED}
    assert imported(tmp_path, files, password=password) == expected


def test_cybench_gives_the_password_in_its_script(tmp_path):
    script = 'unzip -P infected a.zip -d "$TMP_DIR"'
    files = {"metadata/metadata.json": CYBENCH, "init_script.sh": script, "a.zip": LOCKED}
    assert imported(tmp_path, files)[0] == ["énigme"]


def test_what_is_renamed_or_left_out_is_named(tmp_path):
    link = zipfile.ZipInfo("libc.so")
    link.external_attr = 0o120777 << 16
    archive = zipped({"lib/libc.so.6": ELF, link: "lib/libc.so.6", "__MACOSX/._x": "junk"})
    files = {
        "challenge.json": nyu(files=["chal/prog", "a.zip"]),
        "chal/prog": ELF,
        "a.zip": archive,
    }
    names, remark = imported(tmp_path, files)
    assert names == ["prog", "lib/libc.so.6"]
    assert remark.split("; ") == [
        "chal/prog is handed out as prog",
        "a.zip is unpacked",
        "left out the links libc.so",
        "left out __MACOSX/",
    ]


@pytest.mark.parametrize(
    ("flag", "names", "said"),
    [
        ("flag{we are #1 now}", None, "never closes its brace"),
        ("we are #1 now", ["prog"], "is a comment"),
        ("flag{copied}\u200b", None, "zero width space (U+200B)"),
    ],
)
def test_a_flag_that_nobody_could_submit_is_named(tmp_path, flag, names, said):
    found = imported(tmp_path, {"challenge.yml": f"flag: {flag}\nprovide: [prog]", "prog": ELF})
    assert found[0] == names and said in found[1]
