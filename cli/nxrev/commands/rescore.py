"""`nxrev rescore`."""

from pathlib import Path
from typing import Annotated

import typer

from nxrev.options import FAULT, BackendName


def rescore(
    runs: Annotated[Path, typer.Argument(metavar="[DIR]", help="The attempts.")] = Path("runs"),
    task: Annotated[
        list[Path] | None,
        typer.Option(metavar="FOLDER", help="Your own task, or a folder of them. Repeatable."),
    ] = None,
    backend: Annotated[BackendName, typer.Option(help="Where the grader runs.")] = BackendName.auto,
    as_json: Annotated[bool, typer.Option("--json", help="One line for each attempt.")] = False,
) -> None:
    """Check stored answers against today's keys."""
    from nxrev.render.rescore import rescore_runs

    if not rescore_runs(runs, task or [], backend.value, as_json=as_json):
        raise typer.Exit(FAULT)
