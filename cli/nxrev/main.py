"""The process around `nxrev.app`: signals, error lines and exit statuses."""

import signal
import sys
from typing import NoReturn

import typer

from nxrev import verbose
from nxrev.app import app
from nxrev.options import BAD_INPUT
from nxrev_core.errors import HarnessError, UsageError
from nxrev_core.text import one_line

INTERRUPTED = 130


def main() -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
        if not under_nohup:
            signal.signal(number, _interrupt_once)
    # Model text may hold what the locale's encoding lacks.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(invoke(sys.argv[1:]))


def invoke(arguments: list[str]) -> int:
    """Run a command line and return its exit status."""
    try:
        verbose.follow_variable()
        command = verbose.added_to(typer.main.get_command(app))
        return command(arguments or ["--help"], prog_name="nxrev", standalone_mode=False) or 0
    except typer.TyperException as error:
        if error.format_message().startswith("Usage:"):  # a group of commands, called bare
            print(error.format_message())
            return 0
        path = getattr(getattr(error, "ctx", None), "command_path", "nxrev")
        return _refuse(f"{error.format_message().rstrip('.')}; see `{path} --help`")
    except UsageError as error:
        return _refuse(str(error))
    except HarnessError as error:
        return _refuse(f"{error}; run `nxrev doctor`")
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED


def _refuse(message: str) -> int:
    print(f"nxrev: {one_line(message, 2000)}", file=sys.stderr)
    return BAD_INPUT


def _interrupt_once(*_: object) -> NoReturn:
    """A second Ctrl-C must not cut the clean-up short."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt
