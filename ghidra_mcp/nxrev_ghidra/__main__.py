"""python -m nxrev_ghidra [--socket PATH] [--work FOLDER] [--full] FOLDER_OR_FILE..."""

import argparse
import asyncio
import gc
import os
import signal
from pathlib import Path
from tempfile import TemporaryDirectory

from nxrev_ghidra.protocol import DecompilerEngine


def _engine(scratch: TemporaryDirectory[str] | None) -> DecompilerEngine:
    """Only the full one writes files. Neither needs the other's libraries."""
    if scratch:
        from nxrev_ghidra.full.engine import FullEngine

        return FullEngine(Path(scratch.name))
    from nxrev_ghidra.native.adapter import NativeEngine

    return NativeEngine()


def main() -> None:
    parser = argparse.ArgumentParser("nxrev_ghidra", description="Ghidra's decompiler over MCP.")
    parser.add_argument("--socket", type=Path, help="serve HTTP on this Unix socket, not stdio")
    parser.add_argument("--work", type=Path, help="the folder that import_program reads")
    parser.add_argument("--work-as", type=Path, help="the client's name for that folder")
    parser.add_argument(
        "--full", action="store_true", help="the full Ghidra of GHIDRA_INSTALL_DIR and JAVA_HOME"
    )
    parser.add_argument("paths", type=Path, nargs="+", metavar="FOLDER_OR_FILE")
    options = parser.parse_args()
    work = {options.work_as or options.work.resolve(): options.work} if options.work else {}
    scratch = (
        TemporaryDirectory(prefix="nxrev-ghidra-", ignore_cleanup_errors=True)
        if options.full
        else None
    )

    def leave(*_: object) -> None:
        """Nothing here is worth waiting for, and the kernel ends the decompilers with us."""
        if options.socket and options.socket.is_socket():
            options.socket.unlink()
        if scratch:
            scratch.cleanup()
        os._exit(0)

    signal.signal(signal.SIGTERM, leave)
    signal.signal(signal.SIGINT, leave)
    gc.disable()  # what imports make stays, and searching it for garbage would slow the start
    from nxrev_ghidra.tools.workspace import Workspace, in_background

    try:
        workspace = Workspace(_engine(scratch), options.paths, work)
        self_check = in_background(workspace.get_ready) if options.socket else None
        from nxrev_ghidra.tools import server  # most of the start, in which the self-check runs

        gc.freeze()
        gc.enable()
        if self_check:
            asyncio.run(server.serve_socket(workspace, options.socket, self_check))
        else:
            asyncio.run(server.serve_stdio(workspace))
            leave()  # a JVM would wait for its threads
    except OSError as error:
        place = error.filename or options.socket
        parser.exit(2, f"nxrev_ghidra: cannot use {place}: {error.strerror or error}\n")


if __name__ == "__main__":
    main()
