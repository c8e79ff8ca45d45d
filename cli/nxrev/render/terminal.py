"""Consoles that take all text literally, and the words for a result."""

import os
import sys

from rich.console import Console
from rich.text import Text

from nxrev_core.records.attempt import Outcome, Result, Tokens, ToolFailures
from nxrev_core.records.control import ProxyStatus
from nxrev_core.text import one_line

_COLOURS = {
    Outcome.PASS: "green",
    Outcome.FAIL: "red",
    Outcome.NO_ANSWER: "yellow",
    Outcome.FAULT: "magenta",
    Outcome.UNGRADED: "cyan",
}


class PlainConsole(Console):
    def __init__(self, *, stderr: bool = False) -> None:
        super().__init__(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)

    def on_broken_pipe(self) -> None:
        """Rich would exit here. A reader that left is no reason to lose an attempt."""
        self.quiet = True
        discard_output(self.file.fileno())


def discard_output(descriptor: int) -> None:
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), descriptor)


def say(line: str) -> None:
    try:
        print(one_line(line, 2000), file=sys.stderr, flush=True)
    except OSError:
        discard_output(sys.stderr.fileno())


def tell(text: str, end: str = "\n") -> None:
    """To standard output. A reader that left is no reason to leave the work undone."""
    try:
        print(text, end=end, flush=True)
    except BrokenPipeError:
        discard_output(sys.stdout.fileno())


def model_label(model: str, scripted: bool) -> str:
    return one_line(model) + (" (scripted)" if scripted else "")


def tokens_so_far(proxy: ProxyStatus) -> Tokens | None:
    """None if the server reports no usage. A scripted model's calls have no tokens and cost 0."""
    return proxy.tokens if proxy.tokens.total or proxy.cost_usd == 0 or not proxy.counted else None


def token_words(tokens: Tokens | None) -> str:
    return f"{tokens.input:,} tokens in, {tokens.output:,} out" if tokens else "tokens not reported"


def usage(tokens: Tokens | None, cost: float | None) -> str:
    dollars = "cost not reported" if cost is None else f"${cost:.4f}"
    return f"{token_words(tokens)}, {dollars}"


def _tool_failures(failures: ToolFailures) -> str:
    parts = [
        f"{one_line(tool, 60)} {count.errors}"
        + (f" ({count.decompiler_failed} the decompiler's own)" if count.decompiler_failed else "")
        for tool, count in failures.by_tool.items()
    ]
    if failures.malformed:
        parts.append(f"malformed calls {failures.malformed}")
    return ", ".join(parts)


def summary(result: Result) -> Text:
    text = Text.assemble(
        (f"{result.outcome} ({result.cause})", f"bold {_COLOURS[result.outcome]}"),
        f": {model_label(result.model, result.scripted)} on task {one_line(result.task)}",
    )
    lines = [one_line(result.message, 1000)] if result.message else []
    if result.floors:
        lines.append(f"floors: {result.floors.opened} of {result.floors.of}")
    lines += [f"served by another model: {one_line(name)}" for name in result.other_models]
    lines += [f"{each.verdict}: {one_line(each.answer)}" for each in result.submissions]
    calls = f"calls: {result.calls.counted} counted, {result.calls.failed} failed"
    lines.append(f"{calls}; {usage(result.known_tokens, result.cost_usd)}; {result.seconds:.1f} s")
    if failures := _tool_failures(result.tool_failures):
        lines.append(f"tool failures: {failures}")
    return text.append("".join(f"\n  {line}" for line in lines))


def ask(prompt: str) -> str:
    if sys.stdin is None:
        raise EOFError
    if sys.stdin.isatty():
        tell(prompt, end="")
    line = sys.stdin.buffer.readline()
    if not line:
        raise EOFError
    return line.decode(sys.stdin.encoding, errors="replace")
