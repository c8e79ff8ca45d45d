"""`nxrev verify`."""

from pathlib import Path
from typing import Annotated

import typer

from nxrev.options import FAULT


def verify(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A run folder or a bundle.")],
    task: Annotated[
        list[Path] | None,
        typer.Option(metavar="FOLDER", help="Your own task, or a folder of them. Repeatable."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every finding as JSON.")] = False,
) -> None:
    """Derive each result again, and name every mismatch."""
    from nxrev.render.terminal import tell
    from nxrev_core.storage import store
    from nxrev_core.storage.places import expanded
    from nxrev_report.bundles.archive import opened
    from nxrev_report.verification import summary, verifier

    with opened(expanded(path)) as root:
        found = summary.summarised(verifier.verify(root, task or ()), path)
    tell(store.encode(found).decode().rstrip() if as_json else "\n".join(summary.lines(found)))
    if not found.ok:
        raise typer.Exit(FAULT)
