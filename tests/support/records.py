"""Records for tests, with everything that a test does not care about filled in."""

from datetime import UTC, datetime, timedelta

from nxrev_core.records.attempt import (
    AgentEvent,
    Attempt,
    Call,
    CallEnd,
    Ending,
    ModelSettings,
    PartSubmission,
    Reply,
    Submission,
    TaskConditions,
    ToolCall,
)
from nxrev_core.records.limits import Limits
from nxrev_core.rules.meter import RULES_VERSION
from nxrev_core.storage import store
from nxrev_core.storage.folder import AGENT, CALLS, SUBMISSIONS, AttemptFolder

START = datetime(2026, 1, 1, tzinfo=UTC)


def attempt(id="20260101T000000-abcdef", model=None, **limits):
    return Attempt(
        id=id,
        started_at=START,
        model=model or ModelSettings(id="test/model"),
        task=TaskConditions(id="hello", title="Hello", files={}),
        limits=Limits(**limits),
        prompt="Find the flag.",
        backend="local",
        versions={},
        rules_version=RULES_VERSION,
    )


def call(end="completed", at=0, seconds=1, **fields):
    return Call(
        end=end,
        counted=end == CallEnd.COMPLETED,
        started_at=START + timedelta(seconds=at),
        at=at,
        seconds=seconds,
        **fields,
    )


def says(content="", finish="stop", **fields):
    return call(reply=Reply(content=content, finish_reason=finish), **fields)


def uses(*ids, name="bash", arguments="{}", malformed=False, **fields):
    tools = [ToolCall(id=id, name=name, arguments=arguments, malformed=malformed) for id in ids]
    return call(reply=Reply(tool_calls=tools, finish_reason="tool_calls"), **fields)


def submission(verdict, answer="flag{x}", message=None):
    return Submission(
        submitted_at=START, answer=answer, verdict=verdict, key_revision="r1", message=message
    )


def part(floor, at=0, text="0" * 32):
    return PartSubmission(submitted_at=START + timedelta(seconds=at), part=text, floor=floor)


def ending(trigger, exit_code=None, **fields):
    return Ending(trigger=trigger, exit_code=exit_code, **{"seconds": 10, **fields})


def tool_event(call_id, **state):
    return AgentEvent(event={"type": "tool_use", "part": {"callID": call_id, "state": state}})


def stored(runs, conditions=None, calls=(), submissions=(), agent=()):
    """A folder with these logs, and no result yet."""
    conditions = conditions or attempt()
    folder = AttemptFolder.of(runs, conditions)
    folder.path.mkdir(parents=True)
    folder.write_attempt(conditions)
    for name, records in {CALLS: calls, SUBMISSIONS: submissions, AGENT: agent}.items():
        for record in records:
            store.append(folder.path / name, record)
    return folder
