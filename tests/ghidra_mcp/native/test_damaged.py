"""Truncated and corrupted programs get an answer or a tool error, never a crash or a hang."""

import asyncio
import sys

import pytest
from mcp import Client, StdioServerParameters

from support.ghidra.damage import damaged, troubles


@pytest.mark.parametrize("name", ["pie", "sectionless"])
def test_no_tool_meets_an_unforeseen_error_or_its_deadline(programs, tmp_path, caplog, name):
    assert troubles(programs / name, tmp_path, caplog) == []


def test_the_server_still_serves_a_sound_file_among_damaged_ones(programs, tmp_path):
    content = (programs / "stripped").read_bytes()
    files = {f"copy{seed}": damaged(content, seed) for seed in range(100, 102)}
    files |= {"magic": content[:4], "header": content[:64], "empty": b"", "sound": content}
    for name, each in files.items():
        (tmp_path / name).write_bytes(each)
    arguments = ["-m", "nxrev_ghidra", str(tmp_path)]

    async def ask():
        async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:
            return [
                await client.call_tool("decompile_function", {"name": "main", "target": name})
                for name in files
            ]

    *others, sound = asyncio.run(ask())
    assert all(result.content[0].text for result in others)
    assert not sound.is_error
    assert " main(" in sound.content[0].text
