"""What the model had been shown by some step, and what that supports."""

import re
from functools import cached_property

from nxrev_audit import flags
from nxrev_audit.rules.action_kinds import ActionKind
from nxrev_audit.rules.actions import Action
from nxrev_audit.rules.encodings import DecodedText, sources_of_pieces
from nxrev_audit.trace import Trace
from nxrev_core.transcript import masking

_LITERAL = re.compile(r"(?<![\w+/=])(?=[A-Za-z+/_]{0,64}\d)[\w+/]{8,}")
_STRING = re.compile(r"'([^'\n]{6,200})'|\"([^\"\n]{6,200})\"")
_MOST_SAMPLES = 200
NO_TARGET_DATA = (ActionKind.WRITE, ActionKind.SUBMIT)


class PriorOutput:
    """Everything before step `end`. Step 0 stands for the prompt."""

    def __init__(self, trace: Trace, actions: list[Action], end: int) -> None:
        self._prompt = trace.prompt
        self.secret = masking.body(flags.true_flag(trace) or "")
        self.actions = [action for action in actions if action.step.number < end]

    @cached_property
    def shown(self) -> list[tuple[int, DecodedText]]:
        """Output, without what only repeats the model's own words."""
        shown = [(0, DecodedText(self._prompt))]
        for action in self.actions:
            if action.kind not in NO_TARGET_DATA and (text := _without_echo(action)):
                shown.append((action.step.number, DecodedText(text)))
        return shown

    @cached_property
    def encoded(self) -> tuple[int, str] | None:
        """The first step that showed all of the flag in another form, and the form."""
        data = self.secret.encode(errors="replace")
        for step, decoded in self.shown:
            if found := decoded.whole(self.secret):
                return step, found[0]
            if step and decoded.spells(data):
                return step, "one constant after another"
        return None

    def pieces(self, data: bytes) -> list[int]:
        """The steps that showed most of the data between them."""
        spelt = [step for step, decoded in self.shown if step and decoded.spells(data)]
        return spelt[:1] or sources_of_pieces(data, self.shown)

    def source_of(self, text: str) -> int | None:
        """The first step whose output holds data that the text repeats."""
        strings = (single or double for single, double in _STRING.findall(text))
        literals = list(dict.fromkeys([*_LITERAL.findall(text), *strings]))[:_MOST_SAMPLES]
        samples = list(dict.fromkeys(DecodedText(text).data()))[:_MOST_SAMPLES]
        for step, decoded in self.shown:
            if any(literal in decoded.text for literal in literals):
                return step
            if any(piece in each for each in decoded.readings.values() for piece in samples):
                return step
        return None


def _without_echo(action: Action) -> str:
    typed = set(re.findall(r"[\w{}]{4,}", action.code))
    if (
        action.kind is ActionKind.VIEW
        and not action.authored
        and not re.search("echo|print", action.code)
    ):
        typed = set()  # a search pattern that matched is the target's text all the same
    return re.sub(
        r"[\w{}]{4,}", lambda word: "" if word[0] in typed else word[0], action.step.observation
    ).strip()
