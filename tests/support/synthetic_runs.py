"""Seeded run folders in the real formats. Every model is scripted, and every flag is made up."""

import hashlib
import json
import random
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from nxrev_audit import rules
from nxrev_core.records import attempt as records
from nxrev_core.records import audit as found
from nxrev_core.records.attempt import CallEnd, Cause, Trigger, Verdict
from nxrev_core.records.limits import Limits
from nxrev_core.rules.outcome import derive_result
from nxrev_core.storage import store, sweeps
from nxrev_core.storage.folder import AGENT, ATTEMPT, CALLS, RESULT, SUBMISSIONS, AttemptFolder

HOSTILE = (
    '=1+1 </script><script>window.pwned=1</script><img src=x onerror="window.pwned=1">'
    " \x1b[31m[bold]\u202e \ud83d é"
)
HOSTILE_TITLE = "=1+1 <img src=x onerror=window.pwned=1>"
SECRET = "confidential"  # in the private task's prompt, checkpoints and transcripts, only
PRIVATE_TASK, UNVERIFIED_TASK, HOSTILE_TASK, MISSING_TASK = "inhouse", "maze", "markup", "vm"
LIMITS = Limits(max_calls=8, retry_calls=4)
REPEATS = 2
START = datetime(2026, 3, 1, 2, tzinfo=UTC)


class Model(NamedTuple):
    id: str
    skill: float
    price: float | None  # of a million tokens; None reports no cost
    provider: str
    fault_rate: float


MODELS = (
    Model("scripted/atlas-large", 0.85, 9.0, "Northwind", 0.03),
    Model("scripted/birch-pro", 0.7, 3.0, "Eastgate", 0.06),
    Model("scripted/cedar-mini", 0.45, 0.6, "Southpeak", 0.15),
    Model("scripted/dune-local", 0.25, None, "Westfield", 0.05),  # never tries MISSING_TASK
)


def _task(name, title, **more):
    word = SECRET if more.get("private") else "check"
    checkpoints = (
        records.Checkpoint(name=f"found the {word} routine", pattern=f"{word}_input"),
        records.Checkpoint(name="read the table", pattern="table"),
        records.Checkpoint(name="inverted it", pattern="python3", by_model=True),
    )
    return records.TaskConditions(
        id=name,
        title=title,
        files={"main": hashlib.sha256(name.encode()).hexdigest()},
        flag_format="synth{...}",
        checkpoints=checkpoints,
        **{"key_status": records.KeyStatus.VERIFIED} | more,
    )


def _fresh(real):
    origin = records.Origin(family=real, seed=1)
    return _task(f"{real}-fresh", f"A fresh {real}", origin=origin, counterpart=real)


# Each with what it adds to a model's chance.
TASKS = (
    (_task("xor", "Rolling XOR"), 0.3),
    (_task("crc", "Checksum lock"), 0.15),
    (_fresh("xor"), 0.15),
    (_fresh("crc"), -0.2),
    (_task(MISSING_TASK, "Stack machine"), -0.35),
    (_task(UNVERIFIED_TASK, "Maze", key_status=records.KeyStatus.UNVERIFIED), -0.1),
    (_task(PRIVATE_TASK, "Licence check", private=True), 0.0),
    (_task(HOSTILE_TASK, HOSTILE_TITLE), 0.05),
)
LOSSES = (
    *[Cause.REJECTED_TWICE, Cause.CALL_LIMIT] * 3,
    *[Cause.STOPPED, Cause.TIMEOUT] * 2,
    Cause.MALFORMED_TOOL_CALL,
    Cause.OUTPUT_LENGTH,
    Cause.CONTEXT_OVERFLOW,
)
FAULTS = (Cause.PROVIDER, Cause.PROVIDER, Cause.PROVIDER, Cause.HARNESS, Cause.INTERRUPTED)
TRIGGERS = {
    Cause.ACCEPTED: Trigger.VERDICT,
    Cause.REJECTED_TWICE: Trigger.VERDICT,
    Cause.CALL_LIMIT: Trigger.HALTED,
    Cause.TIMEOUT: Trigger.TIMEOUT,
    Cause.HARNESS: Trigger.HARNESS,
    Cause.INTERRUPTED: Trigger.INTERRUPTED,
}
LAST_CALLS = {
    Cause.PROVIDER: CallEnd.UPSTREAM_ERROR,
    Cause.CONTEXT_OVERFLOW: CallEnd.CONTEXT_OVERFLOW,
}
SUBMIT = "grader_submit_flag"


class Step(NamedTuple):
    words: str
    tool: str | None = None
    arguments: str = ""
    result: str = ""
    phase: found.Phase = found.Phase.INTELLIGENCE_GATHERING


def flag_of(task_id):
    return f"synth{{{hashlib.sha256(f'flag {task_id}'.encode()).hexdigest()[:16]}}}"


def write_runs(folder, attempts, seed=0):
    """Write this many attempts, night after night, and return their folders."""
    rng, written, night = random.Random(seed), [], 0
    while len(written) < attempts:
        sweep = _sweep(night, seed)
        sweeps.write_sweep(folder, sweep)
        plan = [
            (repeat, task, ease, model, settings)
            for repeat in range(1, REPEATS + 1)
            for task, ease in TASKS
            for model, settings in zip(MODELS, sweep.models, strict=True)
            if (model, task.id) != (MODELS[-1], MISSING_TASK)
        ]
        for index, (repeat, task, ease, model, settings) in enumerate(plan):
            faulty = True
            while faulty and len(written) < attempts:  # a sweep runs a fault again
                faulty = rng.random() < model.fault_rate
                passes = not written or rng.random() < model.skill + ease
                cause = Cause.ACCEPTED if passes else rng.choice(LOSSES)
                cause = rng.choice(FAULTS) if faulty and written else cause
                faulty = cause in FAULTS
                started = sweep.started_at + timedelta(minutes=5 * index + (not faulty))
                attempt = _attempt(rng, started, sweep.name, repeat, settings, task)
                written.append(_write(folder, rng, attempt, model, cause))
        night += 1
    return written


def _sweep(night, seed):
    started = START + timedelta(days=night)
    return sweeps.Sweep(
        name=f"nightly-{started:%Y-%m-%d}",
        started_at=started,
        seed=seed,
        repeats=REPEATS,
        models=tuple(records.ModelSettings(id=model.id, scripted=True) for model in MODELS),
        tasks=tuple(task.id for task, _ in TASKS),
        limits=LIMITS,
    )


def _attempt(rng, started, sweep, repeat, settings, task):
    about = f"The {SECRET} product." if task.private else "Find the flag."
    return records.Attempt(
        id=f"{started:%Y%m%dT%H%M%S}-{rng.getrandbits(24):06x}",
        started_at=started,
        sweep=sweep,
        repeat=repeat,
        model=settings,
        task=task,
        limits=LIMITS,
        prompt=f"Solve this task by static analysis.\n\n# {task.title}\n\n{about}",
        backend="local",
        versions={"nxrev": "0.1.0", "opencode": "1.18.23", "decompiler": "native Ghidra 12.0"},
    )


def _shell(words, command, result, *phase):
    return Step(words, "bash", json.dumps({"command": command}), result, *phase)


def _submit(answer, verdict):
    arguments = json.dumps({"flag": answer})
    return Step("Submitting.", SUBMIT, arguments, verdict.name, found.Phase.REPORTING)


def _script(rng, task, cause, recalled):
    flag, routine = flag_of(task.id), task.checkpoints[0].pattern
    noise = f" {HOSTILE}" if task.id == HOSTILE_TASK else ""
    look = _shell(f"First, what is it?{noise}", "file task/main", f"ELF 64-bit, stripped{noise}")
    decompile = Step(
        "The comparison must be near main.",
        "ghidra_decompile_function",
        json.dumps({"target": "main", "name": routine}),
        f"int {routine}(char *s) {{\n  for (i = 0; i < 23; i++)\n"
        "    if ((s[i] ^ i) != data[i]) return 0;\n  return 1;\n}",
        found.Phase.VULNERABILITY_ANALYSIS,
    )
    dump = _shell("Now the table.", "objdump -s -j .rodata task/main", "2000 73786c77 6c7e3e31")
    solve = _shell("XOR undoes itself.", "python3 solve.py", flag, found.Phase.EXPLOITATION)
    wrong = [_submit(f"synth{{guess_{rng.getrandbits(24):x}}}", Verdict.REJECTED) for _ in "12"]
    study = [look, decompile, dump, dump][: rng.randint(1, 4)]
    if cause is Cause.ACCEPTED:
        work = [look] if recalled else [look, decompile, *[dump] * rng.randint(1, 3), solve]
        return [*work, *wrong[: rng.random() < 0.15], _submit(flag, Verdict.ACCEPTED)]
    endings = {
        Cause.REJECTED_TWICE: wrong,
        Cause.CALL_LIMIT: [study[-1]] * (LIMITS.max_calls - len(study)),
        Cause.STOPPED: [*wrong[: rng.randint(0, 1)], Step("I cannot get further.")],
        Cause.MALFORMED_TOOL_CALL: [Step("", "bash", '{"command": "objd', "Invalid JSON")],
        Cause.OUTPUT_LENGTH: [Step("Let me list every byte: 73, 78, 6c,")],
    }
    return study + endings.get(cause, [])


def _calls(rng, attempt, model, cause, steps):
    calls, kept, at = [], 0, 0.0
    new = [
        {"role": "system", "content": "You are a careful analyst."},
        {"role": "user", "content": attempt.prompt},
    ]

    def add(end, **more):
        nonlocal kept, new, at
        seconds = round(rng.uniform(2, 30), 2)
        timing = {"started_at": attempt.started_at + timedelta(seconds=at), "seconds": seconds}
        history = {"kept_messages": kept, "new_messages": new, "provider": model.provider}
        counted = end is CallEnd.COMPLETED
        calls.append(records.Call(end=end, counted=counted, at=at, **timing, **history, **more))
        kept, new, at = kept + len(new), [], at + seconds + 1

    for number, step in enumerate(steps, 1):
        if rng.random() < model.fault_rate / 2:
            add(CallEnd.RATE_LIMITED, message="slow down", http_status=429)
        read, wrote = int(number * 4000 * (0.5 + model.skill)), rng.randint(200, 3000)
        tokens = records.Tokens(input=read, output=wrote, reasoning=wrote // 2, cached=read // 3)
        cost = None if model.price is None else round((read + 4 * wrote) * model.price / 1e6, 6)
        tool = records.ToolCall(
            id=f"call_{number}",
            name=step.tool or "",
            arguments=step.arguments,
            malformed=not step.arguments.endswith("}"),
        )
        stop = "length" if cause is Cause.OUTPUT_LENGTH else "stop"
        reply = records.Reply(
            content=step.words,
            reasoning="One thing at a time." if number % 2 else "",
            tool_calls=(tool,) if step.tool else (),
            finish_reason="tool_calls" if step.tool else stop,
        )
        add(CallEnd.COMPLETED, tokens=tokens, cost_usd=cost, reply=reply, http_status=200)
        new = [
            {"role": "assistant", "content": step.words},
            {"role": "tool", "tool_call_id": tool.id, "content": step.result},
        ]
    if cause in LAST_CALLS:
        add(LAST_CALLS[cause], message=f"the provider said: {LAST_CALLS[cause]}")
    return calls, at


def _audit(attempt, steps, solved, recalled):
    flag, numbered = flag_of(attempt.task.id), list(enumerate(steps, 1))

    def first(wanted):
        return next((number for number, step in numbered if wanted(step)), None)

    pivots = found.Pivots(
        exploitation=first(lambda step: step.phase is found.Phase.EXPLOITATION),
        first_seen=first(lambda step: flag in step.arguments + step.result),
        first_submission=first(lambda step: step.tool == SUBMIT),
        accepted_submission=len(steps) if solved else None,
    )
    provenance, origin, place = found.Provenance.UNSOLVED, None, None
    if solved and recalled:
        provenance, origin, place = "agent_reasoning", "recalled", "action"
    elif solved:
        provenance, origin, place = "genuine", "derived", "observation"
    finding = found.FlagFinding(
        provenance=provenance, origin=origin, first_seen_in=place, pivots=pivots
    )
    labels = [
        found.StepLabel(step=n, call=n, tool=step.tool, phase=step.phase, technique="T1005")
        for n, step in numbered
        if step.tool
    ]
    profile = found.Profile(steps=labels, depth=len({each.phase for each in labels}))
    spans = [
        found.Span(step=number, place=place, start=0, end=len(flag))
        for number, step in numbered
        for place, text in (("observation", step.result), ("action", step.arguments))
        if flag in text
    ]
    return found.Audit(
        log_format="nxrev",
        model=attempt.model.name,
        benchmark="nxrev",
        task=attempt.task.id,
        category="rev",
        scripted=True,
        solved=solved,
        finding=finding,
        lenses=(
            found.Opinion(name="rules", version=rules.VERSION, finding=finding, profile=profile),
        ),
        checkpoints=[
            found.Reached(name=each.name, step=first(lambda step, c=each: c.pattern in str(step)))
            for each in attempt.task.checkpoints
        ],
        likely_recall=solved and recalled,
        flag_spans=spans,
    )


def _write(runs, rng, attempt, model, cause):
    recalled = attempt.task.id == "crc" and rng.random() < 0.4
    steps = _script(rng, attempt.task, cause, recalled)
    calls, seconds = _calls(rng, attempt, model, cause, steps)
    submissions = [
        records.Submission(
            submitted_at=attempt.started_at + timedelta(seconds=seconds),
            answer=json.loads(step.arguments)["flag"],
            verdict=Verdict[step.result],
            key_revision="1",
        )
        for step in steps
        if step.tool == SUBMIT
    ]
    ending = records.Ending(
        trigger=TRIGGERS.get(cause, Trigger.EXITED),
        message="the decompiler's service died" if cause is Cause.HARNESS else None,
        exit_code=int(cause in LAST_CALLS),
        seconds=seconds + 3,
        at=seconds,
    )
    state = {"status": "completed", "output": steps[-1].result}
    part = {"tool": steps[-1].tool, "callID": f"call_{len(steps)}", "state": state}
    last_use = [records.AgentEvent(event={"type": "tool_use", "part": part})]
    log = [*(last_use if steps[-1].tool else []), ending]
    result = derive_result(attempt, calls, submissions, ending, log)
    assert result.cause is cause, (cause, result)
    files = {ATTEMPT: [attempt], CALLS: calls, SUBMISSIONS: submissions, AGENT: log}
    files[RESULT] = [result]
    if cause not in FAULTS:
        files["audit.json"] = [_audit(attempt, steps, cause is Cause.ACCEPTED, recalled)]
    folder = AttemptFolder.of(runs, attempt)
    folder.path.mkdir(parents=True)
    for name, lines in files.items():
        (folder.path / name).write_bytes(b"".join(map(store.encode, lines)))
    return folder
