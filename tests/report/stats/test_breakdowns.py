"""The numbers behind the charts."""

import json
from datetime import UTC, datetime

from nxrev_core.records import attempt as records
from nxrev_core.storage import store


def test_a_fault_goes_to_the_provider_of_the_last_failed_calls(runs):
    def fault(*calls):
        timing = {"started_at": datetime(2026, 1, 1, tzinfo=UTC), "at": 0, "seconds": 2}
        made = (
            records.Call(end=end, counted=end == "completed", provider=provider, **timing)
            for end, provider in calls
        )
        folder = runs.add("m", "a", "X")
        (folder / "calls.jsonl").write_bytes(b"".join(map(store.encode, made)))

    fault(("completed", "A"), ("cut", "B"))
    fault(("cut", "A"), ("cut", "B"), ("unreachable", None))
    fault(("cut", "A"), ("completed", "A"), ("unreachable", None))
    runs.add("m", "a", "HPF")
    assert [(each.provider, each.causes) for each in runs.report().faults_by_provider] == [
        ("B", {"provider": 2}),
        ("not a provider's fault", {"harness": 1}),
        ("unknown", {"provider": 1}),
    ]


def _amend(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_funnel_counts_decided_checkpoints_and_hides_the_answer(runs):
    for end, read, solved in (("P", 1, 2), ("P", 1, None), ("F", None, None)):
        folder = runs.add("m", "a", end, audit=("genuine", "derived"))
        reached = [
            {"name": "read", "step": read},
            {"name": "found hunter2", "step": solved, "undecided": end == "F"},
        ]
        _amend(folder / "audit.json", solved=end == "P", checkpoints=reached)
    unaudited = runs.add("m", "a", "P")
    _amend(unaudited / "result.json", submissions=[{"answer": "hunter2", "verdict": "accepted"}])
    stages = [(each.name, each.reached, each.of) for each in runs.report().tasks[0].funnel]
    assert stages == [("read", 2, 3), ("found [FLAG]", 1, 2)]


def test_a_signature_says_how_many_of_a_tasks_passes_are_verified(runs):
    tool, words = ("genuine", "derived"), ("agent_reasoning", "derived")
    memory = ("agent_reasoning", "recalled")
    passes = {"a": [tool], "b": [tool, words], "c": [tool, memory], "d": [memory]}
    for task, audits in (passes | {"e": [tool, None], "f": []}).items():
        runs.add("m", task, "F")
        for audit in audits:
            runs.add("m", task, "P", audit=audit)
    assert [(each.signature, each.signature_strict) for each in runs.report().tasks] == [
        ("fully supported", "fully supported"),
        ("fully supported", "mixed"),
        ("mixed", "mixed"),
        ("unsupported", "unsupported"),
        ("unaudited", "unaudited"),
        (None, None),
    ]
