"""`nxrev report`, and the report that ends a sweep: print the leaderboard and write the page."""

import os
from pathlib import Path

from nxrev.render import leaderboard
from nxrev.render.terminal import say, tell
from nxrev_core.storage import store
from nxrev_core.storage.places import expanded
from nxrev_report.attempts.disclosure import Disclosure
from nxrev_report.attempts.filters import AttemptFilters
from nxrev_report.bundles.archive import opened
from nxrev_report.html import page
from nxrev_report.pipeline import make_report
from nxrev_report.stats.document import Select
from nxrev_report.stats.notes import RESCORE_ADVICE
from nxrev_report.verification.manifest import read_manifest


def report(
    runs: Path,
    out: Path | None,
    filters: AttemptFilters,
    select: Select,
    disclosure: Disclosure,
    *,
    as_json: bool,
) -> None:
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
    _name(target, chosen=bool(out or beside))


def report_sweep(runs: Path) -> None:
    """Of the whole folder, so that the page shows the trend. The sweep has printed its table."""
    document, rows = make_report(runs, AttemptFilters(), "all", Disclosure(), say)
    for note in document.notes:
        if RESCORE_ADVICE in note:
            say(f"warning: {note}")
    target = page.place(runs, None, Disclosure())
    page.write(document, rows, target, Disclosure())
    _name(target, chosen=False)


def _name(target: Path, *, chosen: bool) -> None:
    if not chosen and target.name != page.PAGE:
        say(f"{target.with_name(page.PAGE)} is a page to publish, so it stays as it is")
    say(f"report: {target}")
