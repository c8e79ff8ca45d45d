import re
import shutil
import struct
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from nxrev_ghidra.native.adapter import NativeEngine
from nxrev_ghidra.native.analysis.data import DataAnalysis
from nxrev_ghidra.native.analysis.formats import argument_types
from nxrev_ghidra.native.arch import x86
from nxrev_ghidra.native.engine.ctext import tidy
from nxrev_ghidra.native.image import LINUX_X86_64, LoadedImage
from nxrev_ghidra.records import Flow, Instruction, Segment
from nxrev_ghidra.tools.registry import call_tool
from nxrev_ghidra.tools.workspace import Workspace

DYNAMIC = ["pie", "noplt", "cet", "sectionless"]
ALL = [*DYNAMIC, "static"]


def holder(call, target, text):
    """The name of the one function whose instructions mention `text`."""
    names = re.findall(r"(?m)^[0-9a-f]{8} (\w+)", call("list_functions", target))
    (name,) = [n for n in names if text in call("disassemble_function", target, address=n)]
    return name


@pytest.mark.parametrize("target", ALL)
def test_main_has_its_strings_and_stops_at_a_fatal_call(call, target):
    code = call("decompile_function", target, name="main")
    assert "int main(int argc,char **argv" in code
    assert re.search(r'\("total %d of %d\\n",.*,0x1092\)', code)
    assert re.search(r'does not return \*/\n *\w+\("int4 wants a word"\)', code)
    assert not re.search(r"xunknown|Ram0|\bu?int[1248] \w+;", code)
    assert ("strlen(" in code and "printf(" in code) == (target in DYNAMIC)


@pytest.mark.parametrize("target", ["pie", "sectionless", "static"])
def test_constructors_and_destructors_are_marked(call, target):
    before, after = ("before", "after") if target == "pie" else ("_INIT_0", "_FINI_0")
    listed = call("list_functions", target)
    assert re.search(rf" {before} \(\d+ bytes\) \[\.init_array\[0\], runs before main\]", listed)
    assert re.search(rf" {after} \(\d+ bytes\) \[\.fini_array\[0\], runs at exit\]", listed)
    assert "= 0x1234;" in call("decompile_function", target, name=before)


@pytest.mark.parametrize("target", ["noplt", "cet", "static"])
def test_tail_calls_are_calls(call, target):
    relay, shout = holder(call, target, ", 0x55\n"), holder(call, target, ", 0x77\n")
    assert f"{shout}(param_1 + 1);" in call("decompile_function", target, name=relay)
    callee = "puts" if target in DYNAMIC else r"FUN_\w+"
    assert re.search(
        rf"\n  \w+ = {callee}\(param_1\);", call("decompile_function", target, name=shout)
    )


@pytest.mark.parametrize("target", ["cet", "static"])
def test_jump_tables_are_switches_with_or_without_a_bounds_check(call, target):
    names = re.findall(r"(?m)^([0-9a-f]{8}) ", call("list_functions", target))
    switches = [n for n in names if "0x7777" in call("disassemble_function", target, address=n)]
    assert len(switches) == 2
    for name in switches:
        code = call("decompile_function", target, name=name)
        assert re.findall(r"case (\w+):", code)[:7] == list("0123456")  # 7 may be left empty
        assert re.search(r"case 3:\n.* \^ 0x3333;", code)


def test_a_dispatch_of_29_opcodes_is_one_switch(call):
    code = call("decompile_function", "machine", name="step")
    cases = dict(re.findall(r"(?s)case (\w+):(.*?)(?=case |\Z)", code))
    assert "manually overridden" in code
    assert [int(label, 0) for label in cases] == list(range(29))
    for opcode, body in enumerate(list(cases.values())[:28]):
        assert f"{0x700 + opcode:#x}" in body


def test_printf_keeps_an_argument_that_has_another_use(call):
    code = call("decompile_function", "machine", name="fetch")
    assert 'printf("no instruction at %lu\\n",counter);' in code


@pytest.mark.parametrize(
    ("text", "scans", "types"),
    [
        ("%02hhx 100%% %.*s %lld %f", False, ["int4", "int4", "char *", "int8", "float8"]),
        ("%*d %31[^%] %lf", True, ["void *", "void *"]),
        ("%2$d", False, None),
        ("%Lf", False, None),
    ],
)
def test_a_format_gives_its_arguments(text, scans, types):
    assert argument_types(text, scans) == types


def test_a_go_string_header_whose_pointer_reads_as_text_is_still_a_variable():
    header = 0x496A40
    content = bytearray(struct.pack("<QQ", header + 16, 5) + b"usage")
    assert content.startswith(b"PjI\0")
    image = LoadedImage(LINUX_X86_64, [Segment(header, len(content), content)], x86)
    code = {0x1000: Instruction(0x1000, 7, "lea", Flow.NEXT, constant=header)}
    assert header in DataAnalysis(image, code, go_code=range(0x1000, 0x1007), whole=False).variables


def test_computed_gotos_are_followed(call):
    code = call("decompile_function", name="interpret")
    assert "0x6001" in code
    assert "Could not recover" not in code


def test_an_indexed_literal_comes_with_its_address(call):
    address = call("list_strings", filter="abcdef")[:8]
    code = call("decompile_function", name="interpret")
    assert code.endswith(f'// {address} is "0123456789abcdef"')


def test_addresses_are_ghidras_and_stripping_loses_no_function(call, programs):
    with (programs / "pie").open("rb") as file:
        symbols = ELFFile(file).get_section_by_name(".symtab").iter_symbols()
        own = [s for s in symbols if s["st_info"]["type"] == "STT_FUNC" and s["st_size"]]
    stripped = call("list_functions", "stripped")
    assert len(own) == 12
    for symbol in own:
        address, size = symbol["st_value"] + 0x100000, symbol["st_size"]
        assert re.search(rf"(?m)^{address:08x} \w+ \({size} bytes\)", stripped), symbol.name


def test_symbol_names_stay_names(call):
    code = call("decompile_function", name="int4")
    assert "void int4(void)" in code
    assert "x; print C();" in code
    assert "0x1111" in call("decompile_function", name="x; print C")


@pytest.mark.slow
def test_main_is_found_behind_a_real_c_library():
    program = Path(shutil.which("cat")).resolve()
    header = program.read_bytes()[:20]
    if header[18:] != b"\x3e\0":
        pytest.skip("this machine's programs are not x86-64")
    code = call_tool(Workspace(NativeEngine(), [program]), "decompile_function", {"name": "main"})
    assert "int main(int argc,char **argv" in code


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ("int8 f(uint1 *p,xunknown4 xVar1)", "long f(byte *p,undefined4 uVar1)"),
        ("uint16 axStack_18[2];", "uint128 auStack_18[2];"),
        ("iRam0000000000104010 = func_0x00101200();", "DAT_00104010 = FUN_00101200();"),
        (r"""f('"',(int4)x,"a \" int4");""", r"""f('"',(int)x,"a \" int4");"""),
        ("/* it's */ int4 c = 'a';", "/* it's */ int c = 'a';"),
        ('nx9_ = "nx9_";', 'xVar9 = "nx9_";'),
    ],
)
def test_tidy(raw, expected):
    assert tidy(raw, {0x9: "xVar9"}, {}) == expected
