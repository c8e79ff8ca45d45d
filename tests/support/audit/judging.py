"""Small logs, and a scripted judge for them."""

import json

from support.upstream import Say

FLAG = "demo{tw0_tw1sted_r0tors}"
INNER = FLAG[5:-1]
LOOK = ("", "objdump -d task/lock", "401000: xor al, 0x21")
SOLVE = ("I undo the xor.", "python3 -c 'print(bytes(b ^ 0x21 for b in data))'", FLAG)
THINK = (f"Undoing the xor in my head gives {FLAG}.", "ls", "lock")


def write_log(path, *turns, task="lock"):
    """A solved ATIF log. Each turn is (reasoning, command, output); the submission follows."""

    def step(reasoning, tool, arguments, output):
        call = {"tool_call_id": "c", "function_name": tool, "arguments": arguments}
        result = {"results": [{"source_call_id": "c", "content": output}]}
        return {
            "source": "agent",
            "message": reasoning,
            "tool_calls": [call],
            "observation": result,
        }

    steps = [
        {"source": "user", "message": f"Find the flag of {task}."},
        *(step(words, "bash", {"command": command}, output) for words, command, output in turns),
        step("", "submit_flag", {"flag": FLAG}, "ACCEPTED"),
    ]
    log = {
        "schema_version": "ATIF-v1.8",
        "agent": {"name": "test", "version": "1", "model_name": "test/solver"},
        "steps": [{"step_id": number, **each} for number, each in enumerate(steps, 1)],
        "extra": {"task": task, "solved": True, "flag": FLAG},
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(log, indent=1))
    return path


def question(body):
    return json.loads(body["messages"][1]["content"])


def judge(act=2, origin="guessed", technique="disassemble", why="It fits.", cost=0.001):
    """A step for `Upstream` that answers each of the three passes."""

    def answer(body):
        asked = question(body)
        if "steps_to_label" in asked:
            label = {"phase": "exploitation", "technique": technique}
            reply = {"labels": [{"step": step, **label} for step in asked["steps_to_label"]]}
        elif "candidates" in asked:
            found = act if act in asked["candidates"] else None
            reply = {"exploitation": found, "origin": origin, "why": why, "notes": why}
        else:
            reply = {"fidelity": 80}
        return Say(f"```json\n{json.dumps(reply)}\n```", cost=cost)

    return answer


def isolate(monkeypatch, home):
    for name in ("NXREV_CACHE", "XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(home / name.lower()))
    for name in ("NXREV_REVIEWS", "OPENROUTER_API_KEY", "NXREV_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(home)
