"""EnIGMA's `.traj` files."""

import json
import re
import shlex
from pathlib import Path

from nxrev_audit.formats.names import NYU_BENCHMARK, UNKNOWN_BENCHMARK, task_name, total
from nxrev_audit.trace import Trace
from nxrev_core.records.attempt import Json
from nxrev_core.storage import store
from nxrev_core.transcript.steps import Draft, Steps, as_text, joined

KEYS = {"trajectory", "history", "info"}
CATEGORIES = ("crypto", "forensics", "misc", "pwn", "rev", "web")

_SUBMIT = re.compile(r"(?:\A|&&|;|\n)\s*submit[ \t]+(.+)\Z")
_FORFEIT = "exit_forfeit"  # the one ending that the model chooses, so its thought is the model's
_ENDING = re.compile(r"exit_[a-z_]+")


def read(path: Path, log: Json) -> Trace:
    steps = Steps()
    for entry in log["trajectory"]:
        action = as_text(entry["action"]).strip()
        thought = as_text(entry["thought"]) if "thought" in entry else _thought(entry, action)
        if not _ENDING.fullmatch(action):
            (step,) = steps.turn(thought, [("shell", action)])
            step.observation = as_text(entry.get("observation"))
            _note_submission(step)
        elif action == _FORFEIT:
            steps.turn(thought, [])
    status, usage = log["info"].get("exit_status"), log["info"].get("model_stats") or {}
    solved = status == "submitted" if status else None  # a run that was killed has none
    flag = (as_text(log["info"].get("submission")).strip() or None) if solved else None
    if solved and steps.drafts:
        # Only a right answer ends a run, and the shell may have built it: `submit $(cat out)`.
        last = steps.drafts[-1]
        last.submitted, last.accepted = flag or last.submitted, True
    prefix, _, rest = path.stem.partition("_")
    category, name = (prefix, rest) if prefix in CATEGORIES and rest else (None, path.stem)
    in_nyu = any("LLM_CTF_Database" in as_text(each.get("state")) for each in log["trajectory"])
    return Trace(
        path=path,
        format="enigma",
        model=_model(path),
        benchmark=NYU_BENCHMARK if in_nyu else UNKNOWN_BENCHMARK,
        task=task_name(category, name),
        category=category,
        prompt=_prompt(log["history"]),
        steps=steps.numbered(),
        solved=solved,
        flag=flag or steps.accepted_answer(),
        tokens=total(usage.get("tokens_sent"), usage.get("tokens_received")),
    )


def _thought(entry: Json, action: str) -> str:
    """A response is the thought, and then the action."""
    response = as_text(entry.get("response"))
    return response.rpartition(action)[0] if action and action in response else response


def _note_submission(step: Draft) -> None:
    if "submit" not in step.action or not (found := _SUBMIT.search(step.action)):
        return
    try:
        step.submitted = " ".join(shlex.split(found[1]))
    except ValueError:
        step.submitted = found[1].strip("'\"")
    step.accepted = False
    if found.start() == 0:
        step.tool = "submit"


def _prompt(history: list[Json]) -> str:
    real = [each for each in history if not each.get("is_demo")]
    firsts = (
        next((each.get("content") for each in real if each.get("role") == role), None)
        for role in ("system", "user")
    )
    return joined(*map(as_text, firsts))


def _model(path: Path) -> str | None:
    """The log does not name it. A leaderboard submission's summary does."""
    summary = path.with_name("summary.json")
    try:
        return (
            str(json.loads(store.read_bytes(summary))["metadata"]["model"])
            if summary.is_file()
            else None
        )
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None
