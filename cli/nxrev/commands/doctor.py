"""`nxrev doctor`."""

from typing import Annotated

import typer

from nxrev.options import BaseUrlOption
from nxrev_core.errors import UsageError


def doctor(
    live: Annotated[bool, typer.Option("--live", help="Spend one tiny call on --model.")] = False,
    model: Annotated[str | None, typer.Option(metavar="M", help="The model to try.")] = None,
    base_url: BaseUrlOption = None,
) -> None:
    """Check that this machine can run attempts, or that a key and a model work."""
    if live or model is not None or base_url is not None:
        _examine_model(model, base_url, live=live)
    else:
        _examine_machine()


def _examine_machine() -> None:
    from nxrev.render.doctor import print_checks, print_heading
    from nxrev.render.terminal import say, tell
    from nxrev_runner.decompilers.ghidra.checks import full_ghidra_checks
    from nxrev_runner.live_check import key_check
    from nxrev_runner.sandbox import all_backends

    working, problems = [], []
    for backend in all_backends(say):
        print_heading(f"Back end {backend.name}")
        print_checks(checks := backend.checks())
        problems += (failed := [check for check in checks if not check.ok])
        if not failed:
            working.append(backend)
    print_heading("Full Ghidra, for --decompiler ghidra only")
    print_checks(full_ghidra_checks(working))
    print_heading("Models")
    print_checks([key_check()])
    if not working:
        raise UsageError(f"no back end works here: {problems[0].detail}")
    tell(f"Ready on: {', '.join(backend.name for backend in working)}")


def _examine_model(name: str | None, base_url: str | None, *, live: bool) -> None:
    from nxrev.render.doctor import print_checks
    from nxrev_runner.attempt.model_access import REFERENCE, model_from, upstream_for
    from nxrev_runner.live_check import try_model

    if not live:
        raise UsageError("--model and --base-url are for a call that may cost money; add --live")
    if name is None:
        raise UsageError("--live needs a model to call; add --model, such as openai/gpt-5")
    model = model_from(name, base_url)
    if (upstream := upstream_for(model)) is None:
        raise UsageError(f"'{REFERENCE}' is scripted and calls nothing; name a real model")
    print_checks(try_model(model, upstream))
