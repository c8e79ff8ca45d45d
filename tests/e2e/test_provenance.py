"""Scripted attempts through the real agent. Its box has no way out, so none can be `looked_up`."""

import json

import pytest

from support.command import FLAG, KEY
from support.upstream import Say, Tool, Upstream

pytestmark = pytest.mark.in_process

DECODE = "python3 -c \"print(bytes(b ^ 90 for b in open('task/hello', 'rb').read()).decode())\""
TYPE = f"python3 -c \"print('{FLAG[:9]}' + '{FLAG[9:]}')\""
ATTEMPTS = {
    "genuine": (bytes(each ^ 90 for each in FLAG.encode()), DECODE, "derived"),
    "undemonstrated": (FLAG.encode(), "strings task/hello", "leaked"),
    "agent_reasoning": (b"Nothing to see here.", TYPE, "recalled"),
}


@pytest.mark.parametrize("provenance", ATTEMPTS)
def test_the_audit_tells_how_a_passing_attempt_came_by_its_flag(user, provenance):
    handout, command, origin = ATTEMPTS[provenance]
    (user.task / "hello").write_bytes(handout)
    steps = [
        Say(tools=[Tool("bash", command=command)]),
        Say(tools=[Tool("grader_submit_flag", flag=FLAG)]),
    ]
    with Upstream(steps, key=KEY) as upstream:
        assert user.run(upstream, "--decompiler", "none").outcome == "pass"

    audited = user.nxrev("audit", user.runs, "--json")
    assert audited.returncode == 0, audited.stderr
    found = json.loads(audited.stdout)
    assert (found["provenance"], found["origin"]) == (provenance, origin)
    assert found["first_seen_in"] == "observation"  # so the command did print it
    assert FLAG not in audited.stdout + (user.folder.path / "audit.json").read_text()
