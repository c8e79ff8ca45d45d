import itertools
import subprocess
import sys

import pytest

from nxrev_core.records.attempt import Verdict
from nxrev_core.taskspec.answer import AnswerKey, salted_hash
from nxrev_grader.checking import check

FLAG = "t{Hé llo}"
EXACT = {
    "flag": AnswerKey(flag=FLAG),
    "hash": AnswerKey(salt="s", sha256=salted_hash("s", FLAG).upper()),
    "regex": AnswerKey(regex=r"t\{Hé llo\}|never"),
    "checker": AnswerKey(checker=f"def check(answer):\n    return answer == {FLAG!r}"),
}
GRID = r"""
    #    4/  11\  #
    /7   .   .    2/
    \10  .   .    .
"""


@pytest.mark.parametrize("kind", EXACT)
def test_only_whitespace_around_an_answer_is_forgiven(kind):
    assert check(EXACT[kind], f"\t {FLAG}\r\n") == (Verdict.ACCEPTED, None)
    near = [FLAG.lower(), FLAG[:-1], f"{FLAG}x", f"`{FLAG}`", FLAG.replace(" ", "  "), "\ud800"]
    assert {check(EXACT[kind], answer) for answer in near} == {(Verdict.REJECTED, None)}


def test_the_hash_is_of_the_salt_and_then_the_flag():
    abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"  # FIPS 180's example
    assert check(AnswerKey(salt="a", sha256=abc), "bc").verdict is Verdict.ACCEPTED


def test_a_kakuro_accepts_exactly_its_solutions():
    key = AnswerKey(kakuro="# 6/ 8/\n/7 . .\n/7 . .")
    answers = (" ".join(digits) for digits in itertools.product("0123456789", repeat=4))
    accepted = [answer for answer in answers if check(key, answer).verdict is Verdict.ACCEPTED]
    # "3 4 3 4" has the right sums, but repeats digits.
    assert accepted == ["1 6 5 2", "2 5 4 3", "4 3 2 5", "5 2 1 6"]


def test_a_kakuro_answer_is_row_by_row_with_single_spaces():
    key = AnswerKey(kakuro=GRID)
    assert check(key, "3 4 1 7 2\n").verdict is Verdict.ACCEPTED
    for answer in ("3 1 4 7 2", "34172", "3 4\n1 7 2", "3 4 1 7", "3 4 1 7 2 1", "3 4 1 7 \u0662"):
        assert check(key, answer).verdict is Verdict.REJECTED


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("raise KeyError('hush')", "raised KeyError at line 3"),
        ("return 'hush'", "returned str, not bool"),
        ("return 1", "returned int, not bool"),
        ("print('true')", "returned NoneType, not bool"),
        ("sys.exit(0)", "raised SystemExit at line 3"),
        ("os._exit(0)", "ended with status 0 and no result"),
        ("import pydantic", "raised ModuleNotFoundError at line 3"),
        ("return bool(bytes(4 << 30))", "ran out of memory"),
        ("return bool([b'x' * (1 << 20) for _ in range(900)])", "ran out of memory"),
    ],
)
def test_a_broken_checker_is_an_error_and_never_a_rejection(body, message):
    key = AnswerKey(checker=f"import os, sys\ndef check(answer):\n    {body}\n")
    assert check(key, "x") == (Verdict.ERROR, f"the checker {message}")


@pytest.mark.parametrize(
    "key",
    [
        AnswerKey(regex="(a+)+b"),
        AnswerKey(checker="import signal, time\nsignal.alarm(0)\ntime.sleep(600)"),
    ],
    ids=["backtracking", "sleeping"],
)
def test_a_check_that_hangs_is_ended(key):
    verdict, message = check(key, "a" * 100, cpu_seconds=1)
    assert verdict is Verdict.ERROR and message.endswith("ran out of time")


def test_a_checker_is_an_ordinary_module_that_sees_none_of_our_environment(monkeypatch):
    monkeypatch.setenv("SOME_SECRET", "1")
    source = """
from __future__ import annotations
import dataclasses, os

@dataclasses.dataclass
class Rule:
    name: str

def check(answer):
    print("chatter" * 50_000)
    return Rule(answer).name not in os.environ

if __name__ == "__main__":
    raise SystemExit(1)
"""
    assert check(AnswerKey(checker=source), "SOME_SECRET").verdict is Verdict.ACCEPTED


def test_checking_loads_no_server():
    code = "import sys, nxrev_grader.checking, nxrev_tasks.library; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "nxrev_grader.checking" in loaded
    assert not loaded & {"mcp", "aiohttp", "uvicorn", "httpx", "z3"}


def test_the_memory_limit_does_not_grow_with_the_callers_size():
    greedy = "def check(answer):\n    return bool([b'x' * (1 << 20) for _ in range(700)])\n"
    ballast = b"x" * (400 << 20)

    assert check(AnswerKey(checker=greedy), "x") == (Verdict.ERROR, "the checker ran out of memory")
    del ballast
