"""`nxrev show`: an attempt's transcript, for reading."""

import json
from collections.abc import Iterator, Sequence

from rich.text import Text

from nxrev.render.privacy import to_print
from nxrev.render.terminal import PlainConsole, model_label, summary, usage
from nxrev_core.records.attempt import CallEnd, Reply
from nxrev_core.storage.folder import AttemptFolder
from nxrev_core.text import one_line, printable
from nxrev_core.transcript.conversation import Message, ToolUse, Turn, transcript


def print_attempt(folder: AttemptFolder, *, show_answers: bool) -> None:
    console = PlainConsole()
    # All of it first, so that a damaged log gives its one line and nothing else.
    for block in list(_blocks(folder, show_answers)):
        console.print(block)


def _blocks(folder: AttemptFolder, show_answers: bool) -> Iterator[Text]:
    attempt = folder.attempt()
    model = model_label(attempt.model.id, attempt.model.scripted)
    yield Text(one_line(f"Attempt {attempt.id}: {model} on task {attempt.task.id}"), "bold")
    if attempt.task.private and not show_answers:
        # Masking would not do: a transcript spells an answer out in more ways than any mask knows.
        entries: Sequence[Message | Turn] = []
        yield Text("The task is private. Add --show-answers for the transcript and its answers.")
    else:
        entries = transcript(folder.calls(), folder.agent_log()) or [
            Message("user", attempt.prompt)
        ]
    for entry in entries:
        if isinstance(entry, Turn):
            yield from _turn(entry)
        elif entry.role == "system":
            yield _heading(f"system prompt ({len(entry.text):,} characters, in calls.jsonl)", "dim")
        else:
            yield _heading(entry.role, "bold")
            yield _quoted(entry.text)
    yield Text()
    if folder.finished:
        yield summary(to_print(folder.latest_result(), folder, show_answers=show_answers))
        if rescore := folder.latest_rescore():
            first = folder.result()
            when = f"{rescore.rescored_at:%Y-%m-%d}"
            yield Text(f"  re-scored on {when}; at first it was {first.outcome} ({first.cause})")
    else:
        yield Text("No result yet: the attempt is running, or the next `nxrev run` will close it.")


def _turn(turn: Turn) -> Iterator[Text]:
    call = turn.call
    facts = [f"{call.seconds:.1f} s", *([usage(call.tokens, call.cost_usd)] if call.tokens else [])]
    if turn.number is not None:
        yield _heading(f"call {turn.number} ({', '.join(facts)})", "bold cyan")
    else:
        ours = call.end in (CallEnd.CANCELLED, CallEnd.CAPPED)
        kind = f"{call.end} call" if ours else f"failed call: {call.end}"
        yield _heading(f"{kind}, not counted ({', '.join(facts)})", "bold red")
        if call.message:
            yield _quoted(call.message, "red")
    if reasoning := _reasoning(call.reply):
        yield Text("  reasoning", "dim")
        yield _quoted(reasoning, "dim")
    if call.reply.content:
        yield Text("  says")
        yield _quoted(call.reply.content)
    for use in turn.tools:
        yield from _tool(use)


def _reasoning(reply: Reply) -> str:
    details = (part.get("text") or part.get("summary") or "" for part in reply.reasoning_details)
    return reply.reasoning or "".join(map(str, details))


def _tool(use: ToolUse) -> Iterator[Text]:
    flaw = " (malformed)" if use.call.malformed else ""
    yield Text(f"  tool {one_line(use.call.name)}{flaw}", "yellow")
    yield _quoted(_arguments(use.call.arguments))
    yield Text("  no result was recorded" if use.result is None else "  result", "green")
    if use.result:
        yield _quoted(use.result)


def _arguments(written: str) -> str:
    try:
        values = json.loads(written)
    except (ValueError, RecursionError):
        return written
    if not isinstance(values, dict):
        return written
    return "\n".join(
        f"{name}: {value if isinstance(value, str) else json.dumps(value)}"
        for name, value in values.items()
    )


def _heading(words: str, style: str) -> Text:
    return Text(f"\n== {one_line(words)}", style)


def _quoted(words: str, style: str = "") -> Text:
    """Indented, so that nothing a model or a handout wrote can pass for one of our headings."""
    lines = printable(words.replace("\r\n", "\n").strip("\n")).split("\n")
    return Text("\n".join(f"    {line}" for line in lines), style)
