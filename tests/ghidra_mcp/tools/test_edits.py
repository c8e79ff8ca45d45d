import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nxrev_ghidra.errors import ToolError
from nxrev_ghidra.native.adapter import NativeEngine
from nxrev_ghidra.native.engine import console, decompiler
from nxrev_ghidra.native.image import LINUX_X86_32, LINUX_X86_64, WINDOWS_X86_64
from nxrev_ghidra.tools.prototypes import parse
from nxrev_ghidra.tools.registry import call_tool
from nxrev_ghidra.tools.workspace import Workspace


def opened(path):
    workspace = Workspace(NativeEngine(), [path])
    return lambda tool, **arguments: call_tool(workspace, tool, arguments)


@pytest.fixture
def ask(programs):
    return opened(programs / "pie")


def code(ask, name):
    return ask("decompile_function", name=name)


def rename(ask, function, old, new):
    return ask("rename_variable", function_name=function, old_name=old, new_name=new)


def test_a_function_has_its_new_name_everywhere(ask):
    ask("rename_function", old_name="die", new_name="Log::fatal")
    assert "Log::fatal(" in code(ask, "main")
    assert "void Log::fatal(" in code(ask, "Log::fatal")
    assert "; Log::fatal" in ask("disassemble_function", address="main")
    assert "<- Log::fatal" in ask("list_strings", filter="fatal")
    assert " die " not in ask("list_functions")


def test_locals_parameters_and_globals_are_renamed(ask):
    local = re.search(r"\b\w+Var\d+", code(ask, "main"))[0]
    rename(ask, "main", local, "first")
    rename(ask, "main", "first", "second")
    rename(ask, "main", "argv", "words_given")
    rename(ask, "main", "counter", "total")
    text = code(ask, "main")
    assert {"second", "words_given", "total"} <= set(re.findall(r"\w+", text))
    assert not {local, "first", "argv", "counter"} & set(re.findall(r"\w+", text))
    assert "total = total + 0x77" in code(ask, "shout")


def test_a_prototype_shows_in_the_function_and_its_callers(ask):
    ask("set_function_prototype", function_address="checked", prototype="void f(uint32_t op)")
    assert "void checked(uint op)" in code(ask, "checked")
    assert re.search(r"\bchecked\([^,]*\);", code(ask, "main"))
    rename(ask, "checked", "op", "operation")
    assert "void checked(uint operation)" in code(ask, "checked")
    ask("set_function_prototype", function_address="checked", prototype="void f(int op, int x)")
    assert "void checked(int op,int x)" in code(ask, "checked")


def test_a_global_is_told_from_a_parameter_of_its_name(ask):
    ask("set_function_prototype", function_address="shout", prototype="int f(char *counter)")
    assert "::counter = ::counter + 0x77" in code(ask, "shout")
    rename(ask, "shout", "::counter", "total")
    assert "total = total + 0x77" in code(ask, "shout")
    assert "puts(counter)" in code(ask, "shout")


def test_a_prototype_names_an_unnamed_function(programs):
    ask = opened(programs / "stripped")
    name = ask("list_strings", filter="fatal").rpartition("<- ")[2]
    ask("set_function_prototype", function_address=name, prototype="void quit(const char *why);")
    assert "void quit(char *why)" in code(ask, name)
    unnamed = re.search(r"DAT_\w+", code(ask, "main"))[0]
    rename(ask, "main", unnamed, "state")
    assert unnamed not in code(ask, "main")
    assert ask("get_bytes", address="state") == ask("get_bytes", address=unnamed)


def test_a_created_function_is_listed_and_decompiled(ask):
    jump = re.search(r"(?m)^(\w+) jmp .*; puts", ask("disassemble_function", address="shout"))[1]
    assert ask("create_function", address=jump, name="rest").startswith(f"Created {jump} rest")
    assert jump in ask("search_functions_by_name", query="rest")
    assert "puts(" in code(ask, "rest")


def test_the_decompiler_takes_every_kind_of_type(ask):
    written = (
        "signed char *f(bool a, wchar_t *b, long double *c, FILE *d, undefined2 e, ssize_t g, "
        "double h, float i, int grid[9][9], void (*done)(int), struct vm *, short code, ...)"
    )
    ask("set_function_prototype", function_address="relay", prototype=written)
    head = "".join(code(ask, "relay").partition("{")[0].split())
    assert "sbyte*relay(boola," in head
    assert "int(*grid)[9],code*done,void*param_11,short_code,...)" in head


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("int f()", "int4 (void)"),
        ("unsigned char *f(const unsigned char * const s);", "uint1 *(uint1 *s)"),
        (
            "static uint32_t __cdecl f(size_t, undefined8)",
            "uint4 (size_t param_1, xunknown8 param_2)",
        ),
        ("long unsigned int f(signed, unsigned short n)", "uint8 (int4 param_1, uint2 n)"),
        ("int main(int argc, char *argv[])", "int4 (int4 argc, char **argv)"),
        ("void f(uint8_t key[KEY_SIZE], /* x */ ...)", "void (uint1 *key, ...)"),
        ("unsigned __int64 Vm::step(Vm *this, int &byte)", "uint8 (void *this, int4 *byte)"),
        ("char *(char *)", "char *(char *param_1)"),
        ("enum mode f(\n  long long n\n)", "int4 (int8 n)"),
    ],
)
def test_c_as_people_write_it(written, expected):
    assert "".join(parse(written, LINUX_X86_64).signature) == expected


def test_sizes_go_by_the_platform():
    written = "long f(uintptr_t p)"
    assert parse(written, LINUX_X86_32).signature == ("int4 ", "(uint4 p)")
    assert parse(written, WINDOWS_X86_64).signature == ("int4 ", "(uint8 p)")


REFUSED = [
    ("rename_function", {"old_name": "die", "new_name": "puts"}, "is taken"),
    ("rename_function", {"old_name": "die", "new_name": "while"}, "keyword"),
    ("rename_function", {"old_name": "die", "new_name": "FUN_00100000"}, "uses the name"),
    ("rename_function", {"old_name": "die", "address": "main", "new_name": "x"}, "not in die"),
    ("rename_function", {"new_name": "x"}, "Give address"),
    ("rename_variable", {"function_name": "int4", "old_name": "void", "new_name": "x"}, "none"),
    ("create_function", {"address": "die"}, "already"),
    ("create_function", {"address": "main+0x1", "name": "key"}, "is taken"),
    ("create_function", {"address": "counter"}, "no bytes"),
    *(
        ("rename_variable", {"function_name": "main", "old_name": old, "new_name": new}, advice)
        for old, new, advice in [
            ("absent", "x", "Its own: argc, argv"),
            ("argc", "argv", "already"),
            ("argc", "counter", "already"),
            ("counter", "argc", "already"),
            ("die", "x", "rename_function"),
        ]
    ),
    *(
        ("set_function_prototype", {"function_address": "main", "prototype": text}, advice)
        for text, advice in [
            ("int f(Vm vm)", "Vm is unknown"),
            ("int f(int a, int a)", "same name"),
            ("int f(void a)", "cannot be void"),
            ("int f(int a", "not one C prototype"),
            ("int x", "not one C prototype"),
            ("int f(int a[2][n])", "length"),
            (f"int {'(' * 1500}f{')' * 1500}()", "not one C prototype"),
        ]
    ),
]


def test_a_refused_edit_says_why_and_changes_nothing(ask):
    before = code(ask, "main"), ask("list_functions")
    for tool, arguments, advice in REFUSED:
        with pytest.raises(ToolError, match=advice) as caught:
            ask(tool, **arguments)
        assert not str(caught.value).startswith("The decompiler failed")
    assert (code(ask, "main"), ask("list_functions")) == before


def test_edits_outlive_a_crash(ask, monkeypatch):
    def crash(*_):
        raise ToolError("the decompiler crashed (status -11)")

    rename(ask, "main", "argc", "count")
    with monkeypatch.context() as patch:
        patch.setattr(console, "run", crash)
        with pytest.raises(ToolError, match=r"^The decompiler failed on main: it crashed"):
            rename(ask, "main", "argv", "lost")
    assert "int main(int count,char **argv" in code(ask, "main")


def test_parallel_edits_all_count_and_a_name_goes_to_one(ask):
    def claim(old):
        try:
            return ask("rename_function", old_name=old, new_name="winner")
        except ToolError:
            return None

    names = ["argc", "argv", "envp"]
    with ThreadPoolExecutor(8) as pool:
        renames = pool.map(lambda name: rename(ask, "main", name, f"my_{name}"), names)
        claims = pool.map(claim, ["die", "shout", "relay", "checked"])
        assert len(list(renames)) == 3
        assert len(list(filter(None, claims))) == 1
    assert "(int my_argc,char **my_argv,char **my_envp)" in code(ask, "main")


def test_a_question_waits_for_the_edit_before_it(ask, monkeypatch):
    editing, decompile = threading.Event(), decompiler.decompile
    monkeypatch.setattr(decompiler, "decompile", lambda *a: editing.set() or decompile(*a))
    with ThreadPoolExecutor() as pool:
        pool.submit(rename, ask, "main", "counter", "total")
        assert editing.wait(60)
        assert ask("get_bytes", address="total")


def test_no_text_becomes_a_console_command(programs, tmp_path, monkeypatch):
    content = (programs / "pie").read_bytes()
    assert b"x; print C" in content
    (tmp_path / "file").write_bytes(content.replace(b"x; print C", b"\nsource yy"))
    ask, sent, run = opened(tmp_path / "file"), [], console.run
    monkeypatch.setattr(console, "run", lambda *a, **k: sent.extend(a[1]) or run(*a, **k))
    for glue in ("\n", "\r", "; ", " ", "\t", "\x1b", "\0", "\u2028"):
        name = f"x{glue}source yy"
        for tool, arguments in [
            ("rename_function", {"old_name": "die", "new_name": name}),
            ("create_function", {"address": "main+0x1", "name": name}),
            ("set_function_prototype", {"function_address": "die", "prototype": f"int f(){name}"}),
            ("decompile_function", {"name": name}),
        ]:
            with pytest.raises(ToolError):
                ask(tool, **arguments)
    for old in ("argc", "counter"):
        with pytest.raises(ToolError, match="C identifier"):
            rename(ask, "main", old, "x\nsource yy")
    ask("rename_function", old_name="die", new_name="quit")
    ask("set_function_prototype", function_address="quit", prototype="void f(int\nsource)//dump")
    assert "void quit(int source)" in code(ask, "quit")
    assert "0x1111" in code(ask, ask("search_functions_by_name", query="source")[:8])
    assert sent
    assert not [line for line in sent if not line.isprintable() or "source yy" in line]
    assert not {"source", "quit", "dump"} & {line.split()[0] for line in sent}


WORDS = "int void char unsigned long struct enum typedef size_t a b 3 * ( ) [ ] , ... ; \n"


@given(
    st.lists(st.sampled_from(WORDS.split(" ")), max_size=6), st.sampled_from(["int f({})", "{}()"])
)
def test_any_prototype_is_translated_or_refused(words, frame):
    with suppress(ToolError):
        result, parameters = parse(frame.format(" ".join(words)), LINUX_X86_64).signature
        assert re.fullmatch(r"\w+ \** ?\**\([\w *,.()[\]]+\)", result + parameters)
