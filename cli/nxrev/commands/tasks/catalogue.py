"""`nxrev tasks`. Imports are inside the commands, which keeps `nxrev --help` instant."""

from pathlib import Path
from typing import Annotated

import typer

from nxrev.commands.tasks import authoring

app = typer.Typer(help="List, fetch, make, import and check tasks.", no_args_is_help=True)
app.add_typer(authoring.app)


@app.command("list")
def list_tasks(
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list.")] = False,
) -> None:
    """Show the built-in tasks."""
    import json

    from nxrev_core.records.attempt import KeyStatus
    from nxrev_core.text import one_line
    from nxrev_tasks.families.registry import FAMILY_NAMES
    from nxrev_tasks.keys.keys_file import keys_path
    from nxrev_tasks.library import built_in_tasks, find_task, key_status, missing_files
    from nxrev_tasks.suites import SUITES, label

    tasks = {task.id: task for task in built_in_tasks()}
    tasks |= {family: find_task(family, seed=1) for family in FAMILY_NAMES}
    keyless = [name for name, task in tasks.items() if key_status(task) is KeyStatus.NO_KEY]
    labels = {name: label(name, keyless) for name in SUITES}
    rows = [
        {
            "id": name,
            "title": task.title,
            "status": key_status(task),
            "handout": "missing" if missing_files(task) else "ready",
            "source": task.event or "generated",
            "suites": [labels[suite] for suite in SUITES if name in SUITES[suite].members],
            "counterpart": task.counterpart,
            "own_key": task.key_file is not None,
        }
        for name, task in tasks.items()
    ]
    if as_json:
        print(json.dumps(rows))
        return
    words = {KeyStatus.VERIFIED: "confirmed", KeyStatus.UNVERIFIED: "unconfirmed"}
    for row, task in zip(rows, tasks.values(), strict=True):
        row["status"] = words.get(key_status(task), row["status"])
    columns = ("id", "title", "status", "handout", "source")
    table = [
        [key.upper() for key in columns],
        *([str(row[key]) for key in columns] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        print("  ".join(map(str.ljust, cells, widths)).rstrip())
    print()
    for name, suite in SUITES.items():
        seeds = f", on {suite.draws} drawn seeds" if suite.draws > 1 else ""
        print(f"{labels[name]}: {' '.join(suite.members)}{seeds}")
    if own := [name for name, task in tasks.items() if task.key_file]:
        print(one_line(f"Your own keys, from {keys_path()}: {' '.join(own)}", 1000))
    if keyless:
        print(one_line(f"Sweeps leave out a task with no key; supply one in {keys_path()}", 1000))


@app.command()
def fetch(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[ID]...", help="Ids, suites or task folders. Default: all built-in tasks."
        ),
    ] = None,
    folder: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="DIR",
            help="Do not download: find the files or their archives below DIR.",
        ),
    ] = None,
) -> None:
    """Download or build handouts ahead of time, and replace any that were altered."""
    from nxrev_core.errors import UsageError
    from nxrev_core.storage.places import expanded
    from nxrev_core.text import one_line
    from nxrev_tasks import library, suites
    from nxrev_tasks.handouts import storage

    def say(line: str) -> None:
        typer.echo(line, err=True)

    tasks = suites.expand(names, library.draw_seed()) if names else library.built_in_tasks()
    if folder:
        library.adopt(tasks, expanded(folder), say)
    problems = []
    for task in tasks:
        if folder and (missing := library.missing_files(task)):
            wanted = ", ".join(file.name for file in missing)
            lack = f"has the hash of {wanted}"
            if not missing[0].sha256:
                lack = f"could be taken as {storage.published_name(missing[0])}"
            problem = f"task {task.id}: no file below {folder} {lack}"
            problems.append(one_line(f"{problem}; put {missing[0].url} there", 1000))
            continue
        try:
            prepared = library.fetch(task, say)
        except UsageError as error:
            problems.append(str(error))  # one task's trouble does not hold up the others
        else:
            print(f"{task.id}: ready ({', '.join(prepared.files)})")
    if problems:
        for problem in problems[:-1]:
            say(problem)
        raise UsageError(problems[-1])
