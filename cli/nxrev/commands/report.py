"""`nxrev report`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from nxrev.options import (
    ModelFilter,
    NoTranscriptsOption,
    ScriptedOption,
    ShowFlagsOption,
    ShowSeedsOption,
    SinceFilter,
    SuiteFilter,
    SweepFilter,
)


def report(
    runs: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="The run folder, or a bundle.")
    ] = Path("runs"),
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="The page.  [default: DIR/report.html]")
    ] = None,
    sweep: SweepFilter = None,
    since: SinceFilter = None,
    suite: SuiteFilter = None,
    model: ModelFilter = None,
    scripted: ScriptedOption = False,
    select: Annotated[
        Literal["all", "best"],
        typer.Option(case_sensitive=False, help="Which attempts count. The best flatter."),
    ] = "all",
    show_flags: ShowFlagsOption = False,
    show_seeds: ShowSeedsOption = False,
    no_transcripts: NoTranscriptsOption = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print every number as JSON.")] = False,
) -> None:
    """Print the leaderboard, and write the dashboard."""
    from nxrev.render import report as render
    from nxrev_report.attempts.disclosure import Disclosure
    from nxrev_report.attempts.filters import filters_from

    render.report(
        runs,
        out,
        filters_from(sweep, since, suite, model, scripted=scripted),
        select,
        Disclosure(transcripts=not no_transcripts, flags=show_flags, seeds=show_seeds),
        as_json=as_json,
    )
