"""`nxrev audit`."""

from collections.abc import Container, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nxrev.options import BAD_INPUT, FAULT, BaseUrlOption
from nxrev_core.errors import UsageError
from nxrev_core.storage.places import expanded

if TYPE_CHECKING:
    from nxrev_audit.judges.panel import Panel
    from nxrev_audit.stats.runs import AuditedRun


def audit(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Attempts, logs, or folders of them.")
    ],
    judge: Annotated[
        list[str] | None, typer.Option(metavar="M", help="Also ask this model. Once or twice.")
    ] = None,
    base_url: BaseUrlOption = None,
    task: Annotated[
        list[Path] | None,
        typer.Option(metavar="FOLDER", help="A task of your own, for its key. Repeatable."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="One line for each run.")] = False,
    aggregates: Annotated[
        bool, typer.Option("--aggregates", help="All aggregates, as one JSON document.")
    ] = False,
    page: Annotated[
        Path | None,
        typer.Option("--charts", metavar="FILE.html", help="Also write them as charts."),
    ] = None,
) -> None:
    """Say where each flag came from."""
    from nxrev.render import audit as render
    from nxrev.render.terminal import say, tell
    from nxrev_audit import pipeline, private_tasks
    from nxrev_audit.formats import find_logs
    from nxrev_audit.formats.attempt import AnswerKeys
    from nxrev_audit.stats import tables
    from nxrev_audit.stats.agreement import between_opinions
    from nxrev_audit.stats.runs import AuditedRun

    if as_json and aggregates:
        raise UsageError("give --json for a line on each run, or --aggregates for one document")
    if page:
        from nxrev_audit.stats import charts

        charts.check_target(page := expanded(page))
    keys, logs = AnswerKeys(task or []), list(find_logs(map(expanded, paths)))
    if not logs:
        names = ", ".join(map(str, paths))
        raise UsageError(f"there is no attempt or log in {names}; give a run folder or a log")
    panel = _panel(judge, base_url, private_tasks.names(logs, keys.own_tasks)) if judge else None
    runs, ours = [], {}
    for trace, found in pipeline.audit_logs(logs, keys, say, panel):
        runs.append(AuditedRun.of(trace, found))
        if trace.attempt:
            ours[trace.path.absolute()] = runs[-1]
        if as_json:
            tell(render.json_line(trace, found))
        elif len(logs) == 1 and not aggregates:
            tell("\n".join(render.solve_profile(trace.path, found)))
    if not runs:
        raise typer.Exit(BAD_INPUT)
    audits = [run.audit for run in runs]
    rows = cache(lambda: tables.all_rows(_as_in_the_report(runs, ours)))
    if aggregates:
        render.print_totals(audits, rows())
    if as_json or aggregates:
        for line in between_opinions(audits) if panel else ():
            say(line)
    elif len(logs) > 1:
        overview = render.overview(audits, len(logs) - len(audits))
        tell("\n".join([*overview, *render.aggregate_tables(rows())]))
    if page:
        charts.write(rows(), page)
        say(f"charts: {page}")
    if panel and panel.failed:
        raise typer.Exit(FAULT)


def _as_in_the_report(
    runs: "list[AuditedRun]", ours: "dict[Path, AuditedRun]"
) -> "list[AuditedRun]":
    if not ours:
        return runs
    from nxrev.render.terminal import say
    from nxrev_core.storage.folder import AttemptFolder
    from nxrev_report.attempts.key_revisions import outdated_among  # slow to import
    from nxrev_report.verification.verifier import mismatches_among

    # The attempts may lie in any run folders, which are found from their paths.
    mismatching = mismatches_among(Path("/"), map(AttemptFolder, ours))
    for path, finding in mismatching.items():
        say(f"in no table: {path}: {finding}")
    if outdated := outdated_among(path for path in ours if path not in mismatching):
        say(f"in no table until `nxrev rescore`, since their key has changed: {len(outdated):,}")
    left_out = {id(ours[path]) for path in (*mismatching, *outdated)}
    return [run for run in runs if id(run) not in left_out]


def _panel(judges: Sequence[str], base_url: str | None, private: Container[str]) -> "Panel":
    from nxrev.render.terminal import say
    from nxrev_audit.judges.panel import Panel
    from nxrev_core.api_keys import OPENROUTER_VARIABLE, is_openrouter
    from nxrev_runner.attempt.model_access import checked_base_url, find_key, model_from

    models = [model_from(judge, base_url) for judge in judges]
    if any(model.scripted for model in models):
        raise UsageError("the scripted model cannot judge; give --judge a model id")
    root = checked_base_url(base_url)
    if (key := find_key(root)) is None and is_openrouter(root):
        raise UsageError(f"no API key; set {OPENROUTER_VARIABLE} in the environment or in .env")
    return Panel([model.id for model in models], root, key, say, private)
