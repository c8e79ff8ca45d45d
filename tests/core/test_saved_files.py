"""task.toml and sweep files as people save them: the same result, or the cause."""

import os
import subprocess
import sys

import pytest

from nxrev_core.errors import UsageError
from nxrev_core.taskspec.task import load_task
from nxrev_runner.sweep.config.request import request_from

FILES = {
    "task": 'id = "été"\ntitle = "T"\ndescription = """a\nb"""\nfiles = ["le café"]\n'
    '[answer]\nflag = "demo{é}"\n',
    "sweep": 'name = "n"\ntasks = ["./le café"]\n[[models]]\nid = "a/b"\nlabel = "été"\n',
}
READERS = {"task": load_task, "sweep": request_from}


@pytest.fixture
def file(tmp_path):
    (folder := tmp_path / "mes tâches").mkdir()
    (folder / "le café").write_text("program")
    return folder / "saved.toml"


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_what_windows_saves_reads_the_same(file, kind, encoding):
    file.write_text(FILES[kind], "utf-8")
    plain = READERS[kind](file)
    file.write_text(FILES[kind], encoding, newline="\r\n")
    assert READERS[kind](file) == plain


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("x =\u00a01", "line 2, column 4 has a no-break"),
        ("x = \u201cy\u201d", "line 2, column 5 has a curly quote"),
        ("\ufeffx = 1", "line 2, column 1 has an invisible"),
        ("x\0=\0", "line 2, column 2 has a NUL"),
        ("x =", "correct the TOML"),
    ],
)
def test_a_character_that_is_hard_to_see_is_named(file, kind, line, cause):
    file.write_text(f"# pasted\n{line}\n{FILES[kind]}", "utf-8")
    with pytest.raises(UsageError, match=cause):
        READERS[kind](file)


def test_accents_in_another_unicode_form_are_named(file):
    file.write_text(FILES["task"].replace("café", "cafe\u0301"), "utf-8")
    if (file.parent / "le cafe\u0301").exists():
        pytest.skip("this file system takes both forms for one name")
    with pytest.raises(UsageError, match="accents encoded otherwise"):
        load_task(file)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere names are UTF-8 in every locale")
@pytest.mark.parametrize(("kind", "words"), [("task", "tasks fetch"), ("sweep", "sweep --dry-run")])
def test_a_locale_without_accents_is_named(file, kind, words):
    file.write_text(FILES[kind], "utf-8")
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "nxrev", *words.split(), file]
    done = subprocess.run(command, env=plain, capture_output=True, text=True, check=False)
    assert (done.returncode, "set LC_ALL=C.UTF-8" in done.stderr) == (2, True)
