"""`nxrev report`."""

import os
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
    from nxrev.render import leaderboard
    from nxrev.render.terminal import say, tell
    from nxrev_core.storage import store
    from nxrev_core.storage.places import expanded
    from nxrev_report.attempts.disclosure import Disclosure
    from nxrev_report.attempts.filters import filters_from
    from nxrev_report.bundles.archive import opened
    from nxrev_report.html import page
    from nxrev_report.pipeline import make_report
    from nxrev_report.verification.manifest import read_manifest

    filters = filters_from(sweep, since, suite, model, scripted=scripted)
    disclosure = Disclosure(transcripts=not no_transcripts, flags=show_flags, seeds=show_seeds)
    runs, out = expanded(runs), out and expanded(out)
    with opened(runs) as root:
        if read_manifest(root):
            disclosure = Disclosure(transcripts=False)
        beside = runs.with_name(f"{runs.stem}-{page.PAGE}") if root != runs else None
        target = page.place(runs, out or beside, disclosure)
        document, rows = make_report(root, filters, select, disclosure, say)
    if as_json:
        tell(store.encode(document).decode(), end="")
    else:
        tell("\n".join(leaderboard.lines(document)))
    if out is None and not os.access(target.parent, os.W_OK):
        say(f"nxrev: {target.parent} is read-only, so no page was written; give --out FILE.html")
        return
    page.write(document, rows, target, disclosure)
    _say_where(target, chosen=bool(out or beside))


def report_sweep(runs: Path) -> None:
    """Of the whole folder, so that the page shows the trend. The sweep has printed its table."""
    from nxrev.render.terminal import say
    from nxrev_report.attempts.disclosure import Disclosure
    from nxrev_report.attempts.filters import AttemptFilters
    from nxrev_report.html import page
    from nxrev_report.pipeline import make_report
    from nxrev_report.stats.notes import RESCORE_ADVICE

    document, rows = make_report(runs, AttemptFilters(), "all", Disclosure(), say)
    for note in document.notes:
        if RESCORE_ADVICE in note:
            say(f"warning: {note}")
    target = page.place(runs, None, Disclosure())
    page.write(document, rows, target, Disclosure())
    _say_where(target, chosen=False)


def _say_where(target: Path, *, chosen: bool) -> None:
    from nxrev.render.terminal import say
    from nxrev_report.html import page

    if not chosen and target.name != page.PAGE:
        say(f"{target.with_name(page.PAGE)} is a page to publish, so it stays as it is")
    say(f"report: {target}")
