"""`nxrev rescore`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nxrev.options import FAULT, BackendName
from nxrev_core.errors import UsageError

if TYPE_CHECKING:
    from nxrev_runner.rescore import Answers, Questions


def rescore(
    runs: Annotated[Path, typer.Argument(metavar="[DIR]", help="The attempts.")] = Path("runs"),
    task: Annotated[
        list[Path] | None,
        typer.Option(metavar="FOLDER", help="Your own task, or a folder of them. Repeatable."),
    ] = None,
    backend: Annotated[BackendName, typer.Option(help="Where the grader runs.")] = BackendName.auto,
    as_json: Annotated[bool, typer.Option("--json", help="One line for each attempt.")] = False,
) -> None:
    """Check stored answers against today's keys."""
    from nxrev.render.rescore import print_findings
    from nxrev.render.terminal import say
    from nxrev_core.storage.places import expanded
    from nxrev_core.storage.privacy import mark_earlier_attempts
    from nxrev_runner.rescore import rescore, todays_keys

    runs = expanded(runs)
    keys = todays_keys(runs, task or [])
    for problem in keys.unreadable:
        say(f"nxrev: a sweep's task gives no key: {problem}")
    if marked := mark_earlier_attempts(runs, keys.own_tasks):
        say(f"nxrev: attempts at private tasks that are now marked so: {marked:,}")
    findings = rescore(runs, keys, partial(_check, backend.value))
    if print_findings(findings, as_json=as_json) or keys.unreadable:
        raise typer.Exit(FAULT)


def _check(backend: str, questions: "Questions") -> "Answers":
    from nxrev_grader.checking import isolation_obstacle

    obstacle = any(key.checker for key in questions) and isolation_obstacle()
    if obstacle and backend == "local":
        raise UsageError(f"{obstacle}; use --backend docker")
    return (_check_in_docker if obstacle or backend == "docker" else _check_here)(questions)


def _check_here(questions: "Questions") -> "Answers":
    from nxrev_grader.checking import check

    return {key: {each: check(key, each) for each in asked} for key, asked in questions.items()}


def _check_in_docker(questions: "Questions") -> "Answers":
    import asyncio

    from nxrev.render.terminal import say
    from nxrev_runner.sandbox.docker import DockerBackend
    from nxrev_runner.sandbox.docker.project import remove_abandoned_projects

    remove_abandoned_projects()
    return asyncio.run(DockerBackend(say).check_answers(questions))
