"""`nxrev sweep`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nxrev.options import (
    FAULT,
    BackendName,
    BackendOption,
    RunsOption,
    ShowAnswersOption,
    attempt_options,
)


@attempt_options
def sweep(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE.toml]", help="Its settings; options win.")
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="M", help="A model id. Repeatable.")
    ] = None,
    task: Annotated[
        list[str] | None, typer.Option(metavar="T", help="A task, folder or suite. Repeatable.")
    ] = None,
    repeats: Annotated[
        int | None, typer.Option(metavar="N", help="Of each model on each task.  [default: 1]")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", help="Attempts at once.  [default: what fits]")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="[default: today's date]")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue the latest unfinished sweep.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only print the plan and a cost estimate.")
    ] = False,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Of generated tasks.  [default: drawn]")
    ] = None,
    max_total_cost: Annotated[
        float | None, typer.Option(metavar="USD", help="The cap of the whole sweep.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    runs: RunsOption = Path("runs"),
    backend: BackendOption = BackendName.auto,
    show_answers: ShowAnswersOption = False,
    as_json: Annotated[bool, typer.Option("--json", help="One line for each attempt.")] = False,
    **options: Any,
) -> None:
    """Run models on tasks. The same command again resumes."""
    from nxrev.render import sweep as render
    from nxrev_runner.sweep.config.request import request_from
    from nxrev_runner.sweep.launch import Place

    request = request_from(
        file,
        models=model,
        tasks=task,
        repeats=repeats,
        jobs=jobs,
        name=name,
        seed=seed,
        max_total_cost=max_total_cost,
        **options,
    )
    place = Place(runs, backend.value, scheduler)
    if dry_run:
        render.dry_run(request, place, resume=resume, as_json=as_json)
    elif not render.sweep(
        request, place, resume=resume, as_json=as_json, show_answers=show_answers
    ):
        raise typer.Exit(FAULT)
