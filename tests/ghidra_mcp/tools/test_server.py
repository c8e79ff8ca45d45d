import asyncio
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from mcp import Client, StdioServerParameters

from nxrev_ghidra.errors import ToolError
from nxrev_ghidra.tools import registry
from nxrev_ghidra.tools.server import _mcp_server
from support.ghidra.server import COMMAND, request, serving

ARGUMENTS = {
    "overview": "offset",
    "list_functions": "offset limit",
    "search_functions_by_name": "query offset limit",
    "decompile_function": "address name offset",
    "disassemble_function": "address offset",
    "disassemble_range": "start_address end_address length limit",
    "get_function_xrefs": "name offset limit",
    "get_callee": "address offset",
    "get_xrefs_to": "address offset limit",
    "list_segments": "offset limit",
    "list_imports": "offset limit",
    "list_strings": "offset limit filter",
    "get_bytes": "address size",
    "search_bytes": "pattern offset limit",
    "create_function": "address name",
    "rename_function": "new_name address old_name",
    "rename_variable": "function_name old_name new_name",
    "set_function_prototype": "function_address prototype",
}


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return result


def decompile_main(client):
    result = request(client, "tools/call", name="decompile_function", arguments={"name": "main"})
    return result["isError"], result["content"][0]["text"]


def status(pid):
    """State, parent; or None once the process is gone."""
    with suppress(OSError):
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
        return None if state == "Z" else (state, int(parent))


def freeze_decompiler(parent):
    """Stop the parent's decompiler once it is at work, and return its pid."""

    def find():
        for pid in (int(path.name) for path in Path("/proc").glob("[0-9]*")):
            with suppress(OSError):
                ours = (status(pid) or "  ")[1] == parent
                if ours and "libreoxide" in Path(f"/proc/{pid}/maps").read_text():
                    return pid
        return None

    pid = wait_for(find)
    os.kill(pid, signal.SIGSTOP)
    return pid


def until_failure(work):
    """Keeps a decompiler running, so that a slow test cannot miss it."""
    while not (result := work())[0]:
        pass
    return result[1]


def test_socket_server_from_start_through_a_crash_to_sigterm(programs):
    with ThreadPoolExecutor() as pool, serving(programs / "pie") as (server, client):
        assert client.get("/health").status_code == 200
        listed = request(client, "tools/list")["tools"]
        offered = {tool["name"]: " ".join(tool["inputSchema"]["properties"]) for tool in listed}
        assert offered.pop("import_program") == "binary_path language base_address"
        assert offered == {name: f"target {rest}" for name, rest in ARGUMENTS.items()}

        pending = pool.submit(until_failure, lambda: decompile_main(client))
        child = freeze_decompiler(server.pid)
        assert client.get("/health").status_code == 200  # a stuck call holds up no other
        os.kill(child, signal.SIGKILL)
        assert pending.result().startswith("The decompiler failed on main: it crashed")
        failed, code = decompile_main(client)
        assert not failed
        assert "int main(" in code

        pool.submit(until_failure, lambda: decompile_main(client))
        child = freeze_decompiler(server.pid)
        server.terminate()
        assert server.wait(30) == 0
        wait_for(lambda: status(child) is None)


def test_a_hung_decompiler_is_ended_and_the_next_call_works(call, monkeypatch):
    def attempt():
        try:
            return False, call("decompile_function", name="main")
        except ToolError as error:
            return True, str(error)

    attempt()
    with ThreadPoolExecutor() as pool, monkeypatch.context() as patch:
        patch.setattr(registry, "CALL_SECONDS", 3)
        pending = pool.submit(until_failure, attempt)
        child = freeze_decompiler(os.getpid())
        assert pending.result().startswith("The decompiler failed on main: it ran out of time")
    assert status(child) is None
    assert "int main(" in attempt()[1]


@pytest.mark.parametrize(("seconds", "expected"), [(50, []), (0, ["overview"])])
def test_a_call_that_takes_all_its_time_is_noted_for_the_runner(monkeypatch, seconds, expected):
    monkeypatch.setattr("nxrev_ghidra.tools.server.CALL_SECONDS", seconds)
    monkeypatch.setattr("nxrev_ghidra.tools.server.call_tool", lambda *_: "")
    workspace, timed_out = SimpleNamespace(engine=SimpleNamespace(version="1")), []

    async def session():
        async with Client(_mcp_server(workspace, timed_out)) as client:
            await client.call_tool("overview", {})

    asyncio.run(session())
    assert timed_out == expected


def test_health_says_why_the_decompiler_does_not_work(programs, tmp_path):
    (tmp_path / "reoxide").mkdir()
    (tmp_path / "reoxide/__init__.py").touch()
    with serving(programs / "pie", PYTHONPATH=str(tmp_path)) as (_, client):
        response = client.get("/health")
    assert response.status_code == 500
    assert "libreoxide.so: cannot open" in response.text


def test_stdio_with_the_official_client(programs):
    async def session():
        server = StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], str(programs)])
        async with Client(server) as client:
            return await client.call_tool("get_bytes", {"target": "pie", "address": "key"})

    assert "91 02 f3 84" in asyncio.run(session()).content[0].text


@pytest.mark.slow
def test_a_missing_file_is_one_line(tmp_path):
    ended = subprocess.run([*COMMAND, tmp_path / "absent"], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr.count("\n")) == (2, 1)
    assert "absent: No such file" in ended.stderr


def test_importing_the_package_loads_no_library():
    check = "import sys, nxrev_ghidra; assert not {'mcp', 'capstone', 'elftools'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.slow
def test_it_starts_without_the_c_parser_and_serves_with_the_collector_on(tmp_path):
    check = (
        "import gc, sys; from nxrev_ghidra.__main__ import main; main();"
        "assert gc.isenabled() and 'pycparser' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", check, tmp_path], input=b"", check=True)
