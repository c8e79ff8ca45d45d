"""`nxrev doctor`."""

from typing import Annotated

import typer

from nxrev.options import BaseUrlOption


def doctor(
    live: Annotated[bool, typer.Option("--live", help="Spend one tiny call on --model.")] = False,
    model: Annotated[str | None, typer.Option(metavar="M", help="The model to try.")] = None,
    base_url: BaseUrlOption = None,
) -> None:
    """Check that this machine can run attempts, or that a key and a model work."""
    from nxrev.render.doctor import examine, examine_model

    if live or model is not None or base_url is not None:
        examine_model(model, base_url, live=live)
    else:
        examine()
