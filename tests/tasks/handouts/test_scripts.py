import gzip
import importlib.util
import io
import lzma
import marshal
import pickle
import tarfile
import zipfile

import pytest

from nxrev.main import invoke
from nxrev_core.taskspec.task import load_task
from nxrev_tasks.handouts import storage
from nxrev_tasks.handouts.scripts import MAX_DEPTH, script_in
from nxrev_tasks.library import find_task, prepare

ELF = b"\x7fELF\2\1\1" + bytes(100)
PYTHON = b"key = [1, 2]\nprint(bytes(key))\n"
CODE = marshal.dumps(compile(PYTHON, "chal.py", "exec"))


def zipped(name, content, before=b""):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return before + buffer.getvalue()


def tarred(name, content):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo(name)
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def in_ar(*members):
    head = b"%-48s%-10d`\n"
    entries = (head % (name, len(data)) + data + b"\n" * (len(data) % 2) for name, data in members)
    return b"!<arch>\n" + b"".join(entries)


SCRIPTS = {
    "python": PYTHON,
    "python from Windows": b"\xef\xbb\xbf" + PYTHON.replace(b"\n", b"\r\n"),
    "a docstring first": b'"""Hi."""\nimport sys\nsys.stdout.write("x")\n',
    "large python": b"import sys\n" + b"x = 1\n" * 200_000,
    "shebang": b"#!/usr/bin/env -S python3.12 -u\npass",
    "sed": b"#!/bin/sed -f\ns/a/b/",
    "shell": b'k=3\nread -r guess\nif [ "$guess" = x ]; then\n  echo yes\nfi\n',
    "shell with a payload": b"echo unpacking; tail -n +2 $0 | tar x\n\0\1\2",
    "awk": b"BEGIN { print 1 }",
    "pyc": importlib.util.MAGIC_NUMBER + bytes(12) + CODE,
    "marshal": CODE,
    "pickle": pickle.dumps(range(3)),
    "PyInstaller": ELF + b"MEI\x0c\x0b\x0a\x0b\x0e",
    "zipapp": zipped("__main__.py", b"pass"),
    "zipapp after a program": zipped("__main__.py", b"pass", ELF),
    "compressed": lzma.compress(PYTHON),
    "lzma": lzma.compress(PYTHON, lzma.FORMAT_ALONE),
    "Debian package": in_ar((b"debian-binary", b"2.0"), (b"data.tar.gz/", tarred("a", PYTHON))),
    "BSD's ar": in_ar((b"#1/8", b"chal.py\0pass")),
    "nested": tarred("a/b.dat", zipped("c", gzip.compress(PYTHON))),
}
OTHERS = {
    "program": ELF + b"\nimport os\n",
    "numbers": b"n = 15\nc = [1, 2]\n",
    "json": b'{"a": [1, 2]}',
    "word": b"hello\n",
    "prose": b"Find the flag.\nIt is hidden well.\n\necho test | ./chal\nimport os\n",
    "markdown": b"# Title\n\nRun it so:\n```\necho a | ./chal\n```\n",
    "c": b'#include <stdio.h>\nint main() {\n  printf("%d", 1);\n}\n',
    "makefile": b"CC=gcc\nall:\n\techo $(CC)\n",
    "dockerfile": b"FROM debian\nRUN echo hi\n",
    "settings": b"PORT=1337\nNAME=chal\n",
    "perl": b"#!/usr/bin/perl\nprint 1;",
    "empty module": zipped("a/__init__.py", b""),
    "git's hooks": tarred("a/.git/hooks/update.sample", b"#!/bin/sh\n"),
    "static library": in_ar((b"/", bytes(5)), (b"a.o/", ELF)),
    "damaged archive": tarred("a", ELF)[:40],
}


@pytest.mark.parametrize("kind", SCRIPTS | OTHERS)
def test_a_script_is_known_by_its_content(kind):
    assert bool(script_in("chal", (SCRIPTS | OTHERS)[kind])) == (kind in SCRIPTS)


def test_what_is_nested_too_deeply_to_search_is_refused():
    content = ELF
    for _ in range(MAX_DEPTH + 1):
        content = gzip.compress(content)
    assert "too deeply nested" in script_in("chal", content)


def test_a_script_in_a_built_in_archive_is_allowed_and_marked(tmp_path, monkeypatch):
    monkeypatch.setenv("NXREV_CACHE", str(tmp_path))
    monkeypatch.setattr(storage, "get", lambda *_: tarred("run.sh", b"./chal"))
    said = []
    assert prepare(find_task("02"), said.append).task.may_run == ("run.sh",)
    assert "run.sh" in said[-1]


def test_each_command_refuses_a_script_unless_it_may_run(tmp_path, monkeypatch, capsys):
    def nxrev(line):
        return invoke(line.split()), "".join(capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    (tmp_path / "prog").write_bytes(ELF)
    (tmp_path / "a.zip").write_bytes(zipped("chal.py", PYTHON))
    (tmp_path / "challenge.json").write_text(
        '{"name": "x", "category": "rev", "flag": "t{long_enough}", "files": ["prog", "a.zip"]}'
    )
    assert "chal.py is a script" in nxrev("tasks import challenge.json --out i")[1]
    assert "1 imported" in nxrev("tasks import challenge.json --out i --may-run chal.py")[1]

    new = "tasks new prog a.zip --flag t{long_enough} --out t"
    status, said = nxrev(new)
    assert status == 2 and "chal.py in a.zip is a script" in said and "--may-run a.zip" in said
    assert "not in the handout" in nxrev(f"{new} --may-run b.zip")[1]
    assert nxrev(f"{new} --may-run ./a.zip")[0] == nxrev("tasks check t")[0] == 0
    assert load_task(tmp_path / "t").may_run == ("a.zip",)

    described = tmp_path / "t/task.toml"
    described.write_text(described.read_text().replace('    "a.zip",\n', ""))
    for line, expected in (("tasks check t", 1), ("run --model reference --task t", 2)):
        status, said = nxrev(line)
        assert status == expected and 'may_run = ["a.zip"]' in said
