"""What `nxrev doctor` prints."""

from collections.abc import Iterable

from rich.text import Text

from nxrev.render.terminal import PlainConsole
from nxrev_core.text import printable
from nxrev_runner.sandbox.base import Check


def print_heading(words: str) -> None:
    PlainConsole().print(words, style="bold")


def print_checks(checks: Iterable[Check]) -> None:
    console = PlainConsole()
    for check in checks:
        mark = ("ok", "green") if check.ok else ("no", "red")
        console.print(Text.assemble("  ", mark, f"  {check.name}: {printable(check.detail)}"))
