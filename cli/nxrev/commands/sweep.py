"""`nxrev sweep`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nxrev.commands.report import report_sweep
from nxrev.options import (
    FAULT,
    BackendName,
    BackendOption,
    RunsOption,
    ShowAnswersOption,
    attempt_options,
)
from nxrev_core.storage.places import expanded

if TYPE_CHECKING:
    from nxrev_runner.sweep.config.request import SweepRequest
    from nxrev_runner.sweep.launch import SweepLocation, SweepState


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
    from nxrev_runner.sweep.launch import SweepLocation, run_sweep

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
    location = SweepLocation(runs, backend.value, scheduler)
    if dry_run:
        _plan(request, location, resume=resume, as_json=as_json)
        return
    state = run_sweep(request, location, resume, render.SweepLog(as_json, show_answers))
    left_out = _drop_mismatching(state, expanded(runs))
    complete = render.print_totals(state, as_json, left_out)
    if state.interrupted:
        raise KeyboardInterrupt
    _audit(state)
    if state.entries:
        _report(expanded(runs))
    if not complete:
        raise typer.Exit(FAULT)


def _plan(
    request: "SweepRequest", location: "SweepLocation", *, resume: bool, as_json: bool
) -> None:
    from nxrev.render.sweep import print_plan
    from nxrev.render.terminal import say
    from nxrev_runner.sweep.planning.estimate import estimates
    from nxrev_runner.sweep.planning.resolve import resolve
    from nxrev_runner.sweep.scheduling.local import machine_capacity

    resolved = resolve(request, expanded(location.runs), resume, say)
    setups = resolved.sweep.each_setup()
    jobs = request.jobs or (
        "the cluster's number" if location.scheduler else machine_capacity(setups)
    )
    print_plan(resolved, list(estimates(resolved, say)), jobs, as_json=as_json)


def _drop_mismatching(state: "SweepState", runs: Path) -> int:
    """Their cells are not run again unasked: that would cost money, and give a second try."""
    from nxrev.render.terminal import say
    from nxrev_core.storage.sweeps import scores
    from nxrev_report.verification.verifier import mismatches_among

    found = mismatches_among(runs, [entry.folder for entry in state.entries])
    for path, finding in found.items():
        say(f"left out: {path}: {finding}; restore it, or remove the folder to run its cell again")
    before = len(scores(state.entries))
    state.entries = [entry for entry in state.entries if entry.folder.path not in found]
    return before - len(scores(state.entries))


def _audit(state: "SweepState") -> None:
    from nxrev.render.terminal import say

    with _only_warning("audit"):
        from nxrev.render.audit import print_passes
        from nxrev_audit import pipeline

        print_passes(pipeline.audit_sweep(state.sweep, state.entries, say))


def _report(runs: Path) -> None:
    with _only_warning("report"):
        report_sweep(runs)


@contextmanager
def _only_warning(command: str) -> Iterator[None]:
    from nxrev.render.terminal import say

    try:
        yield
    except Exception as error:  # its message could quote a transcript, and so a flag
        kind = type(error).__name__
        say(f"nxrev: the {command} failed ({kind}); run `nxrev {command}` on the folder")
