"""The `nxrev` command: its own options, and its commands in the order of `--help`."""

from typing import Annotated

import typer

from nxrev.commands.audit import audit
from nxrev.commands.bundle import bundle
from nxrev.commands.compare import compare
from nxrev.commands.doctor import doctor
from nxrev.commands.export import export
from nxrev.commands.ghidra import ghidra
from nxrev.commands.report import report
from nxrev.commands.rescore import rescore
from nxrev.commands.review import review
from nxrev.commands.run import run
from nxrev.commands.shell import shell
from nxrev.commands.show import show
from nxrev.commands.sweep import sweep
from nxrev.commands.tasks import catalogue
from nxrev.commands.verify import verify
from nxrev.commands.watch import watch

COMMANDS = (
    run,
    sweep,
    watch,
    show,
    rescore,
    audit,
    report,
    compare,
    export,
    verify,
    bundle,
    review,
    shell,
    ghidra,
    doctor,
)

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for _command in COMMANDS:
    app.command()(_command)
app.add_typer(catalogue.app, name="tasks")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"nxrev {version('nxrev')}")
        raise typer.Exit


@app.callback()
def _root(
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Measure how well LLM agents reverse-engineer programs that they may not run."""
