"""No live branch, store or argument vanishes, and the C says what it cannot show."""

import os
import re
import shutil
import struct
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import pytest

from nxrev_ghidra.literals import literal
from nxrev_ghidra.native import packages
from nxrev_ghidra.native.adapter import NativeEngine, NativeProgram
from nxrev_ghidra.native.analysis import exceptions, libc
from nxrev_ghidra.native.analysis.demangle import demangle, parameter_types, short_name
from nxrev_ghidra.native.arch import x86
from nxrev_ghidra.native.image import LINUX_X86_64, WINDOWS_X86_64, LoadedImage
from nxrev_ghidra.records import Segment
from nxrev_ghidra.tools.registry import call_tool
from nxrev_ghidra.tools.workspace import Workspace

SOURCES = Path(__file__).parents[1] / "sources"
LIBRARY = "-fPIC -fvisibility=protected -Wl,-Bsymbolic -target"
BUILDS = {
    "x86-64": f"{LIBRARY} x86_64-linux-gnu",
    "x86": f"{LIBRARY} x86-linux-gnu",
    "aarch64": f"{LIBRARY} aarch64-linux-gnu",
    "windows": "-target x86_64-windows-gnu -Wl,--entry,patch c.lib",
}
IMPORTS = """puts strverscmp mprotect wcscmp hypot odd_check odd_assertion __cxa_begin_catch
__cxa_end_catch __gxx_personality_seh0 _Unwind_Resume _ZSt9terminatev _fltused"""
TWO = r"\([^(),]*param_1,[^(),]*param_2\)"
# function: what its C holds
SHOWN = {
    "patched": [r"== 0x2222|!= 0x2222", '"real"', r" is 0x1111 in the file"],
    "breakpoint": ['"debugger"'],
    "signalled": ['"set by a handler"'],
    "overwritten": ["= 0x1357;", "= 0x2468;"],
    "kernel": [r"= syscall\(\w+ /\* read \*/,0,&?\w+,0x1f\);", "= 0x5eed;", "= 0x6eed;"],
    "compare": [f"strverscmp{TWO}"],
    "length": [f"hypot{TWO}"],
    "pass_on": [f"compare{TWO}"],
    "pass_reals": [r"length\(.*param_1.*,.*param_2"],
    "tail": [f"= compare{TWO}", r"return \w+;"],
    "insist": [r"does not return \*/\n *odd_assertion\(\"insisted\"\);\n(?![\s\S]*next function)"],
    "after_insist": ["No prototype is known for odd_check"],
    "wide": ['L"wide paßword"', 'L"ok"', r'puts\(""\)'],
    "short_table": [r"DAT_\w+|short_table\.table"],
    "guarded": ["Exception handlers, whose C follows", '"accepted in the handler"'],
}
_PORTABLE = {"breakpoint", "signalled", "after_insist", "compare", "pass_on"}
LEFT_OUT = {
    "x86-64": set(),
    "x86": _PORTABLE | {"overwritten", "patched"},
    "aarch64": _PORTABLE,
    "windows": _PORTABLE | {"overwritten", "short_table", "kernel"},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hidden")

    def zig(arguments, *files):
        command = [sys.executable, "-m", "ziglang", *arguments.split(), *files]
        subprocess.run(command, cwd=folder, check=True)

    (folder / "c.def").write_text("\n".join(["LIBRARY c.dll", "EXPORTS", *IMPORTS.split()]))
    zig("dlltool -m i386:x86-64 -d c.def -l c.lib")
    common = "cc -O2 -s -shared -nostdlib -fno-builtin -fno-sanitize=all -fno-stack-protector"
    for name, arguments in BUILDS.items():
        sources = SOURCES / "hidden.c", SOURCES / "handler.cpp"
        zig(f"{common} -funwind-tables {arguments} -o {name}", *sources)
    return folder


@cache
def workspace_of(path):
    return Workspace(NativeEngine(), [path])


@pytest.mark.parametrize("build", BUILDS)
def test_each_kind_shows(folder, build):
    lost = {}
    for name in SHOWN.keys() - LEFT_OUT[build]:
        code = call_tool(workspace_of(folder / build), "decompile_function", {"name": name})
        if patterns := [pattern for pattern in SHOWN[name] if not re.search(pattern, code)]:
            lost[name] = f"{patterns} in\n{code}"
    assert not lost, "\n".join(lost.values())
    strings = call_tool(workspace_of(folder / build), "list_strings", {"filter": "WIDE PA"})
    assert strings.endswith(' L"wide paßword" <- wide')


def test_a_string_that_may_be_decrypted_is_marked(folder):
    code = call_tool(workspace_of(folder / "x86-64"), "decompile_function", {"name": "patched"})
    assert '"decoy word" may change: patch makes memory writable' in code


@pytest.mark.slow
def test_go_keeps_arguments_and_results_on_the_stack(tmp_path):
    if not shutil.which("go"):
        pytest.skip("the Go compiler is not installed")
    target = {"GOOS": "linux", "GOARCH": "386", "CGO_ENABLED": "0"}
    command = ["go", "build", "-ldflags=-s", "-o", tmp_path / "go", SOURCES / "stack.go"]
    subprocess.run(command, env=os.environ | target, check=True)
    main, weigh = (
        call_tool(workspace_of(tmp_path / "go"), "decompile_function", {"name": name})
        for name in ("main.main", "main.weigh")
    )
    assert re.search(r"= main\.weigh\(\w+,0x4321,\w+,\w+\);", main)
    for expected in ("0x5eed", '"heavy', '= main.open("first try",9);', "= 0x7777;"):
        assert expected in main
    assert "result_1 = param_1 * 0x4d + param_2" in weigh


def program_of(code, data=b"", platform=LINUX_X86_64):
    """x86-64 code at 0x1000, which is one function, and read-only data at 0x8000."""
    code = bytearray.fromhex(code)
    segments = [Segment(0x1000, len(code), code), Segment(0x8000, len(data), bytearray(data))]
    end = 0x1000 + len(code)
    regions = {"code": [range(0x1000, end)], "data": [range(0x8000, 0x8000 + len(data))]}
    image = LoadedImage(platform, segments, x86, True, entry=0x1000, **regions)
    image.extents[0x1000] = end
    return NativeProgram.of(image)


LOAD_KEY = "8b05fa6f0000"  # mov eax, [0x8000]


@pytest.mark.parametrize(
    ("code", "shown", "absent"),
    [
        pytest.param(f"{LOAD_KEY} c3", "return 0x1111;", "in the file", id="a true constant"),
        pytest.param(
            f"{LOAD_KEY} c3 0f05",
            "DAT_00008000 is 0x1111 in the file",
            "return 0x1111",
            id="a constant, where the program calls the kernel",
        ),
        pytest.param(
            "b83c000000 0f05 bf01000000 89f8 c3",
            "Not shown: 8 of this function's 15 bytes, which no path from its start was found to "
            "reach: 00001007-0000100e.",
            "Removing",
            id="code after exit",
        ),
        pytest.param("31c0 c3 90 cc 0000", "return 0;", "Not shown", id="only padding is left"),
        # mov edx, esi; call leaf; add eax, edx; ret; leaf: lea eax, [rdi + 1]; ret
        pytest.param(
            "89f2 e803000000 01d0 c3 8d4701 c3", "+ param_2;", "extraout", id="a kept register"
        ),
        # xor eax, eax; call placeholder; ret; placeholder: ret; syscall
        pytest.param(
            "31c0 e803000000 ffc0 c3 c3 0f05", " + 1;", "return 1", id="a callee that may change"
        ),
        pytest.param("0f05 c3", "syscall(in_RAX,param_1,", "entry()", id="a call at the start"),
        pytest.param(
            "b814000000 cd80 c3", "syscall(0x14 /* getpid */)", "swi", id="the 32-bit entry"
        ),
        pytest.param(
            "c6050100000005 b001 c3", "It is written to at entry", "WARNING", id="changed code"
        ),
    ],
)
def test_small_programs(code, shown, absent):
    program = program_of(code, struct.pack("<I", 0x1111))
    text = program.decompile(program.functions[0x1000], time.monotonic() + 60)
    assert shown in text
    assert absent not in text


@pytest.mark.parametrize(
    ("data", "found"),
    [
        ("pass".encode("utf-32-le") + bytes(4), ['L"pass"']),
        ("pass".encode("utf-16-le") + bytes(2), ['u"pass"']),
        ("пароль".encode("utf-16-le") + bytes(2), ['u"пароль"']),
        ("密码正确".encode("utf-32-le") + bytes(4), ['L"密码正确"']),
        ("pass".encode("utf-16-le") + b"\1\0", []),
        (struct.pack("<6H", 0x101, 0x102, 0x103, 0x104, 0x105, 0), []),
    ],
)
def test_wide_strings(data, found):
    program = program_of("488d3df96f0000 c3", data)  # lea rdi, [0x8000]
    assert [literal(text) for text in program.strings.values()] == found


def test_microsofts_tables_of_handlers():
    def found(*words):
        image = program_of("c3" * 8, struct.pack(f"<{len(words)}I", *words), WINDOWS_X86_64).image
        image.handler_tables[0x1000] = 0x8000
        return exceptions.handlers(image, 0x1000)

    assert found(2, 0, 1, 1, 4, 0, 1, 6, 0) == {0x1004: True, 0x1006: False}  # __except, __finally
    function, block, catch = (0x19930522, 0, 0, 1, 0x7018), (0, 0, 1, 1, 0x702C), (0, 0, 0, 5, 0)
    assert found(0x7004, *function, *block, *catch) == {0x1005: True}


@pytest.mark.parametrize(
    ("name", "declaration"),
    [
        ("__isoc23_strtol", "c_long (char *nptr, char **endptr, int4 base)"),
        ("jnf", "float4 (int4 param_1, float4 param_2)"),
        ("lseek64", "int8 (int4 fd, int8 offset, int4 whence)"),
    ],
)
def test_prototypes_come_from_the_headers(name, declaration):
    assert "".join(libc.prototype(LINUX_X86_64, name)) == declaration


MANGLED = {
    "_RNvCs15kBYyAo9fc_7mycrate7example": "mycrate::example",
    "_RNvXs_NtCs1_4core3fmtNtB4_3FooNtB4_5Debug3fmt": "<core::fmt::Foo as core::fmt::Debug>::fmt",
    "_RINvCs1_1a1fReEB2_.llvm.123": "a::f::<&str>",
    "_ZN29_$LT$a..B$u20$as$u20$c..D$GT$3fmt17h0123456789abcdefE": "<a::B as c::D>::fmt",
    "?turn@Lock@game@@QEAAHH@Z": "game::Lock::turn",
    "?f@@YAPEBDP6AHH@ZN@Z": "f",
    "?opened@game@@3HA": "game::opened",
    "??_7Lock@game@@6B@": "game::Lock::`vftable'",
}


def test_rusts_and_microsofts_names():
    found = demangle(MANGLED, packages.library_path())
    assert {name: short_name(text) for name, text in found.items()} == MANGLED


@pytest.mark.parametrize(
    ("spellings", "types"),
    [
        (("_ZNK", "std::string::compare(char const*) const"), ["void *", "char *"]),
        (("_ZSt", "std::f<int, char>(std::pair<int, char>&, double)"), ["void *", "float8"]),
        (("_Z1f", "f(int, std::string_view, int)"), ["int4"]),
        (("?turn@Lock@@QEAAHH@Z", "int Lock::turn(int)"), ["void *", "int4"]),
    ],
)
def test_a_declaration_gives_an_imports_arguments(spellings, types):
    assert parameter_types(spellings) == types


def test_target_is_optional_if_only_one_file_loads(programs, tmp_path):
    content = (programs / "pie").read_bytes()
    (tmp_path / "a-riscv").write_bytes(content[:18] + b"\xf3\0" + content[20:])
    (tmp_path / "b-x86").write_bytes(content)
    assert call_tool(workspace_of(tmp_path), "list_functions", {}).startswith("b-x86:")
