"""`nxrev export`: attempts in the formats of other tools."""

import sys
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

from nxrev.render.report import audited
from nxrev.render.terminal import say
from nxrev.report_filters import shadows
from nxrev_core.errors import UsageError
from nxrev_core.storage.places import expanded
from nxrev_core.storage.sweeps import read_sweeps
from nxrev_report.attempts.disclosure import Disclosure
from nxrev_report.attempts.loading import AttemptFilters, survey
from nxrev_report.exports import atif, csv_table
from nxrev_report.exports.content import ExportOptions, Subject, subjects_of


def export(
    runs: Path, kind: str, out: Path, filters: AttemptFilters, disclosure: Disclosure
) -> None:
    write, runs, out = _writer(kind), expanded(runs), expanded(out)
    loaded = survey(runs, filters, say, show_seeds=disclosure.seeds)
    manifests = read_sweeps(runs, lambda problem: say(f"nxrev: skipped: {problem}"))
    # The audit finds the flags that were never submitted, which must be masked too.
    subjects = subjects_of(list(audited(loaded.rows, manifests)), shadows)
    files = write(subjects, out, ExportOptions(disclosure.transcripts, disclosure.flags, say))
    for each in loaded.exclusions:
        say(f"left out: {each.count:,} {each.reason}")
    if disclosure.transcripts and kind != "csv":
        say("its transcripts give solutions away; --no-transcripts makes the version to publish")
    say(f"export: {out} (attempts: {len(subjects):,}, files: {files:,})")


def _writer(kind: str) -> Callable[[Sequence[Subject], Path, ExportOptions], int]:
    if kind != "inspect":
        return {"atif": atif.write, "csv": csv_table.write}[kind]
    if find_spec("inspect_ai") is None:
        install = f"{sys.executable} -m pip install 'nxrev[inspect]'"
        raise UsageError(f"--format inspect needs Inspect AI; run `{install}`")
    from nxrev_report.exports import inspect_logs

    return inspect_logs.write
