import asyncio
import sys

from mcp import Client, StdioServerParameters

from nxrev.commands import ghidra
from nxrev.main import invoke


def test_it_serves_a_client_on_stdio(tmp_path):
    (tmp_path / "-notes").write_text("No program.")
    arguments = ["-m", "nxrev", "ghidra", "--", "-notes"]
    command = StdioServerParameters(command=sys.executable, args=arguments, cwd=tmp_path)

    async def ask():
        async with Client(command) as client:
            return await client.call_tool("list_functions", {})

    assert "-notes" in asyncio.run(ask()).content[0].text


def test_a_machine_without_the_wheel_gets_one_line(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(ghidra, "find_spec", lambda _: None)
    assert invoke(["ghidra", str(tmp_path)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "Linux" in line
