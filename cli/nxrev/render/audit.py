"""`nxrev audit`: where each run's flag came from."""

import json
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from nxrev.options import BAD_INPUT, FAULT
from nxrev.render.audit_words import aggregate_tables, overview, solve_profile
from nxrev.render.terminal import say, tell
from nxrev_audit import pipeline, private_tasks
from nxrev_audit.formats import find_logs
from nxrev_audit.formats.attempt import AnswerKeys
from nxrev_audit.stats import tables
from nxrev_audit.stats.aggregates import totals
from nxrev_audit.stats.agreement import between_opinions
from nxrev_audit.stats.runs import AuditedRun
from nxrev_audit.trace import Trace
from nxrev_core.api_keys import OPENROUTER_VARIABLE, is_openrouter
from nxrev_core.errors import UsageError
from nxrev_core.records.audit import Audit
from nxrev_core.storage.places import expanded
from nxrev_core.storage.sweeps import Entry, Sweep

if TYPE_CHECKING:
    from nxrev_audit.judges.panel import Panel


def audit_runs(
    paths: Sequence[Path],
    tasks: Sequence[Path],
    judges: Sequence[str],
    base_url: str | None,
    *,
    as_json: bool,
    aggregates: bool,
    page: Path | None,
) -> int:
    """The exit status."""
    if as_json and aggregates:
        raise UsageError("give --json for a line on each run, or --aggregates for one document")
    if page:
        from nxrev_audit.stats import charts

        charts.check_target(page := expanded(page))
    keys, logs = AnswerKeys(tasks), list(find_logs(map(expanded, paths)))
    if not logs:
        names = ", ".join(map(str, paths))
        raise UsageError(f"there is no attempt or log in {names}; give a run folder or a log")
    panel = _panel(judges, base_url, private_tasks.names(logs, keys.own_tasks)) if judges else None
    runs, ours = [], {}
    for trace, found in pipeline.audit_logs(logs, keys, say, panel):
        runs.append(AuditedRun.of(trace, found))
        if trace.attempt:
            ours[trace.path] = runs[-1]
        if as_json:
            tell(json.dumps(_as_json(trace, found)))
        elif len(logs) == 1 and not aggregates:
            tell("\n".join(solve_profile(trace.path, found)))
    if not runs:
        return BAD_INPUT
    audits = [run.audit for run in runs]
    rows = cache(lambda: tables.all_rows(_under_latest_keys(runs, ours)))
    if aggregates:
        tell(json.dumps(totals(audits) | rows()))
    if as_json or aggregates:
        for line in between_opinions(audits) if panel else ():
            say(line)
    elif len(logs) > 1:
        tell("\n".join([*overview(audits, len(logs) - len(audits)), *aggregate_tables(rows())]))
    if page:
        charts.write(rows(), page)
        say(f"charts: {page}")
    return FAULT if panel and panel.failed else 0


def audit_sweep(sweep: Sweep, entries: Iterable[Entry]) -> None:
    """Store the audits of a sweep's scored attempts, and say in one line what they found."""
    audits = pipeline.audit_sweep(sweep, entries, say)
    if passes := Counter(each.finding.provenance for each in audits if each.solved):
        counts = ", ".join(f"{count:,} {name}" for name, count in passes.most_common())
        say(f"audit of the passes: {counts}; see `nxrev audit`")


def _under_latest_keys(runs: list[AuditedRun], ours: dict[Path, AuditedRun]) -> list[AuditedRun]:
    if not ours:
        return runs
    from nxrev_report.attempts.key_revisions import outdated_among  # slow to import

    if outdated := {id(ours[path]) for path in outdated_among(ours)}:
        say(f"in no table until `nxrev rescore`, since their key has changed: {len(outdated):,}")
    return [run for run in runs if id(run) not in outdated]


def _panel(judges: Sequence[str], base_url: str | None, private: Container[str]) -> "Panel":
    from nxrev_audit.judges.panel import Panel
    from nxrev_runner.attempt.model_access import checked_base_url, find_key, model_from

    models = [model_from(judge, base_url) for judge in judges]
    if any(model.scripted for model in models):
        raise UsageError("the scripted model cannot judge; give --judge a model id")
    root = checked_base_url(base_url)
    if (key := find_key(root)) is None and is_openrouter(root):
        raise UsageError(f"no API key; set {OPENROUTER_VARIABLE} in the environment or in .env")
    return Panel([model.id for model in models], root, key, say, private)


def _as_json(trace: Trace, found: Audit) -> dict[str, object]:
    record = found.model_dump()
    finding, profile = record.pop("finding"), record["lenses"][0]["profile"]
    # The rules' steps would double the line.
    record["lenses"][0].pop("profile")
    return {
        "path": str(trace.path),
        "solved": found.solved,
        **finding,
        **record,
        "profile": profile,
    }
