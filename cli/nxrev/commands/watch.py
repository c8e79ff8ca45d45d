"""`nxrev watch`."""

from pathlib import Path
from typing import Annotated

import typer


def watch(
    runs: Annotated[Path, typer.Argument(metavar="[DIR]", help="The run folder.")] = Path("runs"),
) -> None:
    """Show the running attempts, live."""
    from nxrev.render.watch import draw
    from nxrev_runner.attempt.lookup import RunningAttempts

    draw(RunningAttempts(runs), runs)
