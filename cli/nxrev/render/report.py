"""`nxrev report`: audit what is not yet audited, write the page, and print the leaderboard."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from nxrev.render import leaderboard
from nxrev.render.terminal import say, tell
from nxrev.report_filters import shadows, suite
from nxrev_audit.pipeline import current_audits
from nxrev_core.storage import store
from nxrev_core.storage.places import expanded
from nxrev_core.storage.sweeps import Sweep, read_sweeps
from nxrev_report.attempts.disclosure import Disclosure
from nxrev_report.attempts.loading import AttemptFilters, AttemptRow, survey
from nxrev_report.html import page
from nxrev_report.stats.document import ReportDocument, Select
from nxrev_tasks.suites import SUITES


def report(
    runs: Path,
    out: Path | None,
    filters: AttemptFilters,
    select: Select,
    disclosure: Disclosure,
    *,
    as_json: bool,
) -> None:
    runs = expanded(runs)
    target = page.place(runs, out and expanded(out), disclosure)
    found, rows = _computed(runs, filters, select, disclosure)
    if as_json:
        tell(store.encode(found).decode(), end="")
    else:
        tell("\n".join(leaderboard.lines(found)))
    if out is None and not os.access(runs, os.W_OK):
        say(f"nxrev: {runs} is read-only, so no page was written; give --out FILE.html")
        return
    page.write(found, rows, target, disclosure)
    _name(target, chosen=out is not None)


def report_sweep(runs: Path) -> None:
    """Of the whole folder, so that the page shows the trend. The sweep has printed its table."""
    target = page.place(runs, None, Disclosure())
    page.write(*_computed(runs, AttemptFilters(), "all", Disclosure()), target, Disclosure())
    _name(target, chosen=False)


def _name(target: Path, *, chosen: bool) -> None:
    if not chosen and target.name != page.PAGE:
        say(f"{target.with_name(page.PAGE)} is a page to publish, so it stays as it is")
    say(f"report: {target}")


def _computed(
    runs: Path, filters: AttemptFilters, select: Select, disclosure: Disclosure
) -> tuple[ReportDocument, list[AttemptRow]]:
    loaded = survey(runs, filters, say, show_seeds=disclosure.seeds)
    from nxrev_report.stats.building import build  # SciPy is slow to import, and a refusal is quick

    names = {row.attempt.sweep for row in loaded.rows}
    stored = read_sweeps(runs, lambda problem: say(f"nxrev: skipped: {problem}"))
    manifests = [each for each in stored if loaded.rows[0].hidden.in_text(each.name) in names]
    loaded = replace(loaded, rows=list(audited(loaded.rows, manifests)))
    planned = sorted({name for each in manifests for name in each.suites if name in SUITES})
    suites = filters.suites or tuple(map(suite, planned))
    found = build(
        runs, loaded, filters, select, manifests=manifests, suites=suites, shadows=shadows
    )
    return found, loaded.rows


def audited(rows: Sequence[AttemptRow], manifests: Sequence[Sweep]) -> Iterator[AttemptRow]:
    audits = current_audits(rows, manifests, say)
    return (replace(row, audit=audit) for row, audit in zip(rows, audits, strict=True))
