"""`nxrev review`."""

from pathlib import Path
from typing import Annotated

import typer


def review(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Run folders or logs.")],
    blind: Annotated[
        bool, typer.Option("--blind", help="Re-judge a 10% sample with the verdicts hidden.")
    ] = False,
    seed: Annotated[int, typer.Option(metavar="N", help="Of the blind sample.")] = 0,
    again: Annotated[bool, typer.Option("--again", help="Also ask what is decided.")] = False,
) -> None:
    """Settle the audit's open cases, and approve proposed techniques."""
    from nxrev.render import review as render

    render.review(paths, blind=blind, seed=seed, again=again)
