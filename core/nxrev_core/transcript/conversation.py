"""The conversation of an attempt, put together again from its logs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from nxrev_core.records.attempt import AgentEvent, Call, Ending, Json, ToolCall


@dataclass(frozen=True)
class Message:
    """What the model was told, other than by a tool."""

    role: str
    text: str


@dataclass
class ToolUse:
    call: ToolCall
    result: str | None = None  # None: the attempt ended before the tool did


@dataclass(frozen=True)
class Turn:
    """One upstream request. A call that did not count has no number, and its tools never ran."""

    call: Call
    number: int | None
    tools: tuple[ToolUse, ...]


def transcript(
    calls: Iterable[Call], agent_log: Iterable[AgentEvent | Ending]
) -> list[Message | Turn]:
    entries: list[Message | Turn] = []
    counted: list[Turn] = []
    for call, messages in _with_unseen_messages(calls):
        answers = [message for message in messages if message.get("role") == "tool"]
        if counted:
            _attach(answers, counted[-1].tools)
        entries += [
            Message(str(message.get("role")), text_of(message))
            for message in messages
            if message.get("role") not in ("assistant", "tool")
        ]
        if call.counted:
            counted.append(Turn(call, len(counted) + 1, tuple(map(ToolUse, call.reply.tool_calls))))
        entries.append(counted[-1] if call.counted else Turn(call, None, ()))
    _attach_unsent([use for turn in counted for use in turn.tools], agent_log)
    return entries


def text_of(message: Json) -> str:
    content = message.get("content")
    if isinstance(content, list):
        return "\n".join(map(_text_of_part, content))
    return "" if content is None else str(content)


def _text_of_part(part: object) -> str:
    match part:
        case {"text": str(text)}:
            return text
        case {"type": kind}:
            return f"[{kind}]"
    return str(part)


def _with_unseen_messages(calls: Iterable[Call]) -> Iterator[tuple[Call, tuple[Json, ...]]]:
    """History only grows, but a message is logged again when a cache mark on it moves."""
    seen = 0
    for call in calls:
        yield call, call.new_messages[max(0, seen - call.kept_messages) :]
        seen = max(seen, call.kept_messages + len(call.new_messages))


def _attach(answers: list[Json], uses: tuple[ToolUse, ...]) -> None:
    for answer in answers:
        waiting = [use for use in uses if use.result is None]
        named = [use for use in waiting if use.call.id == answer.get("tool_call_id")]
        # An agent may rewrite the ids for some providers, but not their order.
        if candidates := named or waiting:
            candidates[0].result = text_of(answer)


def _attach_unsent(uses: list[ToolUse], agent_log: Iterable[AgentEvent | Ending]) -> None:
    """The last results were in no request, so only the agent's events have them."""
    results: defaultdict[str, list[str]] = defaultdict(list)
    for line in agent_log:
        if isinstance(line, AgentEvent) and (result := line.tool_result):
            results[result.call_id].append(result.text)
    # Some providers number their tool calls from zero in every reply.
    earlier: Counter[str] = Counter()
    for use in uses:
        call_id = use.call.id
        if use.result is None and earlier[call_id] < len(results[call_id]):
            use.result = results[call_id][earlier[call_id]]
        earlier[call_id] += 1
