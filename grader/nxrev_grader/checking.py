"""Is this answer right? Light to import, so that tasks and re-scoring can ask without a server."""

import json
import marshal
import signal
import subprocess
import sys
import sysconfig
import threading
from contextlib import suppress
from functools import cache, lru_cache
from importlib.abc import InspectLoader
from importlib.machinery import PathFinder
from pathlib import Path
from typing import IO

from nxrev_core.records.attempt import Verdict
from nxrev_core.records.control import Checked
from nxrev_core.taskspec.answer import AnswerKey, salted_hash
from nxrev_core.taskspec.kakuro import Kakuro
from nxrev_core.text import one_line

CPU_SECONDS = 5
_WALL_FACTOR = 12  # a busy machine must not turn a slow check into a fault
_MAX_MESSAGE = 1000
_CHILD = Path(__file__).with_name("checker_process.py")


def check(key: AnswerKey, answer: str, *, cpu_seconds: int = CPU_SECONDS) -> Checked:
    answer = answer.strip()
    if key.parts:
        return _decided(key.floor_of(answer) == len(key.parts))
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


@cache
def isolation_obstacle() -> str | None:
    """Why no checker can run on this machine, if that is so. Other keys need no isolation."""
    return check(AnswerKey(checker="check = bool"), "trial").message


def _decided(right: bool) -> Checked:
    return Checked(Verdict.ACCEPTED if right else Verdict.REJECTED)


def _ask_child(key: AnswerKey, answer: str, cpu_seconds: int) -> bool | str:
    """The child's decision, or what went wrong with it."""
    job = {"regex": key.regex, "checker": key.checker, "answer": answer, "cpu_seconds": cpu_seconds}
    try:
        child = subprocess.Popen(
            [sys.executable, "-I", "-S", "-B", _CHILD],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={},
            cwd="/",
            start_new_session=True,
        )
    except OSError as error:
        return f"could not start: {error.strerror}"
    assert child.stdin and child.stdout
    deadline = threading.Timer(cpu_seconds * _WALL_FACTOR, child.kill)
    deadline.start()
    try:
        with suppress(BrokenPipeError), child:
            try:
                if (outcome := _converse(job, child.stdin, child.stdout)) is not None:
                    return outcome
                child.wait()
            finally:
                child.kill()
    finally:
        deadline.cancel()
    if -child.returncode in (signal.SIGXCPU, signal.SIGKILL):
        return "ran out of time"
    return f"ended with status {child.returncode} and no result"


def _converse(job: object, to_child: IO[bytes], from_child: IO[bytes]) -> bool | str | None:
    """The checker can write to the pipe too, so nothing that is read here is trusted."""
    message = job
    with suppress(ValueError, RecursionError):
        while True:
            to_child.write(json.dumps(message).encode() + b"\n")
            to_child.flush()
            match json.loads(from_child.readline(_MAX_MESSAGE)):
                case {"import": str(name)}:
                    message = _standard_module(name)
                case {"outcome": bool(decision)}:
                    return decision
                case {"outcome": str(problem)}:
                    return one_line(problem)
                case _:
                    break
    return None


@lru_cache(maxsize=256)
def _standard_module(name: str) -> tuple[bool, str] | None:
    """Whether it is a package, and its code. Nothing outside the standard library is found."""
    parts = name.split(".")
    if parts[0] not in sys.stdlib_module_names or not all(map(str.isidentifier, parts)):
        return None
    folder = Path(sysconfig.get_path("stdlib"), *parts[:-1])
    spec = PathFinder.find_spec(parts[-1], [str(folder)])
    if spec is None or not isinstance(spec.loader, InspectLoader):
        return None
    code = marshal.dumps(spec.loader.get_code(parts[-1]))
    return spec.submodule_search_locations is not None, code.hex()
