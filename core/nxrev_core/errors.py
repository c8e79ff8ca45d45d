"""The errors that users see."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(Exception):
    """Bad input or set-up. The message is one line that names the cause and the fix."""


class KeyRefusedError(UsageError):
    """The API key is wrong or spent, so no other model or task would fare better."""


class ConditionChangedError(UsageError):
    """An attempt would not run as the earlier ones of its sweep did. The message says how."""


class HarnessError(Exception):
    """A part of nxrev broke. During an attempt this makes a fault, never a score."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return " (did you mean a, b?)", or nothing when no known name is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    folded = name.casefold()
    containing = sorted(key for key in by_folded if folded and folded in key)
    near = list(dict.fromkeys([*get_close_matches(folded, by_folded), *containing]))[:3]
    return f" (did you mean {', '.join(by_folded[key] for key in near)}?)" if near else ""
