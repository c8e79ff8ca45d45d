"""`nxrev run`."""

from pathlib import Path
from typing import Annotated

import typer

from nxrev.options import (
    FAULT,
    BackendName,
    BackendOption,
    BaseUrlOption,
    MaxCallsOption,
    MaxCostOption,
    MaxFailedCallsOption,
    RetryCallsOption,
    RunsOption,
    ShowAnswersOption,
    TaskOption,
    TimeoutOption,
)


def run(
    model: Annotated[
        str, typer.Option(metavar="M", help="A model id, or 'reference' for the scripted solver.")
    ],
    task: TaskOption,
    runs: RunsOption = Path("runs"),
    backend: BackendOption = BackendName.auto,
    base_url: BaseUrlOption = None,
    max_calls: MaxCallsOption = None,
    retry_calls: RetryCallsOption = None,
    max_failed_calls: MaxFailedCallsOption = None,
    timeout: TimeoutOption = None,
    max_cost: MaxCostOption = None,
    show_answers: ShowAnswersOption = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Run one model on one task."""
    from nxrev_runner.attempt.options import limits_from, model_from

    limits = limits_from(
        max_calls=max_calls,
        retry_calls=retry_calls,
        max_failed_calls=max_failed_calls,
        timeout=timeout,
        max_cost=max_cost,
    )
    settings = model_from(model, base_url)

    from nxrev.render.progress import Progress
    from nxrev_core.records.attempt import Outcome
    from nxrev_runner.attempt.single import run_single

    with Progress(as_json=as_json, show_answers=show_answers) as progress:
        result = run_single(settings, task, limits, runs, backend.value, progress)
    if result.outcome is Outcome.FAULT:
        raise typer.Exit(FAULT)
