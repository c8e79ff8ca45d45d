"""`nxrev export`."""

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
    show_seeds: ShowSeedsOption = False,
    no_transcripts: NoTranscriptsOption = False,
) -> None:
    """Write attempts as ATIF, Inspect logs or CSV."""
    from nxrev.render.export import exported
    from nxrev.render.terminal import say
    from nxrev_core.storage.places import expanded
    from nxrev_report import pipeline
    from nxrev_report.attempts.disclosure import Disclosure
    from nxrev_report.attempts.filters import filters_from

    filters = filters_from(sweep, since, suite, model, scripted=scripted)
    disclosure = Disclosure(transcripts=not no_transcripts, flags=show_flags, seeds=show_seeds)
    out = expanded(out)
    loaded, files = pipeline.export(expanded(runs), kind, out, filters, disclosure, say)
    exported(loaded, out, files, has_transcripts=disclosure.transcripts and kind != "csv")
