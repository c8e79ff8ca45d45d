import json

from nxrev_core.records.attempt import AgentEvent, ToolFailures
from support.records import call, ending, stored, uses


def used(tool, **state):
    return AgentEvent(event={"type": "tool_use", "part": {"tool": tool, "state": state}})


def test_errors_are_counted_by_tool_and_by_whose_they_are(tmp_path):
    broken = uses("a", "b", malformed=True)
    agent = [
        used("ghidra_get_bytes", status="error", error="The decompiler failed: it crashed"),
        used("ghidra_get_bytes", status="error", error="No name 'The decompiler failed'"),
        used("ghidra_overview", status="completed", output="The decompiler failed"),
        used("read", status="error", error="The decompiler failed"),
        used("invalid", status="error", error="no JSON"),
        ending("timeout"),
    ]
    folder = stored(tmp_path, calls=[call("cut", reply=broken.reply), broken], agent=agent)

    assert folder.close().tool_failures.model_dump() == {
        "by_tool": {
            "ghidra_get_bytes": {"errors": 2, "decompiler_failed": 1},
            "read": {"errors": 1, "decompiler_failed": 0},
        },
        "malformed": 2,
    }


def test_a_result_stored_without_them_opens(tmp_path):
    folder = stored(tmp_path)
    older = folder.close().model_dump(mode="json", exclude={"tool_failures"})
    (folder.path / "result.json").write_text(json.dumps(older))
    assert folder.result().tool_failures == ToolFailures()
