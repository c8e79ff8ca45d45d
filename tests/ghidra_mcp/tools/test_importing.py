import os
import shutil
from functools import partial

import pytest

from nxrev_ghidra.errors import ToolError
from nxrev_ghidra.native.adapter import NativeEngine
from nxrev_ghidra.tools import workspace as workspaces
from nxrev_ghidra.tools.registry import call_tool
from nxrev_ghidra.tools.safe_read import read_inside
from nxrev_ghidra.tools.workspace import MAX_IMPORTED, Workspace

ADD_42 = bytes.fromhex("8d472a c3")  # lea eax, [rdi + 42]; ret


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work/task").mkdir(parents=True)
    (tmp_path / "work/task/blob").write_bytes(ADD_42)
    (tmp_path / "work/code.bin").write_bytes(ADD_42)
    (tmp_path / "workshop").mkdir()
    (tmp_path / "workshop/code.bin").write_bytes(b"secret")
    return tmp_path / "work"


def serve(work):
    workspace = Workspace(NativeEngine(), [work / "task"], {work: work})
    return lambda tool, **arguments: call_tool(workspace, tool, arguments)


@pytest.mark.parametrize(
    ("path", "problem"),
    [
        ("../workshop/code.bin", "is outside"),
        ("task/../../workshop/code.bin", "is outside"),
        ("{work}shop/code.bin", "is outside"),
        ("link", "no link is followed"),
        ("folder_link/code.bin", "no link is followed"),
        ("pipe", "not a plain file"),
        ("task", "not a plain file"),
        (".", "not a plain file"),
        ("code.bin/more", "Not a directory"),
        ("missing", "No such file"),
        ("a\0b", "is no path"),
        ("x" * 300, "too long"),
        ("empty", "is empty"),
        ("huge", "larger than 16 MiB"),
        ("module.wasm", "it is WebAssembly"),
        ("broken.elf", "header is cut short. To load it as raw code, give language"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_what_cannot_be_imported_gets_one_line_and_leaves_no_target(work, path, problem):
    (work / "link").symlink_to(work.parent / "workshop/code.bin")
    (work / "folder_link").symlink_to(work.parent / "workshop")
    os.mkfifo(work / "pipe")
    (work / "module.wasm").write_bytes(b"\0asm\1\0\0\0")
    (work / "broken.elf").write_bytes(b"\x7fELF")
    for name, size in {"empty": 0, "huge": 1 << 40}.items():
        (work / name).touch()
        os.truncate(work / name, size)
    call = serve(work)
    before = call("overview")
    with pytest.raises(ToolError, match=problem) as refusal:
        call("import_program", binary_path=path.format(work=work))
    assert "\n" not in str(refusal.value)
    assert call("overview") == before


@pytest.mark.parametrize("swap_before", range(3))
def test_a_link_that_is_swapped_in_during_the_read_leads_nowhere(work, monkeypatch, swap_before):
    (work / "out").mkdir()
    (work / "out/code.bin").write_bytes(ADD_42)
    real_open, opened = os.open, []

    def swapping_open(*arguments, **options):
        if len(opened) == swap_before:
            (work / "out").rename(work / "moved")
            (work / "out").symlink_to(work.parent / "workshop")
        opened.append(arguments)
        return real_open(*arguments, **options)

    monkeypatch.setattr(os, "open", swapping_open)
    read = partial(read_inside, {work: work}, "out/code.bin", MAX_IMPORTED)
    if swap_before == 2:  # the folder is open already
        assert read()[1] == ADD_42
    else:
        with pytest.raises(ToolError, match="no link is followed"):
            read()


def test_a_server_for_single_files_imports_nothing(work):
    with pytest.raises(ToolError, match="--work"):
        arguments = {"binary_path": str(work / "code.bin")}
        call_tool(Workspace(NativeEngine(), [work / "task/blob"]), "import_program", arguments)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({}, "x86:LE:64:default:gcc at 0x100000"),
        ({"base_address": 0}, "00000000 entry"),
        ({"base_address": "401000", "language": "X86_64"}, "00401000 entry"),
        ({"language": "i386"}, "x86:LE:32"),
        ({"language": "arm64"}, "AARCH64:LE:64"),
        ({"language": "x86:le:64:default:windows"}, "default:windows"),
        ({"language": "riscv64"}, "x86-64, x86 and aarch64 only"),
        ({"base_address": "main"}, "is a hex address"),
        ({"base_address": "0xffffffff", "language": "x86"}, "memory up to 0x100000003"),
    ],
)
def test_language_and_base_address(work, arguments, said):
    try:
        answer = serve(work)("import_program", binary_path="code.bin", **arguments)
    except ToolError as error:
        answer = str(error)
    assert said in answer


def test_an_import_is_a_copy_until_it_is_imported_again(work):
    call = serve(work)
    call("import_program", binary_path=str(work / "code.bin"))
    (work / "code.bin").write_bytes(b"\x90\xc3")
    assert "8d 47" in call("get_bytes", address="entry", target="code.bin")
    call("import_program", binary_path="~/code.bin")
    assert "90 c3" in call("get_bytes", address="0", target=str(work / "code.bin"))


def test_the_limits_count_what_is_held(work, monkeypatch):
    monkeypatch.setattr(workspaces, "MAX_IMPORTS", 2)
    monkeypatch.setattr(workspaces, "MAX_IMPORTED", 10)
    call = serve(work)

    def load(name, size):
        (work / name).write_bytes(b"\xc3" * size)
        return call("import_program", binary_path=name)

    load("a", 6)
    with pytest.raises(ToolError, match="limited to"):
        load("b", 5)
    load("b", 3)
    with pytest.raises(ToolError, match="limited to"):
        load("c", 1)
    assert "7 bytes" in load("a", 7)
    monkeypatch.setattr(workspaces, "MAX_IMPORTED_CODE", 9)
    with pytest.raises(ToolError, match="3 bytes of code, and imports have room for 2 more"):
        load("b", 3)


def test_an_import_never_hides_a_program_of_the_task(work, programs):
    shutil.copy(programs / "pie", work / "task/chall")
    shutil.copy(programs / "static", work / "chall")
    call = serve(work)
    answer = call("import_program", binary_path="chall", language="x86", base_address="0")
    assert f'target="{work}/chall"' in answer and "were not used" in answer
    assert 'target="blob"' in call("import_program", binary_path="task/blob")
    assert "0x2a" in call("decompile_function", name="entry", target="blob")
    assert call("list_functions") == call("list_functions", target="chall")
    assert call("list_imports", target=f"{work}/chall") == "No imports." != call("list_imports")
