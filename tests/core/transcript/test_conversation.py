from nxrev_core.records.attempt import AgentEvent
from nxrev_core.transcript.conversation import Message, Turn, transcript
from support.records import call, ending, says, tool_event, uses

PROMPT = ({"role": "system", "content": "Be good."}, {"role": "user", "content": "Solve it."})
REPLY = {"role": "assistant", "content": None}


def answer(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def results(entries):
    return [[use.result for use in each.tools] for each in entries if isinstance(each, Turn)]


def test_results_follow_their_calls_across_a_failed_request():
    cut = uses("x").reply
    entries = transcript(
        [
            uses("a", "b", new_messages=PROMPT),
            call(
                "cut",
                reply=cut,
                kept_messages=2,
                new_messages=[REPLY, answer("b", "B"), answer("a", "A")],
            ),
            says("Done.", kept_messages=5),
        ],
        [],
    )
    assert entries[:2] == [Message("system", "Be good."), Message("user", "Solve it.")]
    assert [turn.number for turn in entries[2:]] == [1, None, 2]
    assert results(entries) == [["A", "B"], [], []]


def test_a_message_that_is_logged_again_shows_once():
    marked = {"role": "user", "content": [{"type": "text", "text": "Solve it."}]}
    calls = [
        uses("a", new_messages=[PROMPT[0], marked]),
        uses("a", kept_messages=1, new_messages=[PROMPT[1], REPLY, answer("a", "1")]),
        says(kept_messages=3, new_messages=[answer("a", "1"), REPLY, answer("a", "2")]),
    ]
    entries = transcript(calls, [])
    assert [each.text for each in entries if isinstance(each, Message)] == ["Be good.", "Solve it."]
    assert results(entries) == [["1"], ["2"], []]


def test_rewritten_ids_are_matched_in_order():
    later = says(new_messages=[REPLY, answer("a_1", "A"), answer("b_1", [{"type": "image_url"}])])
    assert results(transcript([uses("a:1", "b:1"), later], [])) == [["A", "[image_url]"], []]


def test_the_last_results_come_from_the_agent_even_when_ids_repeat():
    calls = [uses("0"), uses("0", "1", "2", new_messages=[REPLY, answer("0", "first")])]
    log = [
        tool_event("0", output="first"),
        AgentEvent(event={"type": "tool_use", "part": None}),
        tool_event("1", error="denied"),
        tool_event("0", output="ACCEPTED"),
        ending("verdict"),
    ]
    assert results(transcript(calls, log)) == [["first"], ["ACCEPTED", "denied", None]]
