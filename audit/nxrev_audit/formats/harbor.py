"""A Harbor trial, which keeps the task's name and the grade beside the agent's trajectory."""

import json
import math
import os
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from nxrev_core.storage import store
from nxrev_core.text import decode_saved
from nxrev_core.transcript.steps import as_text

TRAJECTORY = Path("agent/trajectory.json")
# A job's folder has these too, beside its trials.
RECORDS = ("config.json", "lock.json", "result.json", "results.json")


class HarborTrial(NamedTuple):
    task: str | None = None
    dataset: str | None = None
    model: str | None = None
    solved: bool | None = None


def is_trial(folder: Path) -> bool:
    """Also one step of a trial that has several, and one whose agent wrote no trajectory."""
    graded = os.path.lexists(folder / "verifier") and os.path.lexists(folder / "agent")
    return graded or os.path.lexists(folder / TRAJECTORY)


def holds_trials(folder: Path) -> bool:
    return any(folder.glob("*/agent/")) or any(folder.glob("*/*/agent/"))


def trial_of(log: Path) -> HarborTrial:
    """What is known around a trajectory: nothing, if it lies in no trial."""
    log = log.absolute()
    if log.parts[-2:] != TRAJECTORY.parts:
        return HarborTrial()
    folder = log.parents[1]
    root = folder.parents[1] if folder.parent.name == "steps" else folder
    result, config = _read(root / "result.json"), _at(_read(root / "config.json"), "task")
    names = _at(result, "task_name"), _at(config, "name")
    task = as_text(next(filter(None, names), None))
    # A trial's folder is named after its task, with a random end.
    task = task or PurePosixPath(as_text(_at(config, "path"))).name or root.name.rsplit("__", 1)[0]
    return HarborTrial(
        task=task if root == folder else f"{task}/{folder.name}",
        dataset=as_text(_at(result, "source") or _at(config, "source")) or None,
        model=as_text(_at(result, "agent_info", "model_info", "name")) or None,
        solved=_solved(
            folder, _at(result, "verifier_result", "rewards") if root == folder else None
        ),
    )


def _solved(folder: Path, copied: Any) -> bool | None:
    """Harbor reads reward.json before reward.txt, and copies what it found into result.json."""
    files = (folder / "verifier" / name for name in ("reward.json", "reward.txt"))
    rewards = next((_read(file) for file in files if os.path.lexists(file)), copied)
    if isinstance(rewards, dict):
        values = [rewards["reward"]] if "reward" in rewards else list(rewards.values())
    else:
        values = [rewards]
    graded = values and all(type(each) in (int, float) and abs(each) < math.inf for each in values)
    return min(values) >= 1 if graded else None


def _read(path: Path) -> Any:
    with suppress(OSError, ValueError, RecursionError):
        if path.is_file():
            text = decode_saved(store.read_bytes(path))
            return float(text) if path.suffix == ".txt" else json.loads(text)
    return None


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
