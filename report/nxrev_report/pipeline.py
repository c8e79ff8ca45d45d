"""What `report`, `compare`, `export`, `verify` and `bundle` do with a run folder."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from nxrev_audit.pipeline import current_audits
from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Json
from nxrev_report.alarm.document import SweepComparison
from nxrev_report.attempts.disclosure import Disclosure, HiddenSeeds, Warn, secret_seeds_at
from nxrev_report.attempts.filters import AttemptFilters
from nxrev_report.attempts.grouping import GroupedAttempt, grouped
from nxrev_report.attempts.loading import LoadedRuns, load_runs
from nxrev_report.attempts.row import AttemptRow
from nxrev_report.bundles import archive, writing
from nxrev_report.exports import atif, csv_table
from nxrev_report.exports.content import ExportOptions
from nxrev_report.exports.output import new_file
from nxrev_report.stats.document import ReportDocument, Select
from nxrev_report.stats.notes import on_changed_keys, on_verification
from nxrev_report.verification import verifier
from nxrev_report.verification.summary import VerificationSummary, summarised

Writer = Callable[[Sequence[GroupedAttempt], Path, ExportOptions], int]


def make_report(
    runs: Path, filters: AttemptFilters, select: Select, disclosure: Disclosure, warn: Warn
) -> tuple[ReportDocument, list[AttemptRow]]:
    warn = disclosure.for_warnings(warn)
    loaded = _audited(load_runs(runs, filters, disclosure, warn).without_demo(), warn)
    from nxrev_report.stats.building import build  # SciPy is slow to import; a refusal is quick

    return build(loaded, select), loaded.rows


def compare_sweeps(
    runs: Path, baseline: str | None, sweep: str | None, disclosure: Disclosure, warn: Warn
) -> SweepComparison:
    warn = disclosure.for_warnings(warn)
    loaded = load_runs(runs, AttemptFilters(scripted=True, ungraded=True), disclosure, warn)
    from nxrev_report.alarm.building import compare  # NumPy is slow to import

    return compare(loaded, baseline, sweep)


def export(
    runs: Path, kind: str, out: Path, filters: AttemptFilters, disclosure: Disclosure, warn: Warn
) -> tuple[LoadedRuns, int]:
    """What was exported, and into how many files."""
    write, warn = _writer(kind), disclosure.for_warnings(warn)
    loaded, attempts = _to_export(runs, replace(filters, ungraded=kind == "csv"), disclosure, warn)
    return loaded, write(attempts, out, ExportOptions(disclosure, warn))


def flat_rows(runs: Path, disclosure: Disclosure, warn: Warn) -> list[Json]:
    """The CSV's rows as values, for every finished attempt."""
    warn = disclosure.for_warnings(warn)
    _, attempts = _to_export(runs, AttemptFilters(scripted=True, ungraded=True), disclosure, warn)
    return list(csv_table.flat_rows(attempts, ExportOptions(disclosure, warn)))


def _to_export(
    runs: Path, filters: AttemptFilters, disclosure: Disclosure, warn: Warn
) -> tuple[LoadedRuns, list[GroupedAttempt]]:
    # The audit finds the flags that were never submitted, which must be masked too.
    loaded = _audited(load_runs(runs, filters, disclosure, warn), warn)
    attempts = grouped(loaded.rows)
    for note in (*on_verification(loaded), *on_changed_keys(attempts)):
        warn(note)
    return loaded, attempts


def verify(path: Path, tasks: Sequence[Path], *, show_seeds: bool) -> VerificationSummary:
    with archive.opened(path) as root:
        found = verifier.verify(root, tasks)
        seeds = () if show_seeds else secret_seeds_at([*found.attempts, *found.others])
    return summarised(found, path, HiddenSeeds(seeds).in_path)


def bundle(runs: Path, out: Path, sweeps: Sequence[str], warn: Warn) -> writing.BundleSummary:
    if out.suffix.casefold() != ".zip":
        raise UsageError(f"{out} is no zip; give --out a name such as results.zip")
    filters = AttemptFilters(sweeps=tuple(sweeps), scripted=True)
    warn = Disclosure().for_warnings(warn)
    # Thoroughly, since no reader of the bundle can check an answer or an audit.
    loaded = load_runs(runs, filters, Disclosure(seeds=True), warn, thorough=True)
    if loaded.verification.manifest:
        raise UsageError(f"{runs} is an unpacked bundle; give the run folder that it was made from")
    for note in on_verification(loaded):
        warn(note)
    with new_file(out, archive.is_bundle) as staged:
        return writing.write(_audited(loaded, warn), staged)


def _audited(loaded: LoadedRuns, warn: Warn) -> LoadedRuns:
    if loaded.verification.manifest:  # a bundle has no transcript to audit
        return loaded
    audits = zip(loaded.rows, current_audits(loaded.rows, loaded.sweeps, warn), strict=True)
    return replace(loaded, rows=[replace(row, audit=audit) for row, audit in audits])


def _writer(kind: str) -> Writer:
    if kind != "inspect":
        return {"atif": atif.write, "csv": csv_table.write}[kind]
    if find_spec("inspect_ai") is None:
        install = f"{sys.executable} -m pip install 'nxrev[inspect]'"
        raise UsageError(f"--format inspect needs Inspect AI; run `{install}`")
    from nxrev_report.exports import inspect_logs

    return inspect_logs.write
