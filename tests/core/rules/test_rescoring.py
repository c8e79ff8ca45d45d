import pytest

from nxrev_core.records.attempt import Cause, Outcome, Verdict
from nxrev_core.rules.rescoring import Decision, RescoreFacts, decide

VERDICTS = {"A": Verdict.ACCEPTED, "R": Verdict.REJECTED, "E": Verdict.ERROR}


@pytest.mark.parametrize(
    ("heard", "stored", "today", "most", "expected"),
    [
        ("R", "fail stopped", "A", 2, "pass accepted"),
        ("R", "fail timeout", "R", 2, "fail timeout"),
        ("R", "fault provider", "A", 2, "pass accepted"),
        ("R", "fault provider", "R", 2, "fault provider"),
        ("RR", "fail rejected_twice", "AR", 2, "pass accepted"),
        ("RR", "fail rejected_twice", "RA", 2, "pass accepted"),
        ("RR", "fail rejected_twice", "RR", 2, "fail rejected_twice"),
        ("RR", "fault harness", "RR", 2, "fault harness"),  # the machine slept
        ("RA", "pass accepted", "AR", 2, "pass accepted"),
        ("RE", "fault harness", "AR", 2, "pass accepted"),
        ("A", "pass accepted", "R", 2, "fault harness"),
        ("A", "pass accepted", "R", 1, "fail rejected_twice"),
        ("RA", "pass accepted", "RR", 2, "fail rejected_twice"),
        ("RA", "pass accepted", "RR", 3, "fault harness"),
        ("E", "fault harness", "A", 2, "pass accepted"),
        ("E", "fault harness", "R", 2, "fault harness"),
        ("RE", "fault harness", "RR", 2, "fail rejected_twice"),
        ("", "no_answer call_limit", "", 2, "no_answer call_limit"),
        ("A", "pass accepted", "E", 2, None),
        ("RR", "fail rejected_twice", "RE", 2, None),
    ],
)
def test_rules(heard, stored, today, most, expected):
    outcome, cause = stored.split()
    facts = RescoreFacts([VERDICTS[x] for x in heard], [VERDICTS[x] for x in today], most)
    decision = decide(facts, Decision(Outcome(outcome), Cause(cause)))
    assert (decision and f"{decision.outcome} {decision.cause}") == expected
