"""`--verbose`, which every command takes, so that it may stand anywhere on the line."""

import os
from typing import Annotated, Any

import typer

from nxrev_core.logs import LOG_VARIABLE, start_logging


def follow_variable() -> None:
    if os.environ.get(LOG_VARIABLE):
        start_logging("%(asctime)s.%(msecs)03d %(name)s: %(message)s")


def _switch_on(wanted: bool) -> None:
    if wanted:
        os.environ[LOG_VARIABLE] = "debug"  # the services read it too
        follow_variable()


_OPTION = typer.Option(
    "--verbose", callback=_switch_on, expose_value=False, help="Log each step, to report a failure."
)
_declaration = typer.Typer(add_completion=False)


@_declaration.command()
def _declare(verbose: Annotated[bool, _OPTION] = False) -> None:
    """Typer makes an option only from a function's signature."""


def added_to(root: Any) -> Any:
    option, commands = typer.main.get_command(_declaration).params[0], [root]
    for command in commands:
        command.params.append(option)
        commands += getattr(command, "commands", {}).values()
    return root
