"""`nxrev verify`."""

from pathlib import Path
from typing import Annotated

import typer

from nxrev.options import FAULT, ShowSeedsOption


def verify(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A run folder or a bundle.")],
    task: Annotated[
        list[Path] | None,
        typer.Option(metavar="FOLDER", help="Your own task, or a folder of them. Repeatable."),
    ] = None,
    show_seeds: ShowSeedsOption = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print every finding as JSON.")] = False,
) -> None:
    """Derive each result again, and name every mismatch."""
    from nxrev.render.terminal import tell
    from nxrev.render.verify import lines
    from nxrev_core.storage import store
    from nxrev_core.storage.places import expanded
    from nxrev_report import pipeline

    found = pipeline.verify(expanded(path), task or (), show_seeds=show_seeds)
    tell(store.encode(found).decode().rstrip() if as_json else "\n".join(lines(found)))
    if not found.ok:
        raise typer.Exit(FAULT)
