"""Another Ghidra MCP server in our server's place: its command, and its life for one attempt."""

import asyncio
import os
import shlex
import shutil
import signal
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from nxrev_core.api_keys import environment_without_keys
from nxrev_core.errors import UsageError
from nxrev_runner.decompilers.base import DECOMPILE
from nxrev_runner.sandbox.base import OutsideServer
from nxrev_runner.sandbox.child_process import STOP_SECONDS, child
from nxrev_runner.sandbox.temporary_folders import socket_folder

VARIABLE = "NXREV_GHIDRA_SERVER"
FILES, FOLDER = "{files}", "{folder}"


@dataclass(frozen=True)
class ExternalDecompiler:
    command: tuple[str, ...]
    name = "external"
    tools = (DECOMPILE,)

    def start(self, handout: dict[str, Path]) -> AbstractAsyncContextManager[OutsideServer]:
        return serving(self.command, handout)


def chosen_command() -> tuple[str, ...] | None:
    """The user's command line with its placeholders still in it, or None for our own server."""
    try:
        words = shlex.split(os.environ.get(VARIABLE, ""))
    except ValueError as error:
        raise UsageError(f"{VARIABLE} is no command line: {error}; check its quotes") from None
    if not words:
        return None
    if not any(FILES in word or FOLDER in word for word in words[1:]):
        raise UsageError(f"{VARIABLE} does not pass the handout on; put {FILES} or {FOLDER} in it")
    if (program := shutil.which(words[0])) is None:
        raise UsageError(f"{VARIABLE} starts with {words[0]!r}, which is no program; give its path")
    return (str(Path(program).absolute()), *words[1:])


def fill_in(command: tuple[str, ...], folder: Path, files: list[Path]) -> list[str]:
    """A word that holds `{files}` is repeated for each file."""
    words = []
    for word in command:
        parts = [part.replace(FOLDER, str(folder)) for part in word.split(FILES)]
        words += [str(file).join(parts) for file in files] if FILES in word else parts
    return words


@asynccontextmanager
async def serving(
    command: tuple[str, ...], handout: dict[str, Path]
) -> AsyncIterator[OutsideServer]:
    """Entered once the server has listed its tools. Leaving it ends the server's process group."""
    # Here, since the MCP SDK takes a second to import.
    from nxrev_runner.decompilers.external.client import connected

    with socket_folder() as private:  # which the next command removes, should this one be killed
        folder = private / "task"
        files = await asyncio.to_thread(_copy, handout, folder)
        with ExitStack() as last:
            # Not in the user's folder, whose `.env` many servers would load.
            async with child(
                fill_in(command, folder, files), environment_without_keys(), private
            ) as server:
                signal_group = partial(_signal_group, server.process.pid)
                last.callback(signal_group, signal.SIGKILL)
                try:
                    async with connected(server, VARIABLE, Path(command[0]).name) as decompiler:
                        yield decompiler
                finally:
                    # Its input closes now. MCP asks for SIGTERM between that and SIGKILL.
                    later = asyncio.get_running_loop().call_later
                    last.callback(later(STOP_SECONDS / 2, signal_group, signal.SIGTERM).cancel)


def _signal_group(leader: int, number: signal.Signals) -> None:
    with suppress(OSError):
        os.killpg(leader, number)


def _copy(handout: dict[str, Path], folder: Path) -> list[Path]:
    """The copies are not executable."""
    folder.mkdir()
    for name, original in handout.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, folder / name)
    return [folder / name for name in handout]
