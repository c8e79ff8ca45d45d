"""`nxrev show`."""

from pathlib import Path
from typing import Annotated

import typer

from nxrev.options import ShowAnswersOption


def show(
    attempt: Annotated[
        str,
        typer.Argument(metavar="ATTEMPT", help="Its folder, a file in it, or its id under runs/."),
    ],
    show_answers: ShowAnswersOption = False,
) -> None:
    """Print the transcript of an attempt."""
    from nxrev.render.show import print_attempt
    from nxrev_runner.attempt.lookup import find_attempt

    print_attempt(find_attempt(attempt, Path("runs")), show_answers=show_answers)
