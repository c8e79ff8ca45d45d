"""`nxrev doctor`: what this machine has, and what it lacks."""

from rich.text import Text

from nxrev.render.terminal import PlainConsole, say
from nxrev_core.api_keys import OPENROUTER_VARIABLE
from nxrev_core.errors import UsageError
from nxrev_core.text import printable
from nxrev_runner.attempt.model_access import REFERENCE, find_key, model_from, upstream_for
from nxrev_runner.decompilers.ghidra.checks import full_ghidra_checks
from nxrev_runner.live_check import try_model
from nxrev_runner.sandbox import all_backends
from nxrev_runner.sandbox.base import Check


def examine() -> None:
    console = PlainConsole()
    working, problems = [], []
    for backend in all_backends(say):
        console.print(f"Back end {backend.name}", style="bold")
        checks = backend.checks()
        for check in checks:
            console.print(_row(check))
        failed = [check for check in checks if not check.ok]
        problems += failed
        if not failed:
            working.append(backend)
    console.print("Full Ghidra, for --decompiler ghidra only", style="bold")
    for check in full_ghidra_checks(working):
        console.print(_row(check))
    console.print("Models", style="bold")
    console.print(_row(_key_check()))
    if not working:
        raise UsageError(f"no back end works here: {problems[0].detail}")
    console.print(f"Ready on: {', '.join(backend.name for backend in working)}")


def examine_model(name: str | None, base_url: str | None, *, live: bool) -> None:
    if not live:
        raise UsageError("--model and --base-url are for a call that may cost money; add --live")
    if name is None:
        raise UsageError("--live needs a model to call; add --model, such as openai/gpt-5")
    model = model_from(name, base_url)
    upstream = upstream_for(model)
    if upstream is None:
        raise UsageError(f"'{REFERENCE}' is scripted and calls nothing; name a real model")
    console = PlainConsole()
    for check in try_model(model, upstream):
        console.print(_row(check))


def _key_check() -> Check:
    try:
        found = find_key() is not None
    except UsageError as error:
        return Check("API key", False, str(error))
    lack = f"set {OPENROUTER_VARIABLE} in the environment or in .env; '{REFERENCE}' runs without it"
    return Check("API key", found, "found, not tried" if found else lack)


def _row(check: Check) -> Text:
    mark = ("ok", "green") if check.ok else ("no", "red")
    return Text.assemble("  ", mark, f"  {check.name}: {printable(check.detail)}")
