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
    from nxrev.render.terminal import ask, say, tell
    from nxrev_audit import pipeline
    from nxrev_audit.formats import find_logs
    from nxrev_core.errors import UsageError
    from nxrev_core.storage.places import expanded

    logs = list(find_logs(map(expanded, paths)))
    if not pipeline.review(logs, ask, tell, say, blind_seed=seed if blind else None, again=again):
        names = ", ".join(map(str, paths))
        raise UsageError(f"there is no run to review in {names}; give a run folder or a log")
