"""Each processor and file format, and headers that lie."""

import re
import struct
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from nxrev_ghidra.errors import Unsupported
from nxrev_ghidra.native.adapter import NativeEngine
from nxrev_ghidra.native.analysis.pipeline import analyse
from nxrev_ghidra.native.arch import aarch64, x86
from nxrev_ghidra.native.image import (
    LINUX_AARCH64,
    LINUX_X86_32,
    LINUX_X86_64,
    WINDOWS_X86_64,
    LoadedImage,
)
from nxrev_ghidra.native.loaders import elf, pe
from nxrev_ghidra.native.loaders.elf_tables import ElfTables
from nxrev_ghidra.records import Flow, Segment
from nxrev_ghidra.tools.registry import call_tool
from nxrev_ghidra.tools.workspace import Workspace
from support.ghidra.damage import troubles

SOURCE = Path(__file__).parents[1] / "sources/portable.c"
IMPORTS = ["exit", "printf", "puts"]
COMMON = "-nostdlib -ffreestanding -fno-sanitize=all -fno-stack-protector"
WINDOWS = "x86_64-windows-gnu -O2 -s -funwind-tables -Wl,--entry,start,--subsystem,console c.lib"
BUILDS = {
    "x86": "x86-linux-gnu -O2 -s -fPIE -pie libx86.so",
    "aarch64": "aarch64-linux-gnu -O2 -s -fPIE -pie libaarch64.so",
    "aarch64-named": "aarch64-linux-gnu -O2 -fPIE -pie libaarch64.so",
    "x86-named": "x86-linux-gnu -O2 -fPIE -pie libx86.so",
    "windows.exe": WINDOWS,
}
STRIPPED = ["x86", "x86-fixed", "x86-bare", "aarch64", "aarch64-bare", "windows.exe"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")

    def zig(arguments, *files):
        command = [sys.executable, "-m", "ziglang", *arguments.split(), *files]
        subprocess.run(command, cwd=folder, check=True)

    stubs = [f"void {name}(void) {{}}" for name in [*IMPORTS, "__libc_start_main"]]
    (folder / "c.c").write_text("\n".join(stubs))
    (folder / "c.def").write_text("\n".join(["LIBRARY msvcrt.dll", "EXPORTS", *IMPORTS]))
    zig("dlltool -m i386:x86-64 -d c.def -l c.lib")
    for name in ("x86", "aarch64"):
        zig(f"cc {COMMON} -target {name}-linux-gnu -shared -fPIC c.c -o lib{name}.so")
    for name, arguments in BUILDS.items():
        zig(f"cc {COMMON} -target {arguments} -o {name}", SOURCE)
    zig(f"cc {COMMON} -target x86-linux-none -O2 -fno-pic -c -o fixed.o", SOURCE)
    zig(f"cc {COMMON} -target x86-linux-gnu -s fixed.o libx86.so -o x86-fixed")
    for name, place in (("x86", 0x20), ("aarch64", 0x28)):  # e_shoff
        (folder / f"{name}-bare").write_bytes(patched(folder / name, place, "I", 0))
    return folder


@pytest.fixture(scope="module")
def ask(folder):
    workspace = Workspace(NativeEngine(), [folder])
    return lambda tool, target, **rest: call_tool(workspace, tool, {"target": target, **rest})


def patched(path, place, layout, *values):
    content = bytearray(path.read_bytes())
    struct.pack_into(f"<{layout}", content, place, *values)
    return bytes(content)


def program_of(folder, name):
    return analyse((pe if name.endswith(".exe") else elf).load((folder / name).read_bytes()))


def holder(program, number):
    """The one function with an instruction that ends in this number."""
    bodies = ((f, program.body(f)) for f in program.functions.values() if not f.imported)
    (found,) = [f for f, body in bodies if any(i.text.endswith(number) for i in body)]
    return found


@pytest.mark.parametrize("target", STRIPPED)
def test_main_is_found_with_its_imports_strings_and_variables(ask, target):
    code = ask("decompile_function", target, name="main")
    assert "int main(int argc,char **argv" in code
    assert re.search(r'printf\("total %d of %d\\n",(\(\w+\))?DAT_\w+,0x1092\)', code)
    assert "exit(3);" in code


@pytest.mark.parametrize("target", ["x86", "aarch64", "windows.exe"])
def test_a_tail_call_reaches_its_import(ask, folder, target):
    shout = holder(program_of(folder, target), "0x77")
    assert "puts(param_1);" in ask("decompile_function", target, name=shout.name)


@pytest.mark.parametrize("target", ["x86", "x86-fixed", "aarch64", "windows.exe"])
def test_a_table_without_a_bounds_check_is_a_switch(ask, folder, target):
    choose = holder(program_of(folder, target), "0x7777")
    code = ask("decompile_function", target, name=choose.name)
    cases = {int(number, 0) for number in re.findall(r"case (\w+):", code)}
    assert cases | {7} == set(range(14))  # 7 may be left empty
    assert re.search(r"case 3:\n.* \^ 0x3333;", code)


@pytest.mark.parametrize("target", STRIPPED)
def test_strings_and_early_code_are_cross_referenced(folder, target):
    program = program_of(folder, target)
    (text,) = [at for at, text in program.strings.items() if text == b"total %d of %d\n"]
    assert [program.symbol_at(at).name for at in program.references[text]] == ["main"]
    table = "tls_callbacks" if target.endswith(".exe") else "init_array"
    assert program.image.hooks[table] == [holder(program, "0x1234").address]


def test_a_nameless_pc_thunk_leads_to_the_data(ask, folder):
    program = program_of(folder, "x86")
    (text,) = [at for at, text in program.strings.items() if text == b"behind a thunk"]
    (user,) = program.references[text]
    code = ask("decompile_function", "x86", name=program.symbol_at(user).name)
    assert '("behind a thunk")' in code
    assert "unaff_" not in code


def test_a_stack_probe_is_hidden_from_the_decompiler_alone():
    # call probe; ret; probe: push rcx; push rax; cmp rax, 0x1000; pop rax; pop rcx; ret
    image = bare_program(WINDOWS_X86_64, x86, "e801000000 c3 5150483d00100000 5859c3").image
    view = image.without_helper_calls(list(x86.decode(image, 0x1000, 0x1006)))
    assert [i.flow for i in x86.decode(view, 0x1000, 0x1006)] == [Flow.PADDING, Flow.RETURN]
    assert image.read(0x1000, 1) == b"\xe8"


@pytest.mark.parametrize(("name", "base"), [("x86-named", 0x10000), ("aarch64-named", 0x100000)])
def test_tables_are_read_as_pyelftools_reads_them(folder, name, base):
    image = elf.load((folder / name).read_bytes())
    with (folder / name).open("rb") as file:
        reference = ELFFile(file)
        sections = [(s.name, s["sh_size"], s["sh_offset"]) for s in reference.iter_sections()]
        (main,) = reference.get_section_by_name(".symtab").get_symbol_by_name("main")
    assert [(s.name, s.size, s.file_offset) for s in image.sections] == sections[1:]
    found = image.functions[main["st_value"] + base]
    assert (found.name, found.size, image.shift) == ("main", main["st_size"], base)
    assert image.interpreter.startswith("/lib/ld-linux")
    assert image.libraries == [f"lib{name.removesuffix('-named')}.so"]
    assert {s.name: s.permissions for s in image.sections}[".text"] == "r-x"


def test_windows_imports_and_unwind_ranges(folder):
    program = program_of(folder, "windows.exe")
    assert program.image.import_libraries == dict.fromkeys(IMPORTS, "msvcrt.dll")
    assert program.image.format == "PE 64-bit x86-64 Windows executable"
    assert program.addresses["main"] in program.image.extents


def test_coff_symbols_name_functions(folder):
    path = folder / "windows.exe"
    size, (header,) = path.stat().st_size, struct.unpack_from("<I", path.read_bytes(), 0x3C)
    entries = [(b"short", 0), (struct.pack("<II", 0, 4), 0x20)]
    table = b"".join(struct.pack("<8sIhHBB", *entry, 1, 0x20, 2, 0) for entry in entries)
    image = pe.load(patched(path, header + 12, "II", size, 2) + table + b"\0\0\0\0a_longer_name\0")
    names = {at: symbol.name for at, symbol in image.functions.items()}
    assert names == {0x140001000: "short", 0x140001020: "a_longer_name"}


def test_packed_relocations(folder):
    tables = ElfTables((folder / "aarch64").read_bytes(), 8)
    places = tables.packed_places(struct.pack("<3Q", 0x1000, 0b1011, 0b11))
    assert list(places) == [0x1000, 0x1008, 0x1018, 0x1008 + 63 * 8]


def bare_program(platform, processor, code, data=b""):
    code = bytearray.fromhex(code)
    segments = [Segment(0x1000, len(code), code), Segment(0x2000, 64, bytearray(data))]
    region = range(0x1000, 0x1000 + len(code))
    return analyse(LoadedImage(platform, segments, processor, True, entry=0x1000, code=[region]))


def test_gccs_unoptimised_table():
    # lea rdx, [rax*4]; lea rax, [table]; mov eax, [rdx+rax]; cdqe; lea rdx, [table]; add; jmp rax
    code = "488d148500000000 488d05f10f0000 8b0402 4898 488d15e50f0000 4801d0 ffe0 c3 c3"
    program = bare_program(LINUX_X86_64, x86, code, struct.pack("<2i", -0xFDF, -0xFE0))
    body = list(x86.decode(program.image, 0x1000, 0x1022))
    assert x86.jump_table(program, body, 0x101E) == [0x1021, 0x1020]


def test_glibcs_32_bit_start():
    # call thunk; add ebx, 0xffb; lea eax, [ebx-0xfeb]; push eax; call eax; hlt; main: ret; thunk
    code = "e811000000 81c3fb0f0000 8d8315f0ffff 50 ffd0 f4 c3 8b1c24c3"
    assert bare_program(LINUX_X86_32, x86, code).addresses["main"] == 0x1015


def test_a_call_forgets_scratch_registers_and_odd_tails_end_decoding():
    # adrp x0, 0x2000; adrp x19, 0x2000; blr x1; add x0, x0, 8; add x1, x19, 8; half an instruction
    code = "000000b0 130000b0 20003fd6 00200091 61220091 0000"
    image = bare_program(LINUX_AARCH64, aarch64, code).image
    constants = [i.constant for i in aarch64.decode(image, 0x1000, 0x1016)]
    assert constants == [None, None, None, None, 0x2008]


@pytest.mark.parametrize(
    ("place", "layout", "values"),
    [
        pytest.param(4, "BB", (1, 2), id="false class and byte order"),
        pytest.param(0x28, "Q", (2**63,), id="sections past the end"),
        pytest.param(0x3C, "HH", (0xFFFF, 0xFFFF), id="section count"),
    ],
)
def test_what_the_kernel_ignores_does_not_stop_loading(folder, place, layout, values):
    program = analyse(elf.load(patched(folder / "aarch64", place, layout, *values)))
    assert {"main", "puts"} <= program.addresses.keys()


def test_unusable_files_are_refused_with_the_reason(folder):
    linux, windows = folder / "aarch64", folder / "windows.exe"
    (header,) = struct.unpack_from("<I", windows.read_bytes(), 0x3C)
    for loader, content, reason in [
        (elf, linux.read_bytes()[:40], "cut short"),
        (elf, patched(linux, 18, "H", 243), "RISC-V"),
        (elf, patched(linux, 0x20, "Q", 2**63), "no loadable segment"),
        (elf, patched(linux, 64, "II5Q", 1, 4, 0, 0, 0, 0, 2**60), "claims memory"),
        (pe, b"MZ" + bytes(200), "damaged"),
        (pe, patched(windows, header + 4, "H", 0xAA64), "ARM64"),
    ]:
        with pytest.raises(Unsupported, match=reason):
            loader.load(content)


def test_a_claimed_size_is_not_allocated(folder):
    content = patched(folder / "aarch64", 64, "II5Q", 1, 5, 0, 2**32, 0, 2**40, 2**40)
    tracemalloc.start()
    try:
        analyse(elf.load(content))
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["x86", "aarch64", "windows.exe"])
def test_damaged_copies_cause_no_unforeseen_error(folder, tmp_path, caplog, name):
    assert troubles(folder / name, tmp_path, caplog) == []
