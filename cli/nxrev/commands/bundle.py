"""`nxrev bundle`."""

from pathlib import Path
from typing import Annotated

import typer

from nxrev.options import SweepFilter


def bundle(
    out: Annotated[Path, typer.Option(metavar="FILE.zip", help="The bundle.")],
    runs: Annotated[Path, typer.Argument(metavar="[DIR]", help="The run folder.")] = Path("runs"),
    sweep: SweepFilter = None,
) -> None:
    """Write one zip from which others get the leaderboard, with no flag in it."""
    from nxrev.render.terminal import say
    from nxrev_core.storage.places import expanded
    from nxrev_report import pipeline

    written = pipeline.bundle(expanded(runs), expanded(out), sweep or (), say)
    for reason, count in written.left_out.items():
        say(f"left out: {count:,} {reason}")
    say(f"bundle: {out} (attempts: {written.attempts:,})")
