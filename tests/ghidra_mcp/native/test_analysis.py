"""Go, C++, functions that nothing refers to, and what the console is told."""

import os
import re
import shutil
import struct
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from nxrev_ghidra.native import packages
from nxrev_ghidra.native.analysis import golang
from nxrev_ghidra.native.analysis.demangle import demangle, short_name
from nxrev_ghidra.native.analysis.pipeline import analyse
from nxrev_ghidra.native.arch import x86
from nxrev_ghidra.native.engine import console, decompiler
from nxrev_ghidra.native.image import LINUX_X86_64, LoadedImage, Symbol
from nxrev_ghidra.native.loaders import elf
from nxrev_ghidra.records import Segment

SOURCES = Path(__file__).parents[1] / "sources"


def decompile(program, name):
    function = program.functions[program.addresses[name]]
    return decompiler.decompile(program, function, time.monotonic() + 60)


def image_of(code, data=b""):
    code = bytearray.fromhex(code)
    segments = [Segment(0x1000, len(code), code), Segment(0x8000, len(data), bytearray(data))]
    regions = {
        "code": [range(0x1000, 0x1000 + len(code))],
        "data": [range(0x8000, segments[1].end)],
    }
    return LoadedImage(LINUX_X86_64, segments, x86, entry=0x1000, **regions)


@pytest.fixture(scope="module")
def go_file(tmp_path_factory):
    if not shutil.which("go"):
        pytest.skip("the Go compiler is not installed")
    path = tmp_path_factory.mktemp("go") / "sample"
    target = {"GOOS": "linux", "GOARCH": "amd64", "CGO_ENABLED": "0"}
    command = ["go", "build", "-ldflags=-s", "-o", path, SOURCES / "sample.go"]
    subprocess.run(command, env=os.environ | target, check=True)
    return path.read_bytes()


def test_a_stripped_go_program_reads_like_its_source(go_file):
    program = analyse(elf.load(go_file))
    assert program.functions[program.main].name == "main.main"
    main = decompile(program, "main.main")
    for expected in ("main.CheckFlag(", "main.(*vault).Turn(", '"%s: %d tries\\n",0xd'):
        assert expected in main
    assert 'holds the string "Welcome in"' in main
    assert 'holds the string "kept in a variable"' in main
    assert "morestack" not in main
    assert '"open \\"sesame\\", please"' in decompile(program, "main.CheckFlag")
    assert "param_2 * 0x4d" in decompile(program, "main.(*vault).Turn")
    assert b"Welcome in" in program.strings.values()


def test_one_go_function_needs_little_of_the_program(go_file, monkeypatch):
    decoded, decode = [], x86.decode
    monkeypatch.setattr(x86, "decode", lambda *span: decoded.append(span) or decode(*span))
    program = analyse(elf.load(go_file))
    scope = decompiler.FunctionScope(program, program.functions[program.addresses["main.main"]])
    commands = list(scope.declarations())
    assert len(program.functions) > 1000
    assert len(decoded) < 30
    assert len(commands) < 150
    assert "map param 1 %RBX xunknown8 param_2" in commands
    replies = console.run(scope.image, commands, time.monotonic() + 60)
    assert list(filter(console.error_in, replies)) == []


@pytest.mark.parametrize(("magic", "version"), [(0xFA, "1.16"), (0xF0, "1.18"), (0xF1, "1.20")])
def test_each_layout_of_the_go_table(magic, version):
    if version == "1.16":
        words = [2, 0, 72, 0, 0, 0, 96, 0]
        rows = struct.pack("<5QQIQI", 0x1000, 40, 0x1001, 52, 0x1002, 0x1000, 0, 0x1001, 10)
    else:
        words = [2, 0, 0x1000, 72, 0, 0, 0, 96]
        rows = struct.pack("<9I", 0, 20, 1, 28, 2, 0, 0, 1, 10)
    header = struct.pack("<8B8Q", magic, 255, 255, 255, 0, 0, 1, 8, *words)
    content = header + b"main.main\0a.b".ljust(24, b"\0") + rows
    module = struct.pack("<Q168xQ", 0x8000, 0x1000)
    table = golang.find_table(image_of("c3 c3", content + module))
    assert (table.version, table.names) == (version, {0x1000: "main.main", 0x1001: "a.b"})
    assert golang.find_table(image_of("c3 c3", content)) is None  # only carried as data


@pytest.mark.slow
def test_cpp_names_show_and_are_found_in_every_spelling(tmp_path):
    path = tmp_path / "sample.so"
    flags = "cc -target x86_64-linux-gnu -nostdlib -shared -fPIC -fno-sanitize=all -fno-inline -O1"
    command = [sys.executable, "-m", "ziglang", *flags.split(), SOURCES / "sample.cpp", "-o", path]
    subprocess.run(command, check=True)
    program = analyse(elf.load(path.read_bytes()))
    assert "game::opened" in decompile(program, "game::Lock::turn(int)")
    assert "= game::Lock::turn(" in decompile(program, "_ZN4game4Lock4turnEPKc")
    assert "game::Lock::operator<" in program.addresses


@pytest.mark.parametrize(
    ("declaration", "name"),
    [
        ("int a::f<int, void (*)(int)>(int)", "a::f<int, void (*)(int)>"),
        ("a::B& a::operator>><char>(a::B&, char&)", "a::operator>><char>"),
        ("operator new(unsigned long)", "operator new"),
        ("(anonymous namespace)::f[abi:cxx11]() const", "(anonymous namespace)::f"),
        ("main::{lambda(int)#1}::operator()(int) const", "main::{lambda(int)#1}::operator()"),
        ("f(int)::counter", "f(int)::counter"),
        ("vtable for a::B", "vtable for a::B"),
        ("f(int) [clone .cold]", "f.cold"),
    ],
)
def test_short_names(declaration, name):
    assert short_name(declaration) == name


@pytest.mark.slow
def test_a_name_that_expands_without_end_costs_only_itself():
    levels = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    endless = "_Z1a1AIiiE" + "".join(f"S_IS{level}_S{level}_E" for level in levels)
    assert demangle([endless, "_Z1bi", "_Zbad", "c"], packages.library_path()) == {
        "_Z1bi": "b(int)"
    }


def test_functions_that_nothing_refers_to_are_found():
    # ret | test; je over the first ret; ret; xor; ret | padding | mov; ret | zeros
    program = analyse(image_of("c3  85ff 7401 c3 31c0 c3  9090  89f8 c3  00000000"))
    assert list(program.functions) == [0x1000, 0x1001, 0x100B]


def test_a_symbols_name_shows_but_never_reaches_the_console():
    image = image_of("e801000000 c3  c3")
    image.functions[0x1006] = Symbol("odd name;\nquit")
    program = analyse(image)
    assert "odd name;_quit();" in decompile(program, "entry")
    assert "odd" not in "".join(
        decompiler.FunctionScope(program, program.functions[0x1000]).declarations()
    )


def test_text_beyond_ascii_is_a_string():
    program = analyse(image_of("488d3df96f0000 c3", "ok 👀\0".encode()))  # lea rdi, [0x8000]
    assert program.strings == {0x8000: "ok 👀".encode()}


def test_half_a_character_ends_no_string():
    assert analyse(image_of("488d3df96f0000 c3", b"text\xe1\0\0")).strings == {}


@pytest.mark.slow
def test_a_renamed_temporary_keeps_its_name_when_a_prototype_renumbers_it():
    # ebx = f(); return g() - ebx
    program = analyse(image_of("53 e80b000000 89c3 e807000000 29d8 5b c3  31c0c3  31c0c3"))
    first = re.search(r"(\w+) = FUN_00001011\(", decompile(program, "entry"))[1]
    program = program.with_local_name(0x1000, first, "earlier")
    changed = program.with_prototype(0x1011, ("uint4 ", "(void)"))
    assert f"{first} = FUN_00001011(" not in decompile(replace(changed, local_names={}), "entry")
    for version in (program, changed):
        assert "earlier = FUN_00001011(" in decompile(version, "entry")
