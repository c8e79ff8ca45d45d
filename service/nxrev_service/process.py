"""A service as a process: its arguments, its sockets and its end."""

import argparse
import asyncio
import os
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web

from nxrev_core import logs
from nxrev_core.records.control import SECRET_VARIABLE


def argument_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--runs", type=Path, required=True)
    parser.add_argument("--agent-socket", type=Path, required=True)
    parser.add_argument("--control-socket", type=Path, required=True)
    parser.add_argument(
        "--until-stdin-closes", action="store_true", help="end with the parent process"
    )
    return parser


def start_logging() -> None:
    """To stderr, which the runner reads."""
    logs.start_logging("%(levelname)s %(name)s: %(message)s")


def control_secret() -> str:
    """Taken out of the environment, so that no child process inherits it."""
    secret = os.environ.pop(SECRET_VARIABLE, "")
    if not secret:
        raise SystemExit(f"{SECRET_VARIABLE} is not set; let `nxrev run` start this service")
    return secret


@asynccontextmanager
async def listening(app: web.Application, socket: Path) -> AsyncIterator[None]:
    """Serve `app`. A handler is cancelled as soon as its client hangs up."""
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.UnixSite(runner, socket, backlog=1024).start()
        socket.chmod(0o666)  # its folder decides who gets in; a client may be another user
        yield
    finally:
        await runner.cleanup()


async def until_told_to_stop(*, watch_stdin: bool) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)

    def stop_at_end_of_input() -> None:
        if not os.read(0, 4096):
            loop.remove_reader(0)
            stop.set()

    if watch_stdin:
        loop.add_reader(0, stop_at_end_of_input)
    await stop.wait()
