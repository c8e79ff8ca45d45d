"""The families `embedded`, `interpreter` and `constructor`. The programs run here are our own."""

import base64
import io
import re
import subprocess

import pytest
from elftools.elf.elffile import ELFFile

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Verdict
from nxrev_grader.checking import check
from nxrev_tasks.families.common.parts import count_pattern
from nxrev_tasks.families.constructor import generator as constructor
from nxrev_tasks.families.registry import FAMILIES
from nxrev_tasks.library import built_in_tasks, find_task, prepare

pytestmark = pytest.mark.usefixtures("usual_cache")

SEEDS = range(2, 7)  # the end-to-end tests have seed 1
# Its type, whether it is linked dynamically, and whether it has symbols.
SHAPES = {
    "embedded": ("ET_EXEC", False, True),
    "interpreter": ("ET_DYN", True, True),
    "constructor": ("ET_EXEC", False, False),
}


def near_misses(flag):
    for i, character in enumerate(flag):
        yield flag[:i] + chr(ord(character) ^ 1 << i % 5) + flag[i + 1 :]
    for i in range(0, len(flag) - 1, 9):
        yield flag[:i] + flag[i + 1 :]
        yield flag[:i] + "a" + flag[i:]
        yield flag[:i] + flag[i + 1] + flag[i] + flag[i + 2 :]
    yield from (flag[:-1], flag + "}", flag + " junk", flag * 40, "", "é" * 25, constructor.DECOY)


def shape_of(image):
    elf = ELFFile(io.BytesIO(image))
    names = {section.name for section in elf.iter_sections()}
    return elf["e_type"], ".interp" in names, ".symtab" in names


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", SHAPES)
def test_program_grader_and_solver_agree(family, seed, solve, tmp_path):
    generated = FAMILIES[family](seed)
    task, program, image = generated.task, tmp_path / "program", generated.build()["checker"]
    program.write_bytes(image)
    program.chmod(0o700)
    flag = solve(task.solver, {"checker": program})
    for given in (flag, *near_misses(flag)):
        ran = subprocess.run([program, given], capture_output=True, text=True, timeout=60)
        accepted = check(task.answer, given).verdict is Verdict.ACCEPTED
        assert accepted == (ran.stdout == "Correct!\n") == (given == flag)
        assert ran.returncode == (0 if accepted else 1)

    assert shape_of(image) == SHAPES[family]
    assert not re.search(rb"nxrev-build|ziglang/lib", image)  # folders differ between machines
    told = task.model_dump_json(exclude={"answer"}).encode()
    for piece in (flag[i : i + 9] for i in range(len(flag) - 8)):
        plain = piece.encode()
        forms = (plain, plain.hex().encode(), base64.b64encode(plain), piece.encode("utf-16-le"))
        assert not any(form in image or form in told for form in forms)


@pytest.mark.parametrize("family", SHAPES)
def test_a_seed_gives_the_same_bytes_whatever_the_environment(family, monkeypatch):
    generated = FAMILIES[family](1)
    first = generated.build()
    for name, value in {"GOFLAGS": "-ldflags=-s", "GOARCH": "arm64", "CPATH": "/none"}.items():
        monkeypatch.setenv(name, value)
    assert first == generated.build() == FAMILIES[family](1).build() != FAMILIES[family](2).build()
    assert re.match(r"go1\.|zig 0\.", generated.task.origin.toolchain)


def test_without_go_only_its_family_is_refused(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    generated = FAMILIES["embedded"](1)
    assert generated.task.origin.toolchain is None
    with pytest.raises(UsageError, match=r"^this task is built with Go.*make setup.*PATH$"):
        generated.build()
    assert built_in_tasks() and prepare(find_task("demo"), print).files


def test_a_count_needs_its_noun_and_the_whole_number():
    pattern = re.compile(count_pattern(53, "len|char"), re.I)
    assert all(map(pattern.search, ("the length must be 0x35", "a 53-character flag", "LEN=53")))
    assert not any(map(pattern.search, ("53", "length 153", "len 0x350", "53\nchars")))
