"""The decompiler's real server on a socket, and the full Ghidra where there is one."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from nxrev_core.errors import UsageError
from nxrev_ghidra.errors import ToolError
from nxrev_runner.decompilers.ghidra import inside_server, installation
from support.command import wait_for

COMMAND = [sys.executable, "-m", "nxrev_ghidra"]


def full_ghidra():
    """Skips the test if it is absent. No test downloads it."""
    try:
        if installation.find() is None:
            pytest.skip(f"the full Ghidra is not installed; set {installation.VARIABLE}")
        return inside_server(print)
    except UsageError as error:
        pytest.skip(str(error))


@contextmanager
def serving(*arguments, **environment):
    with tempfile.TemporaryDirectory() as folder:  # short, as a socket's path must be
        socket = Path(folder, "mcp.sock")
        command = [*COMMAND, "--socket", socket, *arguments]
        server = subprocess.Popen(command, env={"TMPDIR": folder, **environment})
        try:
            wait_for(socket.exists)
            transport = httpx.HTTPTransport(uds=str(socket))
            with httpx.Client(
                transport=transport, base_url="http://127.0.0.1:8402", timeout=60
            ) as client:
                yield server, client
        finally:
            server.kill()
            server.wait()


def request(client, method, **params):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    accept = {"Accept": "application/json, text/event-stream"}
    return client.post("/mcp", json=message, headers=accept).json()["result"]


def call_over(client, tool, arguments):
    result = request(client, "tools/call", name=tool, arguments=arguments)
    if result["isError"]:
        raise ToolError(result["content"][0]["text"])
    return result["content"][0]["text"]
