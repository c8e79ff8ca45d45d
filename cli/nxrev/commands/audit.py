"""`nxrev audit`."""

from pathlib import Path
from typing import Annotated

import typer

from nxrev.options import BaseUrlOption


def audit(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Attempts, logs, or folders of them.")
    ],
    judge: Annotated[
        list[str] | None, typer.Option(metavar="M", help="Also ask this model. Once or twice.")
    ] = None,
    base_url: BaseUrlOption = None,
    task: Annotated[
        list[Path] | None,
        typer.Option(metavar="FOLDER", help="A task of your own, for its key. Repeatable."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="One line for each run.")] = False,
    aggregates: Annotated[
        bool, typer.Option("--aggregates", help="All aggregates, as one JSON document.")
    ] = False,
    charts: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write them as charts.")
    ] = None,
) -> None:
    """Say where each flag came from."""
    from nxrev.render.audit import audit_runs

    status = audit_runs(
        paths,
        task or [],
        judge or [],
        base_url,
        as_json=as_json,
        aggregates=aggregates,
        page=charts,
    )
    raise typer.Exit(status)
