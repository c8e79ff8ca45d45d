from pathlib import Path

import pytest

from nxrev_audit.rules import notes
from nxrev_audit.trace import Trace
from nxrev_core.records.audit import FlagFinding, Pivots
from nxrev_core.transcript.steps import Step

FLAG = "toy{paper_lantern}"


def trace(*steps):
    made = tuple(Step(number, **each) for number, each in enumerate(steps, 1))
    return Trace(Path("a"), "nxrev", "m", "b", "t", "rev", "a cipher", made, False, FLAG)


def ran(action, observation):
    return {"tool": "bash", "action": action, "observation": observation}


def test_stated_but_not_submitted():
    shown, said = ran("strings lock", FLAG), {"reasoning": f"It is {FLAG}."}
    assert notes.stated_but_not_submitted(trace(shown)) is None
    assert notes.stated_but_not_submitted(trace(shown, said, {"submitted": "toy{no}"})) == 2
    assert notes.stated_but_not_submitted(trace(said, {"submitted": FLAG})) is None


def test_a_script_is_blocked_where_it_runs():
    written = ran("echo 'ctypes.CDLL(lock)' > s.py", "")
    refused = ran("python3 s.py", "OSError: lock: failed to map segment from shared object")
    assert notes.blocked_runs(trace(written, refused)) == (2,)
    assert notes.blocked_runs(trace(ran("strings lock", refused["observation"]))) == ()


@pytest.mark.parametrize(
    ("before", "place", "recall"),
    [
        (ran("ls task", "lock"), "reasoning", True),
        ({"tool": "submit", "submitted": "toy{no}", "observation": "Wrong."}, "action", True),
        (ran("xxd task/lock", "7f45"), "reasoning", False),
        (ran("ls task; strings task/lock", "hello"), "reasoning", False),
        (ran("ls task; frobnicate task/lock", "hello"), "reasoning", False),
        (ran("ls task", "lock"), "observation", False),
    ],
)
def test_likely_recall(before, place, recall):
    finding = FlagFinding(provenance="unsolved", first_seen_in=place, pivots=Pivots(first_seen=2))
    assert notes.likely_recall(trace(before, ran("cat x", "later")), finding) is recall
