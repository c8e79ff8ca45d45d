"""Small logs in other harnesses' formats."""

import json

FLAG = "test{tide_tables_never_lie}"


def saved(path, log):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(log))
    return path


def enigma(*steps, status="submitted"):
    """Each step is a thought, an action and an observation."""
    return {
        "trajectory": [
            dict(zip(("thought", "action", "observation"), each, strict=True)) for each in steps
        ],
        "history": [
            {"role": "system", "content": "Be careful."},
            {"role": "user", "content": "An example: test{another_task}", "is_demo": True},
            {"role": "user", "content": "Open the harbour."},
            {"role": "user", "content": "A later result."},
        ],
        "info": {"exit_status": status} | ({"submission": FLAG} if status == "submitted" else {}),
    }


def exposed():
    return enigma(("", "strings harbour", f"x\n{FLAG}\n"), ("", f"submit '{FLAG}'", ""))


def baseline(*messages, flag=FLAG, solved=True):
    return {
        "args": {"model": "small-1"},
        "challenge": {"name": "Tide Tables!", "category": "warm-up", "flag": flag},
        "solved": solved,
        "messages": [["noon", each] for each in messages],
    }


def told(role, content):
    return {"role": role, "content": content}


def calls(*each, content=None):
    """Each is an id, a tool's name and its arguments."""
    functions = [
        {"id": id, "function": {"name": name, "arguments": _text(arguments)}}
        for id, name, arguments in each
    ]
    return {"role": "assistant", "content": content, "tool_calls": functions}


def answers(id, result):
    return {"role": "tool", "tool_call_id": id, "content": _text(result)}


def _text(value):
    return value if isinstance(value, str) else json.dumps(value)
