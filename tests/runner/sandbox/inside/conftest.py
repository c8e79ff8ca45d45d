import asyncio
import io
import platform
import subprocess
import sys
import threading
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NamedTuple

import pytest
from elftools.elf.elffile import ELFFile

from nxrev_runner.sandbox import choose_backend
from nxrev_runner.sandbox.base import InsideServer


class Ran(NamedTuple):
    status: int
    output: str


@pytest.fixture(scope="session")
def markers(tmp_path_factory):
    """A folder whose task/ holds the marker program in every form."""
    task = tmp_path_factory.mktemp("markers") / "task"
    task.mkdir()
    forms = {
        "program": ["gnu"],
        "library.so": ["gnu", "-shared", "-fPIC"],
        "static": ["none", "-nostdlib", "-static", "-DFREESTANDING", "-fno-stack-protector"],
    }
    for name, (libc, *options) in forms.items():
        target = f"{platform.machine()}-linux-{libc}"
        source = Path(__file__).with_name("marker.c")
        compiler = [sys.executable, "-m", "ziglang", "cc", "-Os", "-target", target]
        subprocess.run([*compiler, *options, source, "-o", task / name], check=True)
    with (task / "static").open("rb") as file:
        (task / "code").write_bytes(ELFFile(file).get_section_by_name("marker_code").data())
    return task.parent


@pytest.fixture(scope="session")
def shell(shared_box):
    """Runs a command."""
    box, wait = shared_box

    def run(command):
        said = io.BytesIO()
        status = wait(box.run_command(command, said, said))
        return Ran(status, said.getvalue().decode(errors="replace"))

    return run


@pytest.fixture(scope="session")
def shared_box(backend, markers, tmp_path_factory):
    """One whole box, which these tests share as an agent's commands do, and a way to await it."""
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    def wait(work):
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    chosen = choose_backend(backend, print)
    chosen.prepare()
    runs = tmp_path_factory.mktemp("runs")
    handout = {file.name: file for file in (markers / "task").iterdir()}
    try:
        services = wait(stack.enter_async_context(chosen.services(runs, "control-secret")))
        box = wait(stack.enter_async_context(services.box(handout, InsideServer())))
        yield box, wait
    finally:
        wait(stack.aclose())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
