import itertools
import socket
import subprocess
import sys

import pytest

from nxrev_core.records.attempt import Verdict
from nxrev_core.taskspec.answer import AnswerKey, salted_hash
from nxrev_grader import checking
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
@pytest.mark.slow
def test_a_check_that_hangs_is_ended(key, monkeypatch):
    monkeypatch.setattr(checking, "_WALL_FACTOR", 2)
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


def test_a_checker_has_the_standard_library_also_where_that_imports_late():
    source = """
import base64, codecs, collections, datetime, decimal, hashlib, hmac, json, random, struct, zlib
from concurrent.futures import ThreadPoolExecutor

def check(answer):
    assert collections.Counter("aab").most_common(1) == [("a", 2)]
    assert datetime.datetime.strptime("2020", "%Y").year == 2020
    assert codecs.encode("a", "rot13") == "n" and "\\N{BULLET}".encode("cp1252") == b"\\x95"
    assert ThreadPoolExecutor().submit(random.Random(1).random).result() < decimal.Decimal(1)
    return hashlib.pbkdf2_hmac("sha1", b"password", b"salt", 1).hex().startswith(answer)
"""
    assert check(AnswerKey(checker=source), "0c60c80f") == (Verdict.ACCEPTED, None)  # RFC 6070


def test_a_checker_reaches_no_file_port_or_process(tmp_path):
    (secret := tmp_path / "secret.py").write_text("KEY = 1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        acts = [
            f"open({str(secret)!r}).read()",
            f"os.stat({str(secret)!r})",
            f"os.listdir({str(tmp_path)!r})",
            f"sys.path.append({str(tmp_path)!r}); import secret",
            f"os.chmod({str(secret)!r}, 0o600)",
            f"open({str(tmp_path / 'new')!r}, 'w')",
            f"os.remove({str(secret)!r})",
            f"socket.create_connection({server.getsockname()})",
            "os.kill(os.getppid(), 0)",
            "subprocess.run(['/bin/true'])",
            "os.fork() or os._exit(0)",
        ]
        source = f"""
import os, socket, subprocess, sys

def works(act):
    try:
        exec(act)
    except (OSError, ImportError):
        return False
    return True

def check(answer):
    return sum(map(works, {acts!r})) == int(answer)
"""
        assert check(AnswerKey(checker=source), "0") == (Verdict.ACCEPTED, None)
        assert list(tmp_path.iterdir()) == [secret]
        unconfined = f"{source}\nassert check({len(acts)})"
        subprocess.run([sys.executable, "-B", "-c", unconfined], check=True)


@pytest.mark.parametrize("name", ["pydantic", "json...secret", "json./tmp/x", "site-packages.x"])
def test_only_the_standard_library_is_served_to_a_checker(name):
    assert checking._standard_module(name) is None


def test_a_checker_that_cannot_be_isolated_does_not_run(tmp_path, no_isolation):
    verdict, message = check(AnswerKey(checker=f"open({str(tmp_path / 'ran')!r}, 'w')"), "x")

    assert verdict is Verdict.ERROR and "cannot be isolated" in message
    assert not (tmp_path / "ran").exists()
    assert check(EXACT["regex"], FLAG).verdict is Verdict.ACCEPTED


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
