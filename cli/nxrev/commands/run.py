"""`nxrev run`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nxrev.options import (
    FAULT,
    BackendName,
    BackendOption,
    RunsOption,
    ShowAnswersOption,
    TaskOption,
    attempt_options,
)


@attempt_options
def run(
    model: Annotated[
        str, typer.Option(metavar="M", help="A model id, or 'reference' for the scripted solver.")
    ],
    task: TaskOption,
    runs: RunsOption = Path("runs"),
    backend: BackendOption = BackendName.auto,
    show_answers: ShowAnswersOption = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    **options: Any,
) -> None:
    """Run one model on one task."""
    from nxrev_runner.attempt.setup import checked_options, setup_from

    setup = setup_from(model, checked_options(options))

    from nxrev.render.progress import Progress
    from nxrev_core.records.attempt import Outcome
    from nxrev_runner.attempt.single import run_single

    with Progress(as_json=as_json, show_answers=show_answers) as progress:
        result = run_single(setup, task, runs, backend.value, progress)
    if result.outcome is Outcome.FAULT:
        raise typer.Exit(FAULT)
