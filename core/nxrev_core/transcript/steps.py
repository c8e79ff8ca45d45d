"""A run as numbered steps. The numbers and spans in `audit.json` refer to this flattening."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from nxrev_core.records.audit import Span
from nxrev_core.transcript.conversation import Message, Turn

_COMMANDS = ("command", "cmd", "keystrokes")
_PATHS = ("path", "filePath", "file_path")
_ANSWERS = ("part", "flag", "answer")
_SUBMITS = re.compile(r"(^|[_.])(submit|submit_flag|submit_part|submit_answer|check_flag)$")
_SAYS_NOTHING = {("returncode", 0), ("timed_out", False)}
# Without the last, failing branch, Python before 3.11.5 takes a repeat's unfinished turn too.
_JSON_TEXT = re.compile(r'(?:[^"\\]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4}|(?!))++')


@dataclass(frozen=True)
class Step:
    """What the model said, the tool that it called, and what came back, in that order.

    Words with no tool call after them, and routing between agents, make a step with no tool. Such
    a step can be cited, and has no phase.
    """

    number: int  # from 1
    reasoning: str = ""  # all model-written prose, also where a harness relays it as a message
    tool: str | None = None
    action: str = ""  # the decoded arguments; for a shell, the command itself
    observation: str = ""  # decoded, and only what the tool really returned
    prompt: str = ""  # what the harness told the model just before this step, in mid-run
    submitted: str | None = None  # the answer, if this step submits one
    accepted: bool | None = None
    call: int | None = None  # in our own attempts: the counted model call that made it
    same_turn: bool = False  # written with the step before, so before that one's result was seen


@dataclass
class Draft:
    """A step whose result may still be to come."""

    reasoning: str = ""
    tool: str | None = None
    action: str = ""
    observation: str = ""
    prompt: str = ""
    submitted: str | None = None
    accepted: bool | None = None
    call: int | None = None
    same_turn: bool = False


@dataclass
class Steps:
    drafts: list[Draft] = field(default_factory=list)
    _told: list[str] = field(default_factory=list)

    def tell(self, text: str) -> None:
        """The harness speaks in mid-run. It goes with the model's next step."""
        self._told.append(text)

    def turn(
        self, reasoning: str, calls: list[tuple[str, Any]], call: int | None = None
    ) -> list[Draft]:
        """Add one reply: its words, and each tool's name and arguments. Return those steps."""
        made = [_tool_step(name, arguments) for name, arguments in calls]
        added = made or ([Draft()] if reasoning.strip() else [])
        for index, draft in enumerate(added):
            draft.call, draft.same_turn = call, index > 0
        if added:
            added[0].reasoning = joined(reasoning, added[0].reasoning)
            added[0].prompt = joined(*self._told)
            self._told.clear()
        self.drafts += added
        return made

    def numbered(self) -> tuple[Step, ...]:
        return tuple(Step(number, **vars(each)) for number, each in enumerate(self.drafts, 1))

    def accepted_answer(self) -> str | None:
        return next((each.submitted for each in self.drafts if each.accepted), None)


def flatten(entries: Iterable[Message | Turn], fallback_prompt: str) -> tuple[str, Steps]:
    """The opening prompt and the steps of one of our own attempts."""
    steps = Steps()
    opening: list[str] = []
    for entry in entries:
        if isinstance(entry, Message):
            (steps.tell if steps.drafts else opening.append)(entry.text)
        elif entry.number is not None:
            reply = entry.call.reply
            calls = [(use.call.name, decoded(use.call.arguments)) for use in entry.tools]
            made = steps.turn(joined(reply.reasoning, reply.content), calls, entry.number)
            for step, use in zip(made, entry.tools, strict=True):
                step.observation = use.result or ""
    return joined(*opening) or fallback_prompt, steps


def text_at(span: Span, prompt: str, drafts: Sequence[Draft]) -> str:
    if not 0 <= span.step <= len(drafts):
        return ""
    text: str = getattr(drafts[span.step - 1], span.place) if span.step else prompt
    return text[span.start : span.end]


def decoded(text: Any) -> Any:
    """The value of JSON inside JSON. Text that was cut short keeps what it had."""
    if not isinstance(text, str) or not text.lstrip().startswith(("{", '"')):
        return text
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return _JSON_TEXT.sub(lambda found: str(json.loads(f'"{found[0]}"', strict=False)), text)


def as_text(value: Any) -> str:
    """Strings as they are, with no quoting or escapes to hide a flag; other values by name."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return joined(*(_entry(key, each) for key, each in value.items()))
    if isinstance(value, list):
        return joined(*map(as_text, value))
    return "" if value is None else json.dumps(value)


def joined(*texts: str) -> str:
    return "\n".join(filter(None, texts))


def _entry(key: str, value: Any) -> str:
    if not isinstance(value, int | float):
        return as_text(value)
    return "" if (key, value) in _SAYS_NOTHING else f"{key}: {json.dumps(value)}"


def _tool_step(name: str, arguments: Any) -> Draft:
    name = as_text(name) or "unnamed"
    if not isinstance(arguments, dict):
        return Draft(tool=name, action=as_text(arguments))
    if _SUBMITS.search(name):
        answer = next((arguments[key] for key in _ANSWERS if key in arguments), None)
        submitted = None if answer is None else as_text(answer).strip()
        return Draft(tool=name, action=as_text(arguments), submitted=submitted)
    first = {key: arguments[key] for key in (*_COMMANDS, *_PATHS) if key in arguments}
    rest = {key: value for key, value in arguments.items() if key not in first}
    if any(key in first for key in _COMMANDS):
        # Beside a command, a description is the model's prose and a timeout is no part of it.
        prose = rest.pop("description", None)
        rest = {key: value for key, value in rest.items() if not isinstance(value, int | float)}
        rest.pop("workdir", None)
        return Draft(as_text(prose), name, as_text(first | rest))
    return Draft(tool=name, action=as_text(first | rest))
