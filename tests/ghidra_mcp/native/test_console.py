"""The contract with libreoxide, whose symbols and console are no official interface."""

import time
from dataclasses import replace
from importlib.metadata import version

import pytest

from nxrev_ghidra import ENGINE
from nxrev_ghidra.errors import ToolError
from nxrev_ghidra.native.adapter import NativeEngine
from nxrev_ghidra.native.analysis import libc
from nxrev_ghidra.native.arch import x86
from nxrev_ghidra.native.engine import console, decompiler
from nxrev_ghidra.native.engine.ctext import alias
from nxrev_ghidra.native.image import (
    LINUX_AARCH64,
    LINUX_X86_64,
    WINDOWS_X86_64,
    LoadedImage,
)
from nxrev_ghidra.records import Segment
from nxrev_ghidra.tools.workspace import Workspace

# mov eax, [0x2000]; ret
IMAGE = LoadedImage(
    LINUX_X86_64,
    [
        Segment(0x1000, 8, bytearray.fromhex("8b042500200000 c3")),
        Segment(0x2000, 4, bytearray.fromhex("78563412")),
    ],
    x86,
)


def run(commands, image=IMAGE):
    return console.run(image, commands, time.monotonic() + 60)


def test_the_engine_names_the_installed_versions():
    for package in ("reoxide", "pypcode", "capstone", "pycxxfilt"):
        assert f"{package} {version(package)}" in ENGINE


def test_the_console_sees_our_memory_and_replies_to_each_command():
    *setup, missing, loaded, done, code = run(
        [
            *("option readonly on", "readonly [ram,0x2000,4]", "map function 0x1000 probe"),
            *("load function absent", "load function probe", "decompile", "print C"),
        ]
    )
    assert not any(map(console.error_in, [*setup, loaded, done]))
    assert "absent" in console.error_in(missing)
    assert " probe(void)" in code
    assert "return 0x12345678;" in code


@pytest.mark.slow
@pytest.mark.parametrize("platform", [LINUX_AARCH64, WINDOWS_X86_64])
def test_every_prototype_is_accepted(platform):
    commands = [f"parse line {typedef}" for typedef in libc.typedefs(platform)]
    signatures = {found[:2] for found in libc.declarations(platform.is_windows).values()}
    for index, signature in enumerate(sorted(signatures)):
        address = 0x3000 + 4 * index
        commands.append(f"map function {address:#x} {alias(address)} nocode")
        commands.append(f"parse line extern {alias(address).join(signature)};")
    assert len(commands) > 2000
    replies = run(commands, replace(IMAGE, platform=platform))
    assert [(c, r) for c, r in zip(commands, replies, strict=True) if console.error_in(r)] == []


@pytest.mark.parametrize("target", ["pie", "noplt", "static"])
def test_every_declaration_is_accepted(programs, target):
    program = Workspace(NativeEngine(), [programs]).choose(target).start_analysis().result()
    commands = list(
        decompiler.FunctionScope(program, program.functions[program.main]).declarations()
    )
    assert list(filter(console.error_in, run(commands, program.image))) == []


@pytest.mark.parametrize(
    "command", ["load function a\nprint C", "load function a\tb", "source notes", "parse file a"]
)
def test_only_our_own_commands_pass(command):
    with pytest.raises(ValueError, match="not a command"):
        run([command])


def test_a_deadline_is_a_tool_error():
    with pytest.raises(ToolError, match="out of time"):
        console.run(IMAGE, ["option readonly on"], time.monotonic())
