"""`nxrev tasks new|generate|import|check`. Imports are inside the commands, for a quick --help."""

from pathlib import Path
from typing import Annotated

import typer

from nxrev_core.errors import UsageError, did_you_mean
from nxrev_core.storage.places import expanded
from nxrev_core.text import one_line

app = typer.Typer()

_LARGEST_SEED = 2**63 - 1  # TOML's largest integer
_WIDTH = 2000

TaskFolder = Annotated[Path, typer.Option(metavar="DIR", help="The task's folder, to be made.")]
Private = Annotated[bool, typer.Option("--private", help="Set `private = true`.")]
MayRun = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME", help="A script in the handout that the agent may run. Repeatable."
    ),
]


@app.command()
def new(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="The handout.")],
    out: TaskFolder,
    flag: Annotated[
        str | None, typer.Option(metavar="F", help="The answer; with --checker, one that passes.")
    ] = None,
    checker: Annotated[
        Path | None, typer.Option(metavar="FILE.py", help="Has `check(answer) -> bool`.")
    ] = None,
    solver: Annotated[
        Path | None, typer.Option(metavar="FILE.py", help="Prints `ANSWER: <answer>`.")
    ] = None,
    task_id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="[default: the name of DIR]")
    ] = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="[default: the id]")] = None,
    description: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What the agent is asked to do.")
    ] = None,
    private: Private = False,
    may_run: MayRun = None,
) -> None:
    """Make a task from your own files and a flag or a checker."""
    import os

    from nxrev_tasks.writing import (
        DEFAULT_DESCRIPTION,
        handout_names,
        read_handout,
        read_source,
        write_task,
    )

    if flag is None and checker is None:
        raise UsageError("a task needs a key; give --flag, or --checker")
    out = expanded(out)
    if task_id is None:
        task_id = one_line(Path(os.path.realpath(out)).name, 60)
    paths = [expanded(file) for file in files]
    named = list(zip(handout_names(paths), paths, strict=True))
    name_of = {path: name for name, path in named}
    table = {
        "id": task_id,
        "title": task_id if title is None else title,
        "description": DEFAULT_DESCRIPTION if description is None else description,
        "private": private or None,
        "may_run": may_run and [name_of.get(expanded(each), each) for each in may_run],
        "answer": {"checker": read_source(expanded(checker))} if checker else {"flag": flag},
        "must_pass": [flag] if checker and flag else None,
        "solver": solver and read_source(expanded(solver)),
    }
    _report(task_id, out, is_new=write_task(table, read_handout(named), out))
    for name, path in named:
        if Path(name) != path:
            _print(f"{path} is handed out as task/{name}")


@app.command()
def generate(
    family: Annotated[str, typer.Argument(metavar="FAMILY", help="See `nxrev tasks list`.")],
    out: TaskFolder,
    seed: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, max=_LARGEST_SEED, help="[default: a new one]"),
    ] = None,
    floors: Annotated[
        int | None, typer.Option(metavar="N", help="A tower's height. [default: 32]")
    ] = None,
) -> None:
    """Write a generated task as a folder, with its key and its solver."""
    from nxrev_tasks.families import registry
    from nxrev_tasks.library import draw_seed
    from nxrev_tasks.writing import table_of, write_task

    if (name := family.strip().casefold()) not in registry.FAMILY_NAMES:
        near, known = did_you_mean(name, registry.FAMILY_NAMES), ", ".join(registry.FAMILY_NAMES)
        raise UsageError(f"unknown family '{family}'{near}; use one of {known}")
    generated = registry.generate(name, draw_seed() if seed is None else seed, floors)
    out = expanded(out)
    is_new = write_task(table_of(generated.task), generated.build(), out)
    _report(generated.task.id, out, is_new=is_new)


@app.command("import")
def import_(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="One task, or a tree of them.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets one folder for each task.")],
    patterns: Annotated[
        list[str] | None,
        typer.Option(
            "--file", metavar="GLOB", help="A Cybench task's handout, within it. Repeatable."
        ),
    ] = None,
    password: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Of encrypted zip archives.")
    ] = None,
    private: Private = False,
    may_run: MayRun = None,
) -> None:
    """Import tasks from NYU CTF Bench, CTFTiny, ctfcli, rCDS, InterCode or Cybench."""
    from nxrev_tasks.importers import import_tasks

    imported = skipped = 0
    for each in import_tasks(
        expanded(path),
        expanded(out),
        patterns=patterns or (),
        private=private,
        may_run=may_run or (),
        password=password,
    ):
        if each.folder is None:
            skipped += 1
            _print(f"skipped {each.place}: {each.remark}")
        else:
            imported += 1
            remark = f" ({each.remark})" if each.remark else ""
            _print(f"imported {each.place} as {each.folder}{remark}")
    _print(f"{imported} imported, {skipped} skipped")


@app.command()
def check(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TASK]...",
            help="Ids, suites, tasks' folders, or folders of those. "
            "Default: the built-in tasks whose handouts are at hand.",
        ),
    ] = None,
    backend: Annotated[
        str, typer.Option(metavar="auto|local|docker", help="Where solvers run.")
    ] = "auto",
    timeout: Annotated[
        int, typer.Option(metavar="S", min=1, max=86_400, help="A solver's seconds.")
    ] = 300,
) -> None:
    """Look for what would make a task's scores wrong. Exits 1 on a finding."""
    from contextlib import closing

    from nxrev.render.terminal import say
    from nxrev_runner.sandbox.task_code import TaskCodeSandbox
    from nxrev_tasks.checks import check_task
    from nxrev_tasks.checks.choosing import choose

    sandbox = TaskCodeSandbox(backend, timeout, say)
    choice = choose(names or ())
    for line in choice.left_out:
        _print(f"left out {line}")
    for line in choice.unreadable:
        _print(f"FAILED {line}")
    passed, unproven, failed = 0, 0, len(choice.unreadable)
    with closing(sandbox):
        for task in choice.tasks:
            findings = check_task(task, sandbox.run_solver, say, sandbox.check_in_container)
            for fault in findings.faults:
                _print(f"FAILED {task.id}: {fault}")
            if findings.faults:
                failed += 1
            elif findings.unproven:
                unproven += 1
                _print(f"unproven {task.id} ({'; '.join(findings.notes)})")
            else:
                passed += 1
                _print(f"ok {task.id} ({'; '.join(findings.notes)})")
    _print(f"{passed} ok, {failed} failed" + (f", {unproven} unproven" if unproven else ""))
    if failed:
        raise typer.Exit(1)


def _report(task_id: str, folder: Path, *, is_new: bool) -> None:
    _print(f"{'wrote' if is_new else 'already there:'} task {task_id} in {folder}")


def _print(line: str) -> None:
    print(one_line(line, _WIDTH), flush=True)
