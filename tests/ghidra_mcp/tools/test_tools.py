import re
import shutil

import pytest

from nxrev_ghidra.errors import ToolError
from nxrev_ghidra.native.adapter import NativeEngine
from nxrev_ghidra.tools import paging
from nxrev_ghidra.tools.registry import call_tool
from nxrev_ghidra.tools.workspace import Workspace

KEY = "91 02 f3 84 15 a6 07 b8 19 ca 0b dc"


def test_every_spelling_of_an_address(call):
    expected = call("get_bytes", address="key", size=12)
    assert KEY in expected
    at = int(expected[:8], 16)
    for spelling in (at, hex(at), f"{at:08X}", f" DAT_{at:08x} ", hex(at - 0x100000)):
        assert call("get_bytes", address=spelling, size="12") == expected


def test_bytes_end_with_their_segment(call):
    answer = call("get_bytes", address="counter", size=10**12)
    assert re.search(r"00 00 00 00.*\n\[nothing is mapped at \w+\]$", answer)


def test_an_address_inside_a_function_means_the_function(call):
    listed = call("disassemble_function", address="die")
    assert re.search(r'lea rsi, \[0x10\w+\] ; "fatal: %s\\n"', listed)
    assert re.search(r"call 0x10\w+ ; fprintf", listed)
    inside = listed.splitlines()[3][:8]
    assert "void die(" in call("decompile_function", address=inside, name="", offset=None)


@pytest.mark.parametrize(
    ("tool", "argument"),
    [
        ("decompile_function", "address"),
        ("disassemble_function", "address"),
        ("disassemble_range", "start_address"),
        ("get_callee", "address"),
        ("get_function_xrefs", "name"),
        ("get_xrefs_to", "address"),
    ],
)
def test_objdumps_addresses_work_everywhere(call, tool, argument):
    at = int(call("search_functions_by_name", query="SH*T")[:8], 16)
    assert call(tool, **{argument: f"{at - 0x100000:x}"}) == call(tool, **{argument: "shout"})


def test_a_range_is_bounded_by_end_length_or_limit(call):
    whole = call("disassemble_function", address="die").splitlines()[1:]
    start, last = int(whole[0][:8], 16), int(whole[3][:8], 16)
    for bounds in (
        {"start_address": "die", "length": last - start + 1},
        {"start_address": start, "end_address": last},
        {"start_address": start - 0x100000, "end_address": last - 0x100000},
    ):
        assert call("disassemble_range", **bounds).splitlines() == ["; die", *whole[:4]]
    *first, hint = call("disassemble_range", **bounds, limit=3).splitlines()
    rest = call("disassemble_range", **dict(re.findall(r"(\w+)=(\w+)", hint)))
    assert [*first[1:], rest] == whole[:4]


@pytest.mark.parametrize("pattern", ["02 F3 ?? 15", "02f3??15", "0x02, 0xf3, ?, 0x15"])
def test_searching_for_bytes(call, pattern):
    found = call("search_bytes", pattern=pattern)
    assert found[8:] == " key+0x1: 02 f3 84 15"
    assert call("get_bytes", address="key+0x1", size=1).startswith(f"{found[:8]}  02")


def test_segments_and_sections(call):
    assert re.search(r"(?s)segment 001\w+ r-x.*\n\.text 001\w+ r-x", call("list_segments"))


def test_a_page_is_measured_in_bytes():
    assert len(paging.page(["✓" * 100] * 1000, str, "lines", 0).encode()) < 50 * 1024


def test_strings_name_their_users(call):
    assert re.fullmatch(r'\w{8} "fatal: %s\\n" <- die', call("list_strings", filter="FATAL"))
    assert '"tick ✓" <- words' in call("list_strings")
    assert call("list_strings", filter="absent") == "No strings."


@pytest.mark.parametrize("target", ["pie", "noplt"])
def test_references_to_an_import(call, target):
    assert " main+0x" in call("get_function_xrefs", target, name="printf@plt")
    assert re.search(r"(?m)^\w{8} printf$", call("list_imports", target))
    tail_call = call("get_xrefs_to", target, address="puts").splitlines()[0][:8]
    assert re.fullmatch(r"\w{8} puts \(import\)", call("get_callee", target, address=tail_call))
    assert re.search(r" main\+0x\w+: call ", call("get_xrefs_to", target, address="printf"))


@pytest.mark.parametrize("target", ["pie", "static"])
def test_references_from_data(call, target):
    address = call("list_strings", target, filter="first word")[:8]
    assert f"pointer to 0x{address.lstrip('0')}" in call("get_xrefs_to", target, address=address)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("list_functions", {}),
        ("overview", {"target": ""}),
        ("search_functions_by_name", {"query": "e"}),
        ("get_callee", {"address": "main"}),
        ("list_segments", {}),
        ("list_imports", {}),
        ("search_bytes", {"pattern": "c3"}),
        ("list_strings", {}),
        ("disassemble_function", {"address": "die"}),
        ("decompile_function", {"name": "shout"}),
        ("get_xrefs_to", {"address": "counter"}),
    ],
)
def test_pages_add_up_to_the_whole(call, monkeypatch, tool, arguments):
    whole = call(tool, **arguments).splitlines()
    monkeypatch.setattr(paging, "MAX_BYTES", 50)
    lines = call(tool, **arguments).splitlines()
    assert "offset=" in lines[-1]
    while more := re.search(r"repeat with offset=(\d+)", lines[-1]):
        following = call(tool, **arguments, offset=int(more[1])).splitlines()
        lines[-1:] = [line for line in following if line != whole[0]]  # the heading repeats
    assert lines == whole


@pytest.mark.parametrize(
    ("tool", "arguments", "advice"),
    [
        ("decompile_function", {"name": "mian"}, "Near matches: main"),
        ("decompile_function", {"name": "main\nprint C"}, "Nothing is named main"),
        ("decompile_function", {}, "Give name or address"),
        ("decompile_function", {"name": "key"}, "use get_bytes"),
        ("get_bytes", {"address": "0xdead0000"}, "lies at 00100000-"),
        ("get_bytes", {"address": "key", "colour": 4}, "takes: target, address, size"),
        ("list_functions", {"offset": -1}, "offset: "),
        ("list_functions", {"target": ""}, "one of: cet, libsample.so, machine, noplt"),
        ("list_functions", {"target": "../missing"}, "one of: cet, "),
        ("search_bytes", {"pattern": "flag"}, "pairs of hex digits"),
        ("search_bytes", {"pattern": "?? ??"}, "pairs of hex digits"),
        ("disassemble_range", {"start_address": "main", "end_address": "0"}, "before its start"),
        ("decompile", {}, "decompile_function"),
    ],
)
def test_mistakes_get_one_helpful_line(call, tool, arguments, advice):
    with pytest.raises(ToolError, match=re.escape(advice)) as caught:
        call(tool, **arguments)
    assert "\n" not in str(caught.value)


def test_choosing_a_file(programs, tmp_path):
    (tmp_path / "bin").mkdir()
    shutil.copy(programs / "pie", tmp_path / "bin/crackme")
    (tmp_path / "notes.txt").write_text("hello")
    workspace = Workspace(NativeEngine(), [tmp_path])
    for name in (None, "bin/crackme", "./bin/crackme", "/work/task/bin/crackme", "task/CrackMe"):
        assert call_tool(workspace, "list_functions", {"target": name}).startswith("bin/crackme:")
    assert "shell tools" in call_tool(workspace, "list_functions", {"target": "notes.txt"})


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda elf: b"", "not an ELF"),
        (lambda elf: b"\0asm\1\0\0\0", "wasm2wat"),
        (lambda elf: elf[:30], "cut short"),
        (lambda elf: elf[:18] + b"\xf3\0" + elf[20:], "RISC-V"),
    ],
)
def test_other_files_are_left_to_the_shell(programs, tmp_path, spoil, reason):
    (tmp_path / "file").write_bytes(spoil((programs / "pie").read_bytes()))
    answer = call_tool(Workspace(NativeEngine(), [tmp_path]), "list_functions", {})
    assert reason in answer
    assert "shell tools" in answer


@pytest.mark.parametrize(
    ("tool", "loose", "exact"),
    [
        ("disassemble_function", {"name": "main"}, {"address": "main"}),
        ("get_function_xrefs", {"address": "die"}, {"name": "die"}),
        ("get_bytes", {"address": "&key", "length": "0xc"}, {"address": "key", "size": 12}),
        ("list_strings", {"query": "fatal"}, {"filter": "fatal"}),
    ],
)
def test_a_query_in_another_tools_words_is_not_wasted(call, tool, loose, exact):
    assert call(tool, **loose) == call(tool, **exact)


def test_a_section_is_an_address_and_a_lone_binary_is_the_default(call, programs):
    start = re.search(r"(?m)^\.rodata (\w+)", call("list_segments"))[1]
    arguments = {"target": "default", "address": ".rodata"}
    assert call_tool(
        Workspace(NativeEngine(), [programs / "pie"]), "get_bytes", arguments
    ).startswith(start)


def test_a_dump_says_where_its_pointers_lead(call):
    assert re.search(r'points to \w+ "first word"$', call("get_bytes", address="words", size=8))
    assert re.search(r"points to \w+ before$", call("get_bytes", address=".init_array", size=8))
