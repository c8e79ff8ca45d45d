"""Is this answer right? Light to import, so that tasks and re-scoring can ask without a server."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from nxrev_core.records.attempt import Verdict
from nxrev_core.records.control import Checked
from nxrev_core.taskspec.answer import AnswerKey, Kakuro, salted_hash

CPU_SECONDS = 5
_WALL_FACTOR = 3  # a busy machine must not turn a slow check into a fault
_CHILD = Path(__file__).with_name("confined.py")


def check(key: AnswerKey, answer: str, *, cpu_seconds: int = CPU_SECONDS) -> Checked:
    answer = answer.strip()
    if key.flag is not None:
        return _decided(answer == key.flag)
    if key.salt is not None:
        return _decided(salted_hash(key.salt, answer) == key.sha256)
    if key.kakuro is not None:
        return _decided(Kakuro.parse(key.kakuro).accepts(answer))
    outcome = _ask_child(key, answer, cpu_seconds)
    if isinstance(outcome, bool):
        return _decided(outcome)
    culprit = "checker" if key.checker else "regular expression"
    return Checked(Verdict.ERROR, f"the {culprit} {outcome}")


def _decided(right: bool) -> Checked:
    return Checked(Verdict.ACCEPTED if right else Verdict.REJECTED)


def _ask_child(key: AnswerKey, answer: str, cpu_seconds: int) -> bool | str:
    """The child's decision, or what went wrong with it."""
    wall_seconds = cpu_seconds * _WALL_FACTOR
    job = json.dumps({"regex": key.regex, "checker": key.checker, "answer": answer})
    try:
        child = subprocess.Popen(
            [sys.executable, "-I", "-S", "-B", _CHILD, str(cpu_seconds), str(wall_seconds)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={},
            cwd="/",
            start_new_session=True,
        )
    except OSError as error:
        return f"could not start: {error.strerror}"
    with child:
        try:
            output, _ = child.communicate(job.encode(), timeout=wall_seconds)
        except subprocess.TimeoutExpired:
            return "ran out of time"
        finally:
            with suppress(ProcessLookupError, PermissionError):  # macOS: only zombies are left
                os.killpg(child.pid, signal.SIGKILL)
    if -child.returncode in (signal.SIGXCPU, signal.SIGALRM):
        return "ran out of time"
    with suppress(ValueError):
        if isinstance(outcome := json.loads(output), bool | str):
            return outcome
    return f"ended with status {child.returncode} and no result"
