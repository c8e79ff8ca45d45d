import re
import struct
from types import SimpleNamespace

import pytest

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import ModelSettings
from nxrev_core.records.setup import Setup
from nxrev_ghidra.errors import Unsupported
from nxrev_ghidra.native.adapter import NativeEngine
from nxrev_ghidra.records import ProgramSource
from nxrev_runner.decompilers import formats, preflight
from nxrev_runner.sweep.scheduling import local


def elf(machine, order="<"):
    start = b"\x7fELF\2" + (b"\1" if order == "<" else b"\2")
    return (start.ljust(18, b"\0") + struct.pack(f"{order}H", machine)).ljust(64, b"\0")


def pe(machine, kind, dot_net=0):
    head = b"MZ".ljust(0x3C, b"\0") + struct.pack("<I4sH18xH", 0x40, b"PE\0\0", machine, kind)
    return (head.ljust(0x40 + 232, b"\0") + struct.pack("<I", dot_net)).ljust(512, b"\0")


def setup(**options):
    return Setup(model=ModelSettings(id="m"), **options)


X86, RISC_V, WASM = elf(62), elf(243), b"\0asm\1\0\0\0"


@pytest.mark.parametrize(
    ("contents", "options", "expected"),
    [
        ([b"read me", RISC_V], {}, "refused: .* load f1, which is an ELF for RISC-V"),
        ([elf(8, ">")], {}, "refused: .*MIPS"),
        ([pe(0x14C, 0x10B)], {}, "refused: .*a PE for 32-bit x86"),
        ([b"\xcf\xfa\xed\xfe"], {}, "refused: .*Mach-O"),
        ([b"\xca\xfe\xba\xbe\0\0\0\2"], {}, "refused: .*Mach-O"),
        ([RISC_V], {"decompiler": "native"}, "said: .*RISC-V"),
        ([RISC_V, X86], {}, "said: .*RISC-V"),
        ([X86, RISC_V], {}, None),
        ([pe(0x8664, 0x20B)], {}, None),
        ([RISC_V], {"decompiler": "ghidra"}, None),
        ([RISC_V], {"decompiler": "none"}, None),
        ([RISC_V], {"closed_book": True}, None),
        # Neither engine decompiles these.
        ([WASM, b"\xca\xfe\xba\xbe\0\0\0\x41", pe(0x14C, 0x10B, 1), elf(0x1234)], {}, None),
        ([b"", b"MZ is how this text starts", b"\x7fELF"], {}, None),
    ],
    ids=lambda value: "",
)
def test_a_main_file_that_only_the_full_ghidra_loads(tmp_path, contents, options, expected):
    files = {f"f{number}": tmp_path / str(number) for number in range(len(contents))}
    for path, content in zip(files.values(), contents, strict=True):
        path.write_bytes(content)
    prepared, said = SimpleNamespace(task=SimpleNamespace(id="t"), files=files, decompile=None), []
    try:
        preflight.check_task(setup(**options), prepared, lambda line: said.append(f"said: {line}"))
    except UsageError as error:
        said.append(f"refused: {error}")
    assert len(said) == bool(expected)
    assert all(re.match(f"{expected}.*--decompiler ghidra", line) for line in said)


def test_the_headers_are_read_as_the_native_loader_reads_them(tmp_path):
    for content in (elf(machine, order) for machine in range(260) for order in "<>"):
        (tmp_path / "f").write_bytes(content)
        with pytest.raises(Unsupported) as refusal:  # at the latest, for it has no segment
            NativeEngine().load(ProgramSource("f", content))
        found = formats.identify(tmp_path / "f")
        assert bool(found and found.loads_natively) == ("ELF for" not in str(refusal.value))


def test_how_many_attempts_fit_goes_by_their_decompiler_and_agent(monkeypatch, tmp_path):
    monkeypatch.setattr(local, "_CGROUP", tmp_path)
    monkeypatch.setattr(local.os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(local.os, "cpu_count", lambda: 1000)
    monkeypatch.setattr(local.os, "sysconf", {"SC_PHYS_PAGES": 16, "SC_PAGE_SIZE": 1 << 30}.get)
    assert local.machine_capacity([setup()]) == 8
    assert local.machine_capacity([setup(), setup(decompiler="ghidra")]) == 3
    small = setup(agent="loop")
    assert (local.machine_capacity([small]), local.machine_capacity([small, setup()])) == (14, 8)
    monkeypatch.setattr(local.os, "sched_getaffinity", lambda _: range(3))
    assert (local.machine_capacity([small]), local.machine_capacity([small, setup()])) == (6, 3)
