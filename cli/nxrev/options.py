"""The options and exit statuses that the commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

FAULT, BAD_INPUT = 1, 2


class BackendName(StrEnum):
    auto = "auto"
    local = "local"
    docker = "docker"


TaskOption = Annotated[
    str, typer.Option(metavar="ID_OR_FOLDER", help="A built-in task, or a folder with a task.toml.")
]
BackendOption = Annotated[BackendName, typer.Option(help="Where the sandbox runs.")]
RunsOption = Annotated[Path, typer.Option(metavar="DIR", help="Where to store it.")]
BaseUrlOption = Annotated[
    str | None,
    typer.Option(metavar="URL", help="An OpenAI-compatible /v1 root.  [default: OpenRouter]"),
]
MaxCallsOption = Annotated[
    int | None, typer.Option(metavar="N", help="Successful model calls.  [default: 30]")
]
RetryCallsOption = Annotated[
    int | None, typer.Option(metavar="N", help="Added by the first rejection.  [default: 15]")
]
MaxFailedCallsOption = Annotated[
    int | None, typer.Option(metavar="N", help="Failed calls in a row.  [default: 20]")
]
TimeoutOption = Annotated[
    float | None, typer.Option(metavar="S", help="The agent's seconds.  [default: 2000]")
]
MaxCostOption = Annotated[
    float | None, typer.Option(metavar="USD", help="No further call once an attempt spent this.")
]
SweepFilter = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Only this sweep. Repeatable.")
]
SinceFilter = Annotated[
    str | None, typer.Option(metavar="DATE", help="Only attempts from then on, in UTC.")
]
SuiteFilter = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Only this suite's tasks. Repeatable.")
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
