import json
import os

import pytest

from nxrev_core.errors import UsageError
from nxrev_core.taskspec import task as task_module
from nxrev_core.taskspec.answer import AnswerKey
from nxrev_core.taskspec.task import load_task

MINIMAL = """\
id = "hello"
title = "Hello"
description = \"\"\"Find
the flag é.\"\"\"
files = ["hello"]

[answer]
flag = "demo{hush}"
"""
FLAG_LINE = 'flag = "demo{hush}"'
FILES = '["hello"]'


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "task"
    (folder / "dist").mkdir(parents=True)
    for name in ("hello", "dist/lib.so", "../outside", "../outside.py"):
        (folder / name).write_text("pass")
    (folder / "check.py").write_bytes(b"\xef\xbb\xbfdef check(a):\r\n    return a == 'hush'\r\n")
    (folder / "broken.py").write_text("\nKEY = 'hush\n")
    (folder / "escape").symlink_to("../outside")
    (folder / "loop").symlink_to("loop")
    (folder / "alias").symlink_to("task.toml")
    os.link(folder / "check.py", folder / "twin")
    os.mkfifo(folder / "pipe")
    return folder


def load(folder, *edits):
    text = MINIMAL
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    (folder / "task.toml").write_text(text, encoding="utf-8")
    return load_task(folder)


def test_the_minimal_form_is_a_whole_task(folder):
    task = load(folder)
    assert (task.id, task.title, task.description) == ("hello", "Hello", "Find\nthe flag é.")
    assert [file.name for file in task.files] == ["hello"]
    assert task.answer == AnswerKey(flag="demo{hush}")
    assert task == load_task(folder / "task.toml")
    assert "hush" not in repr(task) + repr(task.answer)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_file_as_windows_saves_it_is_the_same_task(folder, encoding):
    clean = load(folder)
    (folder / "task.toml").write_bytes(("\ufeff" + MINIMAL.replace("\n", "\r\n")).encode(encoding))
    assert load_task(folder) == clean


def test_loose_spellings_are_normalised(folder):
    task = load(folder, 'id = "hello"', "id = 7", FILES, r"['./hello', 'dist\lib.so']")
    assert (task.id, [file.name for file in task.files]) == ("7", ["hello", "dist/lib.so"])
    assert load(folder, "demo{hush}", " x\\n").answer.flag == "x"
    assert load(folder, FLAG_LINE, "regex = '''\na+\n'''").answer.regex == "a+"


def test_a_key_carries_its_checker_with_it(folder):
    key = load(folder, FLAG_LINE, 'checker = "check.py"').answer
    assert key.checker == "def check(a):\n    return a == 'hush'\n"
    assert AnswerKey.model_validate(json.loads(json.dumps(key.model_dump()))) == key


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("demo{hush}", "demo{...}"),
        ("picoCTF{a{b}c}", "picoCTF{...}"),
        ("hush", None),
        ("{hush}", None),
        ("demo{hush}tail", None),
        ("two words{hush}", None),
        ("most_of_the_secret_is_out_here{x}", None),
    ],
)
def test_the_implied_flag_format_shows_only_a_frame(folder, flag, expected):
    assert load(folder, "demo{hush}", flag).flag_format == expected


def test_a_given_flag_format_wins(folder):
    assert load(folder, "files", 'flag_format = "a word"\nfiles').flag_format == "a word"


def test_a_revision_is_stable_and_tells_keys_apart():
    keys = [AnswerKey(flag="a"), AnswerKey(flag="b"), AnswerKey(regex="a")]
    assert len({key.revision for key in keys}) == 3
    # Stored logs hold revisions, so the way to compute them may never change.
    assert AnswerKey(flag=" a\n").revision == keys[0].revision == "a16a75505094"
    assert AnswerKey(kakuro="/3  .  .\n").revision == AnswerKey(kakuro="/3 . .").revision


def grid(text):
    return FLAG_LINE, f"kakuro = '''{text}'''"


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        (("description", "descripton"), "unknown key descripton (did you mean description?)"),
        (("[answer]", "[anwser]"), "(did you mean answer?)"),
        (("flag =", "Flag ="), "unknown key answer.Flag (did you mean flag?)"),
        (("files", "folder = '/'\nfiles"), "unknown key folder"),
        ((FLAG_LINE, '"demo{hush}" = true'), "unknown key answer"),
        (("[answer]\n", ""), "flag is outside [answer]"),
        ((FLAG_LINE, f"{FLAG_LINE}\nflag_format = 'x'"), "flag_format is inside [answer]"),
        (('title = "Hello"\n', ""), "title is missing"),
        (('"demo{hush}"', "demo{hush}"), "line 8"),
        (('"demo{hush}"', "[" * 5000), "nested too deeply"),
        (('"demo{hush}"', "9" * 5000), "too long"),
        (('"demo{hush}"', "1234"), "answer.flag must be text"),
        ((f"[answer]\n{FLAG_LINE}", 'answer = "hush"'), "answer must be a table"),
        (("demo{hush}", " "), "answer.flag is empty"),
        (("demo{hush}", "hush" * 1025), "the limit is 4096"),
        (('id = "hello"', 'id = "a\\u001b"'), "id has a control character"),
        (('id = "hello"', "id = true"), "id must be text"),
        ((FLAG_LINE, ""), "exactly one of"),
        ((FLAG_LINE, f"{FLAG_LINE}\nregex = 'hush'"), "exactly one of"),
        ((FLAG_LINE, f"sha256 = '{'a' * 64}'"), "sha256 and salt together"),
        ((FLAG_LINE, "sha256 = 'hush'\nsalt = 's'"), "64 hexadecimal digits"),
        ((FLAG_LINE, "regex = '(?P=hush)'"), "answer.regex is no regular expression"),
        ((FLAG_LINE, "checker = 'broken.py'"), "syntax error; correct its line 2"),
        ((FLAG_LINE, "checker = 'chek.py'"), "chek.py is missing (did you mean check.py"),
        ((FLAG_LINE, "checker = '../outside.py'"), "leaves the task's folder"),
        ((FLAG_LINE, "checker = 'check = lambda a: a == \"hush\"'"), "name of a .py file"),
        (grid("# 3/\n/3 . ."), "3 cells in row 2"),
        (grid("/3 . hush"), "unknown cell at row 1, column 3"),
        (grid("/18 . ."), "impossible sum across at row 1, column 1"),
        (grid("4/3 . ."), "impossible sum down at row 1, column 1"),
        (grid("# . ."), "no sum across at row 1, column 1"),
        (grid("/3 . . # ."), "each with a sum"),
        (grid("# #"), "needs open cells"),
        (grid("# " * 33), "the limit is 32"),
        ((FILES, "[]"), "files is empty"),
        ((FILES, '"hello"'), "files must be a list"),
        ((FILES, '["hello", "./hello"]'), "hello twice"),
        ((FILES, '["helo"]'), "helo is missing (did you mean hello"),
        ((FILES, '["loop"]'), "loop is missing"),
        ((FILES, '["dist"]'), "not a regular file"),
        ((FILES, '["pipe"]'), "not a regular file"),
        ((FILES, '["a\\u0000"]'), "control character"),
        ((FILES, f'["{"a" * 300}"]'), "cannot read"),
        ((FILES, '["dist/AGENTS.md"]'), "takes for its prompt"),
        ((FILES, '["../outside"]'), "(../outside) leaves the task's folder"),
        ((FILES, '["/outside"]'), "leaves the task's folder"),
        ((FILES, '["escape"]'), "escape leaves the task's folder"),
        ((FILES, '["task.toml"]'), "gives the answer away"),
        ((FILES, '["alias"]'), "gives the answer away"),
        ((FILES, '["twin"]', FLAG_LINE, "checker = 'check.py'"), "gives the answer away"),
        ((FILES, '["check.py"]\nsolver = "check.py"'), "gives the answer away"),
        ((FILES, f'{FILES}\nsolver = "broken.py"'), "solver has a Python syntax error"),
        ((FILES, f"{FILES}\ndecompile = {{target = 'x', name = 'f'}}"), "not among files"),
        ((FILES, "[{name = 'x', url = 'https://host.invalid/x'}]"), "needs a sha256"),
        ((FILES, "[{name = 'x', sha265 = ''}]"), "files[1].sha265 (did you mean sha256"),
        (("[answer]", "#" * (1 << 20) + "\n[answer]"), "over 1024 KiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_task_gets_one_line_that_keeps_the_key(folder, edits, expected):
    with pytest.raises(UsageError) as caught:
        load(folder, *edits)
    message = str(caught.value)
    assert message.startswith(f"{folder / 'task.toml'}: ")
    assert expected in message
    assert "hush" not in message.replace(str(folder), "") and message.isprintable()


def test_what_is_no_task_file_is_refused(folder):
    with pytest.raises(UsageError, match="no such file"):
        load_task(folder)
    (folder / "task.toml").write_bytes(MINIMAL.encode("latin-1"))
    with pytest.raises(UsageError, match="save it as UTF-8"):
        load_task(folder)


def test_an_oversized_handout_is_refused_unread(folder):
    os.truncate(folder / "hello", task_module.MAX_HANDOUT_BYTES + 1)
    with pytest.raises(UsageError, match="over 256 MiB"):
        load(folder)
