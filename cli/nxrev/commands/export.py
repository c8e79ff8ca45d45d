"""`nxrev export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from nxrev.options import (
    ModelFilter,
    NoTranscriptsOption,
    ScriptedOption,
    ShowFlagsOption,
    SinceFilter,
    SuiteFilter,
    SweepFilter,
)


def export(
    kind: Annotated[
        Literal["atif", "inspect", "csv"],
        typer.Option("--format", case_sensitive=False, help="What to write."),
    ],
    out: Annotated[Path, typer.Option(metavar="PATH", help="A file for csv, else a folder.")],
    runs: Annotated[Path, typer.Argument(metavar="[DIR]", help="The run folder.")] = Path("runs"),
    sweep: SweepFilter = None,
    since: SinceFilter = None,
    suite: SuiteFilter = None,
    model: ModelFilter = None,
    scripted: ScriptedOption = False,
    show_flags: ShowFlagsOption = False,
    no_transcripts: NoTranscriptsOption = False,
) -> None:
    """Write attempts as ATIF, Inspect logs or CSV."""
    from nxrev.render import export as render
    from nxrev.report_filters import filters_from

    filters = filters_from(sweep, since, suite, model, scripted=scripted)
    render.export(runs, kind, out, filters, transcripts=not no_transcripts, show_flags=show_flags)
