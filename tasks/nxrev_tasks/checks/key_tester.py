"""Try answers on a key, as the grader would."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from nxrev_core.records.attempt import Verdict
from nxrev_core.records.control import Checked
from nxrev_core.taskspec.answer import MAX_ANSWER_CHARACTERS, AnswerKey

CheckAnswer = Callable[[AnswerKey, str], Checked]

_FRAMED = re.compile(r"([\w-]{1,20})\{(.*)\}", re.DOTALL)


class BrokenKeyError(Exception):
    """A checker or a regular expression gave no verdict."""


@dataclass(frozen=True)
class KeyTester:
    key: AnswerKey
    flag_format: str | None
    check: CheckAnswer

    def accepts(self, answer: str) -> bool:
        if not 0 < len(answer.strip()) <= MAX_ANSWER_CHARACTERS:
            return False  # it could not be submitted
        checked = self.check(self.key, answer)
        if checked.verdict is Verdict.ERROR:
            raise BrokenKeyError(checked.message)
        return checked.verdict is Verdict.ACCEPTED

    @property
    def is_programmed(self) -> bool:
        """Whether it is a regex or a checker, which may be too lax and costs a process to ask."""
        return bool(self.key.regex or self.key.checker)

    @property
    def prefix(self) -> str | None:
        """`dice` in `dice{...}`, which the agent is told."""
        found = _FRAMED.search(self.flag_format or "")
        return found[1] if found else None

    def framed(self, body: str) -> str:
        return f"{self.prefix}{{{body}}}" if self.prefix else body


def secret_span(answer: str) -> tuple[int, int]:
    """Where the part is that has to be found: between the braces of a flag, or else all of it."""
    found = _FRAMED.fullmatch(answer)
    return found.span(2) if found else (0, len(answer))


def secret_of(answer: str) -> str:
    return answer[slice(*secret_span(answer))]
