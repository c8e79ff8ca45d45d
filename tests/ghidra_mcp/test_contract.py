"""What the tools answer with either engine, through the real server."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nxrev_ghidra.errors import ToolError
from support.ghidra.server import call_over, full_ghidra, serving

pytestmark = pytest.mark.slow

ADD_42 = bytes.fromhex("8d472a c3")  # lea eax, [rdi + 42]; ret
SOURCES = Path(__file__).with_name("sources")


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


@pytest.fixture(scope="module", params=["native", "full"])
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def call(engine, programs, work, tmp_path_factory):
    full = full_ghidra() if engine == "full" else None
    task = tmp_path_factory.mktemp("task")
    shutil.copy(programs / "pie", task)
    (task / "module.wasm").write_bytes(b"\0asm\1\0\0\0")
    options = ["--work", work, *(full.arguments if full else ())]
    with serving(task, *options, **(full.environment if full else {})) as (_, client):
        health = client.get("/health", timeout=280)
        assert health.status_code == 200 and health.text.startswith(f"{engine} Ghidra 12")
        yield lambda tool, **arguments: call_over(client, tool, arguments)


def address_of(call, name):
    return re.search(r"\b[0-9a-f]{8}\b", call("disassemble_function", address=name))[0]


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("overview", {}, r"pie: .*objdump's \+ 0x100000.*Main: \w+ main .*before .*init_array"),
        ("overview", {}, r"Libraries: libsample.so\n  Imports: [^\n]*puts.*it is WebAssembly"),
        ("list_functions", {}, r"die \(\d+ bytes\).*shout"),
        ("search_functions_by_name", {"query": "*CHECKED"}, r"\A\w+ checked .*\n\w+ unchecked "),
        ("decompile_function", {"name": "main"}, r'die\("int4 wants a word"\).*strlen\(\w.*key'),
        ("decompile_function", {"name": "main"}, r'printf\("total %d of %d\\n",.*0x1092\)'),
        ("decompile_function", {"name": "checked"}, r"switch.*case 7:.*0x7777"),
        ("decompile_function", {"name": "puts"}, "has no code here"),
        ("disassemble_function", {"address": "die"}, r'; "fatal: %s\\n".*(?i:call) .*; exit'),
        ("disassemble_range", {"start_address": "key", "length": 1}, r"(?i)\A\w+ xchg"),
        ("get_callee", {"address": "relay"}, r"\A\w+ shout \(\d+ bytes\)\Z"),
        ("get_callee", {"address": "die"}, r"fprintf \(import\)\n\w+ exit \(import\)"),
        ("get_function_xrefs", {"name": "shout"}, r"\A\w+ relay\+0x\w+: (?i:jmp) \w+\Z"),
        ("get_function_xrefs", {"name": "strlen"}, r"main\+0x\w+: (?i:call)"),
        ("get_xrefs_to", {"address": "key"}, r"main\+0x"),
        ("list_segments", {}, r"segment \w+ r-x.*\.text \w+ r-x"),
        ("list_imports", {}, r"\w{8} strlen"),
        ("list_strings", {"filter": "FATAL"}, r'\A\w+ "fatal: %s\\n" <- die\Z'),
        ("get_bytes", {"address": "key", "size": 4}, r"\A\w+  91 02 f3 84  "),
        ("get_bytes", {"address": "words"}, r'points to \w+ "first word"'),
        ("search_bytes", {"pattern": "02 ?? 84 15"}, r"\A\w+ key\+0x1: 02 f3 84 15\Z"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isidentifier() else "",
)
def test_queries(call, tool, arguments, expected):
    assert re.search(expected, call(tool, **arguments), re.DOTALL)


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("decompile_function", {"name": "mian"}, "Near matches: main"),
        ("decompile_function", {"name": "key"}, "is in no function"),
        ("get_bytes", {"address": "0xffffffffffffffff"}, "outside the program"),
        ("rename_function", {"old_name": "die", "new_name": "main"}, "is taken"),
        ("create_function", {"address": "counter"}, "holds no bytes"),
        ("import_program", {"binary_path": "../elsewhere"}, "is outside"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isidentifier() else "",
)
def test_mistakes(call, tool, arguments, expected):
    with pytest.raises(ToolError, match=expected):
        call(tool, **arguments)


def test_an_address_is_ghidras_or_objdumps(call):
    at = int(address_of(call, "relay"), 16)
    texts = {call("disassemble_function", address=hex(a)) for a in (at, at + 1, at - 0x100000)}
    assert len(texts) == 1


def test_edits_of_a_stripped_copy(call, programs, work):
    shutil.copy(programs / "stripped", work)
    assert re.search(r"Main: \w+ main ", call("import_program", binary_path="stripped"))

    def on_copy(tool, **arguments):
        return call(tool, target="stripped", **arguments)

    die = re.search(r"<- (FUN_\w+)", on_copy("list_strings", filter="fatal"))[1]
    before = on_copy("decompile_function", name=die)
    with pytest.raises(ToolError, match="is taken"):
        on_copy("set_function_prototype", function_address=die, prototype="long main(long n)")
    assert on_copy("decompile_function", name=die) == before

    on_copy("set_function_prototype", function_address=die, prototype="void quit(const char *s)")
    on_copy("rename_variable", function_name="quit", old_name="s", new_name="why")
    on_copy("rename_function", old_name="quit", new_name="app.fail")
    assert "void app.fail(char *why)" in on_copy("decompile_function", name="app.fail")
    main = on_copy("decompile_function", name="main")
    local, variable = re.search(r"\wVar\d+", main)[0], re.search(r"DAT_\w+", main)[0]
    on_copy("rename_variable", function_name="main", old_name=local, new_name="mine")
    on_copy("rename_variable", function_name="main", old_name=variable, new_name="shared")
    main = on_copy("decompile_function", name="main")
    assert 'app.fail("int4 wants a word")' in main and " mine;" in main and "shared" in main
    assert "app.fail" not in call("list_functions")


def test_raw_code_and_a_function_inside_an_instruction(call, work):
    (work / "code").write_bytes(b"\xb8" + ADD_42 + b"\xc3")  # mov eax, those bytes; ret
    assert "00401000 entry" in call("import_program", binary_path="code", base_address="0x401000")
    assert "return 0xc32a478d;" in call("decompile_function", target="code", name="entry")
    call("create_function", target="code", address="0x401001", name="hidden")
    assert "param_1 + 0x2a;" in call("decompile_function", target="code", name="hidden")
    assert re.search(
        r"(?i)lea.*\n.*ret", call("disassemble_function", target="code", name="hidden")
    )


@pytest.mark.parametrize(
    "target", ["riscv64-linux-none", "arm-linux-none", "mips-linux-none"], ids=lambda t: t[:4]
)
def test_other_processors_decompile_or_are_refused(call, engine, work, target):
    flags = f"-target {target} -nostdlib -ffreestanding -static -O1 -g0 -fno-sanitize=all".split()
    sources = [SOURCES / "portable.c", SOURCES / "library.c"]
    command = [sys.executable, "-m", "ziglang", "cc", *flags, *sources, "-o", work / "other"]
    subprocess.run(command, check=True)
    if engine == "native":
        with pytest.raises(ToolError, match=r"cannot be loaded: it is an? .*ELF for"):
            call("import_program", binary_path="other")
        return
    call("import_program", binary_path="other")
    assert re.search(r"counter \+ 0x77", call("decompile_function", target="other", name="shout"))
