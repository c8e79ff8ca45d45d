"""The options and exit statuses that the commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from nxrev.signatures import takes_options
from nxrev_core.options import OPTIONS, flag

FAULT, BAD_INPUT, WORSE = 1, 2, 3


class BackendName(StrEnum):
    auto = "auto"
    local = "local"
    docker = "docker"


def _declared(name: str) -> Any:
    return typer.Option(flag(name), metavar=OPTIONS[name].metavar, help=OPTIONS[name].help)


attempt_options = takes_options(lambda name: Annotated[OPTIONS[name].kind | None, _declared(name)])

TaskOption = Annotated[
    str, typer.Option(metavar="ID_OR_FOLDER", help="A built-in task, or a folder with a task.toml.")
]
BackendOption = Annotated[BackendName, typer.Option(help="Where the sandbox runs.")]
RunsOption = Annotated[Path, typer.Option(metavar="DIR", help="Where to store it.")]
BaseUrlOption = Annotated[str | None, _declared("base_url")]
SweepFilter = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Only this sweep. Repeatable.")
]
SinceFilter = Annotated[
    str | None, typer.Option(metavar="DATE", help="Only attempts from then on, in UTC.")
]
SuiteFilter = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Only this suite or folder. Repeatable.")
]
ModelFilter = Annotated[
    list[str] | None, typer.Option(metavar="M", help="Only this label or id. Repeatable.")
]
ScriptedOption = Annotated[bool, typer.Option("--scripted", help="Also scripted models.")]
ShowFlagsOption = Annotated[
    bool, typer.Option("--show-flags", help="Do not mask flags and submissions.")
]
ShowSeedsOption = Annotated[
    bool, typer.Option("--show-seeds", help="Name drawn seeds, which give their tasks' answers.")
]
NoTranscriptsOption = Annotated[
    bool, typer.Option("--no-transcripts", help="The version to publish.")
]
ShowAnswersOption = Annotated[
    bool, typer.Option("--show-answers", help="Print a private task's answers too.")
]
