"""The full Java Ghidra, which runs in the box behind the same tools as the native one."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from nxrev_runner.decompilers.base import DECOMPILE, IMPORT, OUR_TOOLS
from nxrev_runner.decompilers.ghidra import installation, jdk
from nxrev_runner.sandbox.base import InsideServer

MEMORY = 3 << 30  # its heap of 2 GiB, the JVM itself, and its files in memory
_START_SECONDS = 3600  # for the analysis of all of a task's files


class FullDecompiler:
    name = "ghidra"
    tools = (DECOMPILE, IMPORT)

    @asynccontextmanager
    async def start(self, handout: dict[str, Path]) -> AsyncIterator[InsideServer]:
        # Only a cluster's worker has not downloaded it by now.
        yield await asyncio.to_thread(inside_server, lambda _: None)


def inside_server(say: Callable[[str], None]) -> InsideServer:
    """Downloads Ghidra if need be. Raises `UsageError` with what is lacking."""
    java = jdk.find(installation.java_needed())  # first, so that a lack of it costs no download
    home = installation.ensure(say)
    return InsideServer(
        OUR_TOOLS,
        ("--full",),
        tuple(map(str, (home, java, *jdk.linked_files(java)))),
        {installation.VARIABLE: str(home), "JAVA_HOME": str(java)},
        _START_SECONDS,
    )
