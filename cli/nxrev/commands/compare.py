"""`nxrev compare`."""

from pathlib import Path
from typing import Annotated

import typer

from nxrev.options import WORSE, ShowSeedsOption


def compare(
    runs: Annotated[Path, typer.Argument(metavar="[DIR]", help="The run folder.")] = Path("runs"),
    baseline: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The earlier sweep.  [default: the last one like it]"),
    ] = None,
    sweep: Annotated[
        str | None, typer.Option(metavar="NAME", help="The sweep to judge.  [default: the latest]")
    ] = None,
    show_seeds: ShowSeedsOption = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print it as one JSON object.")] = False,
) -> None:
    """Compare two sweeps. Exits 3 if a model got worse."""
    from nxrev.render.compare import lines
    from nxrev.render.terminal import say, tell
    from nxrev_core.storage import store
    from nxrev_core.storage.places import expanded
    from nxrev_report.attempts.disclosure import Disclosure
    from nxrev_report.pipeline import compare_sweeps

    found = compare_sweeps(expanded(runs), baseline, sweep, Disclosure(seeds=show_seeds), say)
    tell(store.encode(found).decode().rstrip() if as_json else "\n".join(lines(found)))
    if found.worse:
        raise typer.Exit(WORSE)
