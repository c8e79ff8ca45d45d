"""What `nxrev run` prints: progress on standard error, the result on standard output."""

import json
import sys
from contextlib import suppress
from typing import Self

from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from nxrev.render.privacy import to_print
from nxrev.render.terminal import (
    PlainConsole,
    discard_output,
    model_label,
    say,
    summary,
    tokens_so_far,
    usage,
)
from nxrev_core.records.attempt import Attempt
from nxrev_core.storage.folder import AttemptFolder
from nxrev_core.text import one_line, printable
from nxrev_runner.attempt.ending import AttemptState
from nxrev_runner.attempt.execution import Observer, StoredResult


def totals(state: AttemptState) -> str:
    proxy = state.proxy
    extras = {"failed": proxy.failed, "rejected": state.verdicts.rejected}
    counts = "".join(f", {count} {what}" for what, count in extras.items() if count)
    used = usage(tokens_so_far(proxy), proxy.cost_usd)
    return f"calls {proxy.counted}/{proxy.budget}{counts} | {used}"


def _floor(state: AttemptState) -> str:
    return f"floor {state.verdicts.floor} | " if state.verdicts.floor else ""


def activity(state: AttemptState) -> str:
    if state.interrupted:
        return "stopping"
    if state.proxy.at is None:
        return "starting the agent"
    return "model" if state.proxy.in_flight else _tools(state)


def _tools(state: AttemptState) -> str:
    return one_line(", ".join(dict.fromkeys(state.proxy.tools)), 80)


class Progress(Observer):
    """One live line on a terminal; elsewhere a plain line for each call."""

    def __init__(self, *, as_json: bool, show_answers: bool = False) -> None:
        self._as_json, self._show_answers = as_json, show_answers
        self._line = "setting up"
        self._spinner = Spinner("line")
        self._live: Live | None = None

    def __enter__(self) -> Self:
        console = PlainConsole(stderr=True)
        if console.is_interactive:
            # Drawn by Rich's own thread, so a terminal on hold (Ctrl-S) does not hold the attempt.
            self._live = Live(
                console=console, get_renderable=self._draw, transient=True, redirect_stdout=False
            )
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def say(self, line: str) -> None:
        say(line)

    def started(self, attempt: Attempt) -> None:
        model = model_label(attempt.model.id, attempt.model.scripted)
        say(f"attempt {attempt.id}: {model} on task {attempt.task.id}, back end {attempt.backend}")

    def watch(self, state: AttemptState) -> None:
        line = totals(state)
        if self._live:
            self._line = (
                f"{state.proxy.agent_seconds:.0f} s | {_floor(state)}{line} | {activity(state)}"
            )
        elif line != self._line and state.proxy.counted + state.proxy.failed:
            self._line = line
            say(f"{_floor(state)}{line} | {_tools(state)}".rstrip(" |"))

    def finished(self, result: StoredResult) -> None:
        self._stop()
        result = to_print(result, AttemptFolder(result.path), show_answers=self._show_answers)
        try:
            if self._as_json:
                print(json.dumps(result.model_dump(), default=str), flush=True)
            else:
                PlainConsole().print(summary(result).append(f"\n  {printable(str(result.path))}"))
        except OSError as error:
            discard_output(sys.stdout.fileno())
            say(f"cannot print the result ({error.strerror}); it is in {result.path}")

    def _draw(self) -> Spinner:
        self._spinner.update(text=Text(self._line, no_wrap=True, overflow="ellipsis"))
        return self._spinner

    def _stop(self) -> None:
        if self._live:
            with suppress(OSError):  # the terminal was closed
                self._live.stop()
