"""Which failed calls are tried again, and after how long."""

import random

from nxrev_core.records.attempt import CallEnd
from nxrev_core.rules.meter import CALL_RULES, Counting

FIRST_WAIT, LONGEST_WAIT = 0.25, 80.0  # so that 20 failures in a row span over 15 minutes
LONGEST_ASKED_WAIT = 1800  # a server that asks for more has barred the model for this run


def is_retried(end: CallEnd) -> bool:
    return CALL_RULES[end].counting is Counting.FAILED and not CALL_RULES[end].halts


def wait_after(failures_in_a_row: int, asked: float | None) -> float:
    """Waits double whatever the server asks for, since it may ask for a second all night."""
    ours = min(FIRST_WAIT * 2.0 ** min(failures_in_a_row - 1, 20), LONGEST_WAIT)
    # The jitter keeps the attempts of a sweep from coming back all at once.
    return max(ours * random.uniform(1, 1.2), asked or 0)
