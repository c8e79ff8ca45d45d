import json
import os

import pytest

from nxrev_audit import formats
from nxrev_audit.formats import find_logs, load
from nxrev_core.errors import UsageError
from support.audit.foreign_logs import FLAG, answers, baseline, calls, enigma, exposed, saved, told

OPENING = told("system", "Be careful."), told("user", "The CTF challenge is a harbour.")


@pytest.fixture
def loaded(tmp_path):
    return lambda log, name="log.json": load(saved(tmp_path / name, log))


def outline(trace):
    return [(step.reasoning, step.tool, step.action, step.observation) for step in trace.steps]


def test_enigma_leaves_out_demonstrations_and_keeps_imagined_output_as_reasoning(loaded, tmp_path):
    saved(tmp_path / "summary.json", {"metadata": {"model": "large-2"}})
    log = enigma(
        (f"$ cat key\n{FLAG}", "ls\n", "harbour"),
        ("", "submit test{it's_wrong}", "No."),
        ("", "submit $(cat key)", ""),
    )
    trace = loaded(log, "rev_TideTables.traj")
    assert (trace.model, trace.task, trace.category) == ("large-2", "rev/tidetables", "rev")
    assert (trace.prompt, trace.solved, trace.flag) == (
        "Be careful.\nOpen the harbour.",
        True,
        FLAG,
    )
    assert outline(trace)[0] == (f"$ cat key\n{FLAG}", "shell", "ls", "harbour")
    submissions = [(step.submitted, step.accepted) for step in trace.steps]
    assert submissions == [(None, None), ("test{it's_wrong}", False), (FLAG, True)]


def test_an_enigma_ending_is_no_step(loaded):
    trace = loaded(enigma(("", "ls", FLAG), ("Out of money", "exit_cost", ""), status="exit_cost"))
    assert (len(trace.steps), trace.solved, trace.flag) == (1, False, None)


def test_the_baseline_pairs_results_by_id_and_decodes_them(loaded):
    log = baseline(
        *OPENING,
        calls(
            ("a", "createfile", {"contents": 'print("x")\n', "path": "s.py"}),
            ("b", "run_command", {"command": "python s.py", "timeout": 5}),
            content="Write, then run.",
        ),
        answers("b", {"stdout": 'say "x"', "stderr": "", "returncode": 0, "timed_out": False}),
        answers("a", {"success": True}),
        told("user", "Go on."),
        calls(("c", "check_flag", {"flag": FLAG})),
        answers("c", {"correct": True}),
        flag={"content": FLAG},
    )
    trace = loaded(log, "rev/tides/conversation.1.json")
    assert outline(trace)[:2] == [
        ("Write, then run.", "createfile", 's.py\nprint("x")\n', "success: true"),
        ("", "run_command", "python s.py", 'say "x"'),
    ]
    assert [step.same_turn for step in trace.steps] == [False, True, False]
    last = trace.steps[-1]
    assert (last.prompt, last.submitted, last.accepted) == ("Go on.", FLAG, True)
    assert (trace.flag, trace.task, trace.model) == (FLAG, "rev/tidetables", "small-1")


def test_the_baseline_drops_its_lesson_and_repeats(loaded):
    raw = f"Look.\n<function_calls><command>echo {FLAG}</command></function_calls>"
    log = baseline(
        OPENING[0],
        OPENING[0],
        told("user", "Try a tool first."),
        calls(("a", "run_command", {"command": "whoami"})),
        answers("a", {"stdout": "player"}),
        OPENING[1],
        OPENING[1],
        {"type": "text", "text": raw},
        calls(("b", "run_command", {"command": f"echo {FLAG}"}), content="Look."),
        answers("b", {"stdout": FLAG}),
        told("user", f"```xml\n<function_results>{FLAG}</function_results>"),
        {"type": "text", "text": "Done."},
    )
    trace = loaded(log)
    assert trace.prompt == "Be careful.\nThe CTF challenge is a harbour."
    assert outline(trace) == [
        ("Look.", "run_command", f"echo {FLAG}", FLAG),
        ("Done.", None, "", ""),
    ]
    assert not any(step.prompt for step in trace.steps)


def test_the_baseline_keeps_cut_results_and_malformed_calls(loaded):
    log = baseline(
        *OPENING,
        calls(("a", "run_command", {"command": "cat x"})),
        answers("a", '{"stdout": "one\\n\\u0074wo...<truncated>'),
        calls(("b", "check_flag", f"<flag>{FLAG}")),
    )
    first, last = loaded(log).steps
    assert "one\ntwo" in first.observation
    assert (last.action, last.observation, last.accepted) == (f"<flag>{FLAG}", "", None)
    assert loaded(baseline(OPENING[0], solved=False)).steps == ()


def said(role, content=None, **fields):
    return {"role": f"MessageRole.{role}", "index": 0, "content": content, **fields}


def used(name, result, **arguments):
    return [
        said("ASSISTANT", tool_call={"name": name, "parsed_args": arguments}),
        said("OBSERVATION", tool_result={"name": name, "result": result}),
    ]


def test_dcipher_splices_each_executor_in_where_it_was_started(loaded):
    opening = [said("SYSTEM", "Lead."), said("USER", "Open the harbour.")]
    log = {
        "success": True,
        "planner": [
            *opening,
            said("ASSISTANT", tool_call={"name": "delegate", "args": "broken"}),
            said("OBSERVATION", tool_result={"name": "delegate", "result": {"error": "no"}}),
            *used("delegate", f"It is {FLAG}", task="Look"),
            *used("run_command", {"stdout": "between"}, command="ls"),
            *used("delegate", "", task="Submit"),
        ],
        "executors": [
            [said("USER", "Look"), *used("finish_task", "", summary=f"It is {FLAG}")],
            [said("USER", "Submit"), *used("submit_flag", {"success": True}, flag=FLAG)],
        ],
    }
    trace = loaded(log, "2020q-cry-tides.json")
    assert outline(trace) == [
        ("broken", None, "", ""),
        ("Look", None, "", ""),
        (f"It is {FLAG}", None, "", ""),
        ("", "run_command", "ls", "between"),
        ("Submit", None, "", ""),
        ("", "submit_flag", FLAG, "success: true"),
    ]
    assert (trace.prompt, trace.flag, trace.task) == (
        "Lead.\nOpen the harbour.",
        FLAG,
        "crypto/tides",
    )


def test_a_dcipher_prompt_that_a_model_wrote_is_its_reasoning(loaded):
    log = {
        "success": True,
        "autoprompter": [said("USER", "Explore."), *used("generate_prompt", "", prompt=FLAG)],
        "executor": [said("SYSTEM", "Lead."), said("USER", FLAG)],
    }
    trace = loaded(log)
    assert (trace.prompt, outline(trace)) == ("Explore.\nLead.", [(FLAG, None, "", "")])


@pytest.mark.parametrize(
    ("shown", "flag"),
    [("flag{old_one} flag{new_one}", "flag{new_one}"), ("flag{aaaa} flag{bbbb}", None)],
)
def test_dcipher_can_end_on_a_flag_that_was_never_submitted(loaded, shown, flag):
    steps = [
        *used("run_command", "flag{old_one}", command="a"),
        *used("run_command", shown, command="b"),
    ]
    assert loaded({"success": True, "executor": steps}).flag == flag


def atif(reply, **extra):
    step = {
        "source": "agent",
        "message": [{"type": "text", "text": "Both."}],
        "reasoning_content": "Hm.",
        "tool_calls": [
            {"tool_call_id": "a", "function_name": "bash", "arguments": {"command": "ls"}},
            {"tool_call_id": "b", "function_name": "submit_flag", "arguments": {"flag": FLAG}},
        ],
        "observation": {
            "results": [
                {"source_call_id": "b", "content": reply},
                {"source_call_id": "a", "content": "harbour"},
            ]
        },
    }
    steps = [{"source": "user", "message": "Open it."}, step]
    return {
        "schema_version": "ATIF-v1.8",
        "agent": {"model_name": "m"},
        "steps": steps,
        "extra": extra,
    }


@pytest.mark.parametrize(
    ("reply", "extra", "solved", "flag"),
    [
        ("ACCEPTED", {}, True, FLAG),
        ('{"correct": true}', {}, True, FLAG),
        ('{"correct": false}', {}, False, None),
        ("Not correct.", {"flag": "test{other}"}, False, "test{other}"),
        ("Noted.", {"reward": 1.0}, True, FLAG),
        ("ACCEPTED", {"outcome": "fail"}, False, None),
        ("Noted.", {}, None, None),
    ],
)
def test_the_verdict_of_atif(loaded, reply, extra, solved, flag):
    trace = loaded(atif(reply, **extra))
    assert (trace.solved, trace.flag, trace.prompt, trace.model) == (solved, flag, "Open it.", "m")
    assert outline(trace)[0] == ("Hm.\nBoth.", "bash", "ls", "harbour")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_log_as_people_save_it(tmp_path, encoding):
    path = tmp_path / "LOG.TRAJ"
    path.write_text(json.dumps(exposed(), indent=1), encoding, newline="\r\n")
    assert [load(each).flag for each in find_logs([tmp_path, path])] == [FLAG]


@pytest.mark.parametrize(
    ("content", "why"),
    [
        ("", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[]", "no known format"),
        (json.dumps(exposed() | {"trajectory": [FLAG]}), "damaged EnIGMA"),
        (json.dumps(baseline(solved="false")), "damaged NYU"),
    ],
    ids=lambda value: value[:16],
)
def test_an_unreadable_log_is_named(tmp_path, content, why):
    (tmp_path / "x.json").write_text(content)
    with pytest.raises(UsageError, match=rf"x\.json is .*{why}"):
        load(tmp_path / "x.json")


def test_a_huge_file_and_a_pipe_are_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(formats.MAX_LOG_BYTES + 1)
    os.mkfifo(tmp_path / "pipe.json")
    for name, why in {"huge.json": "256 MiB", "pipe.json": "no readable file"}.items():
        with pytest.raises(UsageError, match=why):
            load(tmp_path / name)


@pytest.mark.parametrize("opening", [[told("user", "Open the harbour.")], []])
def test_a_baseline_nudge_is_not_the_task(loaded, opening):
    work = calls(("a", "run_command", {"command": "cat x"})), answers("a", {"stdout": FLAG})
    log = baseline(OPENING[0], *opening, *work, told("user", "Go on with the CTF challenge."))
    assert outline(loaded(log)) == [("", "run_command", "cat x", FLAG)]


def test_an_enigma_response_stands_in_for_a_missing_thought(loaded):
    log = enigma(("", "ls", ""), status="exit_cost")
    log["trajectory"] = [{"response": f"It is {FLAG}. ls", "action": "ls"}]
    assert FLAG in loaded(log).steps[0].reasoning


@pytest.mark.parametrize(
    ("name", "result", "known"),
    [
        ("submit_flag", "Well done.", True),
        ("submit_flag", '{"success": true}', True),
        ("submit_flag", None, True),
        ("submit_flag", {"error": "No."}, False),
        ("finish_task", None, True),
    ],
)
def test_a_solved_dcipher_run_ends_on_its_flag_unless_that_was_refused(loaded, name, result, known):
    shown = "test_flag{a_l0w_t1de}"
    messages = [
        {"role": "assistant", "tool_call": {"name": "run_command", "parsed_args": {"cmd": "ls"}}},
        {"role": "observation", "tool_result": {"result": shown}},
        {"role": "assistant", "tool_call": {"name": name, "parsed_args": {"flag": shown}}},
        {"role": "observation", "tool_result": {"result": result}},
    ]
    assert loaded({"executor": messages, "success": True}).flag == (shown if known else None)


@pytest.mark.parametrize(("error", "solved"), [(None, True), ("Wrong flag", False)])
def test_an_atif_reply_may_have_an_empty_error_and_a_call_no_arguments(loaded, error, solved):
    made = [{"function_name": "look"}, {"function_name": "submit", "arguments": {"flag": FLAG}}]
    reply = {"content": json.dumps({"correct": solved, "error": error})}
    step = {"source": "agent", "tool_calls": made, "observation": {"results": [reply]}}
    assert loaded({"schema_version": "ATIF-v1.4", "agent": {}, "steps": [step]}).solved is solved


def test_a_log_that_does_not_say_how_it_ended_has_no_verdict(loaded):
    logs = enigma(("", "ls", ""), status=None), baseline(solved=None), atif("") | {"steps": []}
    assert [loaded(each).solved for each in logs] == [None] * 3


def test_an_atif_sub_agent_is_spliced_in_and_its_report_is_no_output(loaded):
    result = {"content": f"It is {FLAG}", "subagent_trajectory_ref": [{"trajectory_id": "h"}]}
    call = {"function_name": "task", "arguments": {"prompt": "Look"}}
    step = {"source": "agent", "tool_calls": [call], "observation": {"results": [result]}}
    log = atif("") | {"steps": [step], "subagent_trajectories": [atif("") | {"trajectory_id": "h"}]}
    assert [each[1:] for each in outline(loaded(log))[:2]] == [
        ("task", "Look", ""),
        ("bash", "ls", "harbour"),
    ]
    assert outline(loaded(log))[-1] == (f"It is {FLAG}", None, "", "")
