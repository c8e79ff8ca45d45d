import re
import shutil
import threading

import pytest

from nxrev_ghidra.errors import ToolError
from nxrev_ghidra.native import adapter
from nxrev_ghidra.native.adapter import NativeEngine
from nxrev_ghidra.tools import registry
from nxrev_ghidra.tools.registry import call_tool
from nxrev_ghidra.tools.workspace import Workspace


@pytest.fixture
def folder(programs, tmp_path):
    shutil.copy(programs / "stripped", tmp_path / "crackme")
    return tmp_path


def test_one_call_covers_every_file(programs, folder):
    odd = (programs / "static").read_bytes().replace(b".comment\0", b".se\ncret\0")
    (folder / "odd").write_bytes(odd)
    (folder / "a.wasm").write_bytes(b"\0asm\1\0\0\0")
    (folder / "broken").write_bytes(odd[:30])
    (folder / "notes\udcff\n").write_text("hello")
    answer = call_tool(Workspace(NativeEngine(), [folder]), "overview", {})
    broken, crackme, odd, wasm, notes = re.split(r"\n(?! )", answer)
    assert crackme.startswith("crackme: ELF 64-bit x86-64")
    for fact in (
        r"Addresses: objdump's \+ 0x100000\n",
        r"Entry: 001\w+ entry ",
        r"Main: 001\w+ main ",
        r"_INIT_0 .*runs before main.*_FINI_0 .*runs at exit",
        r"Libraries: libsample.so",
        r"Imports: .*\bputs\b",
    ):
        assert re.search(fact, crackme)
    assert "Unusual" not in crackme
    assert "Addresses: the same as objdump's" in odd
    assert re.search(r"Unusual: \.se.+cret not loaded", odd)
    assert "wasm2wat, wasm-objdump, wasm-decompile" in wasm
    assert "cut short" in broken
    assert notes.startswith("notes?? (5 bytes)")


def test_a_missing_section_table_is_unusual(call):
    assert "Unusual: no section table" in call("overview", "sectionless")


def test_an_exception_in_the_analysis_is_a_plain_answer(folder, monkeypatch):
    monkeypatch.setattr(adapter, "analyse", lambda image: 1 / 0)
    files = Workspace(NativeEngine(), [folder])
    edit = {"old_name": "main", "new_name": "x"}
    for tool, arguments in [("overview", {}), ("rename_function", edit), ("list_functions", {})]:
        assert "Use the shell tools" in call_tool(files, tool, arguments)


def test_a_slow_analysis_fails_the_call_and_goes_on(folder, monkeypatch):
    go, analyse = threading.Event(), adapter.analyse
    monkeypatch.setattr(adapter, "analyse", lambda image: go.wait(60) and analyse(image))
    files = Workspace(NativeEngine(), [folder])
    with monkeypatch.context() as patch:
        patch.setattr(registry, "CALL_SECONDS", 0.05)
        assert "not analysed yet" in call_tool(files, "overview", {})
        with pytest.raises(ToolError, match=r"^The decompiler failed to analyse crackme"):
            call_tool(files, "rename_function", {"old_name": "main", "new_name": "lost"})
    go.set()
    assert " main (" in call_tool(files, "list_functions", {})
