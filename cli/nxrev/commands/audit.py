"""`nxrev audit`."""

from collections.abc import Callable, Container, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nxrev.options import BAD_INPUT, FAULT, BaseUrlOption, ShowSeedsOption
from nxrev_core.errors import UsageError
from nxrev_core.storage.places import expanded

if TYPE_CHECKING:
    from nxrev_audit.judges.panel import Panel
    from nxrev_audit.stats.aggregates import Figures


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
    show_seeds: ShowSeedsOption = False,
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
    from nxrev_report.attempts.disclosure import HiddenSeeds, secret_seeds_at

    if as_json and aggregates:
        raise UsageError("give --json for a line on each run, or --aggregates for one document")
    if page:
        from nxrev_audit.stats import charts

        charts.check_target(page := expanded(page))
    keys, logs = AnswerKeys(task or []), list(find_logs(map(expanded, paths)))
    if not logs:
        names = ", ".join(map(str, paths))
        raise UsageError(f"there is no attempt or log in {names}; give a run folder or a log")
    hidden = HiddenSeeds(() if show_seeds else secret_seeds_at(logs))

    def warn(line: str) -> None:
        say(hidden.in_path(line))

    panel = None
    if judge:
        panel = _panel(judge, base_url, private_tasks.names(logs, keys.own_tasks), warn)
    runs, ours = {}, []
    for trace, stored in pipeline.audit_logs(logs, keys, warn, panel):
        found, shown_path = hidden.in_record(stored), hidden.in_path(str(trace.path))
        runs[trace.path.absolute()] = AuditedRun.of(trace, found)
        if trace.attempt:
            ours.append(trace.path.absolute())
        if as_json:
            tell(render.json_line(shown_path, found))
        elif len(logs) == 1 and not aggregates:
            tell("\n".join(render.solve_profile(shown_path, found)))
    if not runs:
        raise typer.Exit(BAD_INPUT)
    audits = [run.audit for run in runs.values()]

    @cache
    def rows() -> "dict[str, list[Figures]]":
        from nxrev_report.attempts.loading import not_counted_among  # slow to import

        left_out = not_counted_among(ours, warn)
        return tables.all_rows([run for path, run in runs.items() if path not in left_out])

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


def _panel(
    judges: Sequence[str], base_url: str | None, private: Container[str], say: Callable[[str], None]
) -> "Panel":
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
