"""`nxrev shell`."""

import sys
from typing import Annotated

import typer

from nxrev.options import (
    BackendName,
    BackendOption,
    TaskOption,
)


def shell(
    task: TaskOption,
    backend: BackendOption = BackendName.auto,
    command: Annotated[
        str | None, typer.Option("-c", metavar="COMMAND", help="Run this and leave.")
    ] = None,
) -> None:
    """Open the agent's own shell on a task."""
    import asyncio

    from nxrev.render.terminal import say
    from nxrev_runner.sandbox import choose_backend
    from nxrev_tasks.library import find_task, prepare

    found = find_task(task)
    chosen = choose_backend(backend.value, say, agents=())
    files = prepare(found, say).files
    raise typer.Exit(
        asyncio.run(chosen.shell(files, command, sys.stdout.buffer, sys.stderr.buffer))
    )
