"""What the shell offers, what it hides, and that a command can hurt only itself."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from nxrev_core.storage.cache import cache_dir
from nxrev_runner.sandbox.base import Exit, Launch
from nxrev_runner.sandbox.inside import layout


def python(source):
    return f"python3 -c {shlex.quote(source)}"


TOOLS = {
    "file task/program": "ELF 64-bit",
    "strings task/program": "marker_code",
    "readelf -S task/program": ".init_array",
    "objdump -d task/static": "ret",
    "echo 1305a002 | xxd -r -p > code; objdump -D -b binary -m riscv code": "a0,42",
    "echo 2a00a0e3 | xxd -r -p > code; objdump -D -b binary -m arm code": "r0, #42",
    "echo 2402002a | xxd -r -p > code; objdump -D -b binary -m mips -EB code": "v0,42",
    python(
        "import numpy as n; n.fft.fft(n.random.rand(4)); print(n.linalg.solve([[2]], [84]))"
    ): "[42.]",
    "nm -D task/library.so": "T mark",
    "xxd -l 4 task/program": "7f45 4c46",
    "diff <(echo a) <(echo b) | awk '/>/ {print $2 $2}' > /dev/stdout": "bb",
    "mkdir -p a/b && echo moved > a/f && mv a/f a/b && cat a/b/f": "moved",
    python(
        "import z3; x = z3.BitVec('x', 8); s = z3.Optimize(); s.add(x * 3 == 21)\n"
        "s.minimize(x); s.set(timeout=60000); print(s.check(), s.model())"
    ): "sat [x = 7]",
    python("import z3; z3.BitVec('x', 8) + z3.BitVec('y', 16)"): "Z3Exception",
    python(
        "from capstone import *; print(next(Cs(CS_ARCH_X86, CS_MODE_64).disasm(b'\\x90', 0)))"
    ): "nop",
    python(
        "from elftools.elf.elffile import ELFFile; print(ELFFile.load_from_path('task/static')"
        ".header.e_type)"
    ): "ET_EXEC",
    python("import multiprocessing as m; print(m.Pool(2).map(abs, [-1, -2]))"): "[1, 2]",
    python("import hashlib, zlib, lzma, asyncio; print(asyncio.run(asyncio.sleep(0, 42)))"): "42",
}


@pytest.mark.parametrize("command", TOOLS, ids=lambda command: command[:40])
def test_tool_works(shell, command):
    assert TOOLS[command] in shell(command).output


def test_webassembly_can_be_read_and_not_run(shell):
    module = "0061736d01000000 0105016000017f 03020100 07050101660000 0a06010400412a0b"
    assert shell(f"echo {module} | xxd -r -p > f.wasm && wasm-validate f.wasm") == (0, "")
    readings = {
        "wasm2wat": "i32.const 42",
        "wasm-objdump -d": "i32.const 42",
        "wasm-decompile": "return 42",
        "wasm2c": "= 42u;",
    }
    for tool, words in readings.items():
        assert words in shell(f"{tool} f.wasm").output
    assert shell("which wasm-interp || which spectest-interp") == (1, "")


def test_starts_in_a_writable_folder_with_a_read_only_handout(shell):
    assert shell("pwd; echo kept > note; exit 3") == (3, "/work\n")
    assert shell("cat note").output == "kept\n"
    for change in ("echo >> task/code", "rm task/code", "chmod +x task/code", "mv task other"):
        assert shell(change).status != 0


def test_has_nothing_else_that_runs_code(shell):
    names = "cc gcc clang as ld gdb qemu-x86_64 node bun opencode perl zig"
    assert shell(f"for name in {names}; do command -v $name; done").output == ""
    assert shell("find / -name opencode -type f -not -path '/proc/*' 2>/dev/null").output == ""


def test_sees_nothing_of_the_machine_or_the_harness(shell):
    for path in (Path(__file__), cache_dir(), "/run/proxy/socket", "/run/grader/socket"):
        assert shell(f"test -e {shlex.quote(str(path))}").status == 1
    search = "find / -path /proc -prune -o \\( -name 'nxrev_*' -o -name '*.toml' \\) -printf '%f '"
    assert shell(f"{search} 2>/dev/null").output.split() == ["nxrev_runner"]  # the box's scripts
    seen = shell("env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline").output
    assert "shell_server" in seen
    assert not any(word in seen for word in ("control-secret", "agent_init", "nxrev_proxy"))


@pytest.mark.parametrize(
    "command",
    [
        python("import socket; socket.socket()"),
        python("import socket; socket.socket(socket.AF_UNIX)"),
        python("import resource as r; r.prlimit(1, r.RLIMIT_NOFILE, (1, 1))"),
        python("import ctypes; exit(ctypes.CDLL(None).unshare(0x10000000))"),
        python("import ctypes; exit(ctypes.CDLL(None).ptrace(0, 0, 0, 0))"),
        python("import os; os.mkfifo('pipe')"),
        "ln -s /home/agent link",
        "chmod 666 /dev/null",
        "readlink /proc/1/fd/0",
    ],
    ids=lambda command: command[-40:],
)
def test_is_refused(shell, command):
    assert shell(command).status not in (0, 127)


@pytest.mark.parametrize(
    ("command", "told"),
    [
        ("kill -9 -1; kill -9 1; kill -INT 1; kill -STOP 1; kill -9 $$", ""),
        ("for i in $(seq 2000); do sleep 60 & done; wait", "processes"),
        # Each process forks two more, to 1,023 in all should nothing end them.
        ("f() { (($1)) || exec sleep 60; f $(($1-1)) & f $(($1-1)) & wait; }; f 9", "processes"),
        ("yes", "printed more than"),
        (python("b'x' * (5 << 30)"), "MemoryError"),
        (
            python("import mmap; m = mmap.mmap(-1, 5 << 30); m[::4096] = b'x' * (5 << 18)")
            + " && sleep 60",
            "of memory",
        ),
        ("for n in 1 2 3; do head -c 250M /dev/zero > $n; done; rm 1 2 3", "No space left"),
        ("truncate -s 1T sparse; rm sparse", "size limit"),
        ("rm -rf /run/link/*; chmod 0 /work /tmp", ""),
    ],
    ids=["kill", "fork", "bomb", "print", "allocate", "share", "fill", "sparse", "chmod"],
)
def test_a_greedy_command_ends_only_itself(shell, command, told):
    assert told in shell(command).output
    assert shell("echo /proc/[0-9]* | wc -w > count; cat count").output in ("2\n", "3\n", "4\n")


def test_a_detached_process_ends_with_its_command(shell):
    detach = python("import os, time; os.fork() or (os.setsid(), time.sleep(600))")
    assert shell(f"{detach}; nohup sleep 600 & echo started") == (0, "started\n")
    assert shell("cat /proc/[0-9]*/comm").output.split() == ["python3", "cat"]


def test_the_time_that_a_command_waits_for_a_processor_is_given_back(shared_box):
    box, wait = shared_box
    spin = "import time\nwhile time.process_time() < 0.7: pass"
    command = (layout.SHELL, "-c", python(spin))

    async def as_an_agent():
        launch = Launch(command, {layout.TIMEOUT_VARIABLE: "1800"}, "")
        return [item async for item in box.run_agent(launch)]

    others = [
        subprocess.Popen(
            [sys.executable, "-S", "-c", spin.replace("0.7", "2")], start_new_session=True
        )
        for _ in range(4 * len(os.sched_getaffinity(0)))
    ]
    try:
        assert wait(as_an_agent()) == [Exit(0, "")]
    finally:
        for other in others:
            other.kill()
            other.wait()
    assert box.health().shell_cpu_wait > 0
