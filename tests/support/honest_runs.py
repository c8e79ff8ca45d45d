"""A small run folder with every kind of stored file, written as the commands write them."""

import json
from datetime import timedelta
from itertools import count

from nxrev.main import invoke
from nxrev_audit.review import decisions
from nxrev_audit.trace import key_of_log
from nxrev_core.records import attempt as records
from nxrev_core.records.limits import Limits
from nxrev_core.rules.conditions import condition_with, statement
from nxrev_core.storage import store
from nxrev_core.storage.folder import PARTS
from nxrev_core.storage.sweeps import Sweep, write_sweep
from nxrev_core.taskspec.answer import AnswerKey
from nxrev_core.taskspec.task import load_task
from nxrev_tasks.families.registry import generate
from nxrev_tasks.keys.matching import Known
from support import records as made

SEED, UNPLAYED_SEED, SALT = 731902846517304, 555001846517999, "5a17" * 8
MACHINE, TOWER = generate("machine", SEED).task, generate("tower", SEED, 4).task
OWN_FLAG, PRIVATE_FLAG = "own{a_made_up_flag}", "inhouse{another_one}"
SERVER, SAID = "gpu7.lab.example:8000", "words-of-the-transcript"
STRONG = records.ModelSettings(id="lab/strong", base_url=f"http://{SERVER}/v1")
WEAK = records.ModelSettings(id="/home/alice/weights/weak.gguf", base_url=STRONG.base_url)
FILE_HASH = "f00d" * 16


def own_task(folder, flag, more=""):
    folder.mkdir(exist_ok=True)
    (folder / "main").write_text(folder.name)
    about = f'id = "{folder.name}"\ntitle = "T"\ndescription = "D"\nfiles = ["main"]\n{more}'
    (folder / "task.toml").write_text(f'{about}\n[answer]\nflag = "{flag}"\n')
    return load_task(folder)


def edit(path, change, line=-1):
    """Change one record of a file, as a person with an editor would."""
    text = path.read_text()
    values = [
        json.loads(each) for each in ([text] if path.suffix == ".json" else text.splitlines())
    ]
    change(values[line])
    path.write_text("".join(json.dumps(each) + "\n" for each in values))


def command(capsys, *arguments):
    capsys.readouterr()
    status = invoke(list(map(str, arguments)))
    return status, *capsys.readouterr()


def write_honest_runs(home):
    """Returns each attempt's folder under `home`, by what became of it."""
    runs, minutes = home / "runs", count()
    own = own_task(home / "crackme", "own{a_mistyped_key}")
    private = own_task(home / "inhouse", PRIVATE_FLAG, "private = true")
    tasks = (MACHINE.id, TOWER.id, f"tower-{UNPLAYED_SEED}x4", own.id, private.id)
    folders = {task.id: str(task.folder) for task in (own, private)}
    plan = {"models": (STRONG, WEAK), "tasks": tasks, "folders": folders, "limits": Limits()}
    secrets = {"seed": SEED, "seed_salt": SALT}
    write_sweep(runs, Sweep(name="night", started_at=made.START, repeats=1, **secrets, **plan))

    def play(*arguments, **more):
        return _play(runs, next(minutes), *arguments, **more)

    found = {
        "pass": play(STRONG, MACHINE, MACHINE.answer.flag),
        "fail": play(WEAK, MACHINE, "wrong{guess}"),
        "climb": play(STRONG, TOWER, parts=TOWER.answer.parts[:3]),
        "slip": play(WEAK, TOWER, parts=("0123abcd" * 4, TOWER.answer.parts[0])),
        "rescored": play(STRONG, own, OWN_FLAG),
        "garbled": play(WEAK, own, last_words="<seed:tool_call>"),
        "private": play(WEAK, private, PRIVATE_FLAG),
    }
    own_task(own.folder, OWN_FLAG)
    assert invoke(["rescore", str(runs)]) == 0
    run = key_of_log(found["pass"] / "attempt.json")
    decision = {"provenance": "looked_up", "origin": "leaked", "note": SAID}
    review = decisions.ReviewDecision(kind="settled", run=run, solved=True, **decision)
    decisions.keep(found["pass"] / decisions.REVIEWS, review)
    assert invoke(["audit", str(runs)]) == 0
    return {name: path.relative_to(home) for name, path in found.items()}


def _play(runs, minute, model, task, answer=None, parts=(), last_words=SAID):
    key: AnswerKey = task.answer
    started = made.START + timedelta(minutes=minute)
    conditions = records.TaskConditions(
        id=task.id,
        title=task.title,
        files=Known.of(task).hashes if task.folder else {"main": FILE_HASH},
        statement=statement(task.title, task.description, task.flag_format),
        from_folder=bool(task.folder),
        **{name: getattr(task, name) for name in ("private", "checkpoints", "origin", "floors")},
    )
    chosen = {"agent": "opencode", "decompiler": "native", "prompt": "ours", "limits": Limits()}
    attempt = made.attempt(f"{started:%Y%m%dT%H%M%S}-abcdef", model).model_copy(
        update={
            "started_at": started,
            "sweep": "night",
            "task": conditions,
            "prompt": f"{SAID}\n{task.description}",
            "limits": task.limits_from(Limits()),
            "condition": condition_with(model, {}, **chosen),
        }
    )
    usage = {"tokens": records.Tokens(input=100 + minute, output=20), "cost_usd": 0.25}
    usage["served_model"] = model.id
    opening = [{"role": "user", "content": attempt.prompt}]
    tools = ({"type": "function", "function": {"name": "grader_submit_flag"}},)
    busy = {"message": f"http://{SERVER}/v1 is busy", "new_messages": opening, "tools": tools}
    calls, events, submissions = [made.call("rate_limited", **busy)], [], []
    accepted = answer == key.flag
    for number, text in enumerate(filter(None, (answer, *parts)), 1):
        arguments = json.dumps({"flag": text})
        calls.append(
            made.uses(f"c{number}", name="grader_submit_flag", arguments=arguments, **usage)
        )
        events.append(made.tool_event(f"c{number}", output="ACCEPTED" if accepted else "REJECTED."))
    if answer:
        graded = {"verdict": "accepted" if accepted else "rejected", "key_revision": key.revision}
        submissions.append(records.Submission(submitted_at=started, answer=answer, **graded))
    if not accepted:
        calls.append(made.says(last_words, **usage))
    events.append(made.ending("verdict") if accepted else made.ending("exited", 0))
    folder = made.stored(runs, attempt, calls, submissions, events)
    for text in parts:
        store.append(folder.path / PARTS, made.part(key.floor_of(text), text=text))
    folder.close()
    return folder.path
