"""Seeded damage to the files that we parse: each copy opens, or is refused in one line.

NXREV_TEST_FUZZ=N tries N copies of each, for a longer run.
"""

import os
import random
import re

import pytest

from nxrev.render.show import print_attempt
from nxrev_audit import formats
from nxrev_core.api_keys import OPENROUTER_VARIABLE
from nxrev_core.errors import UsageError
from nxrev_core.taskspec.kakuro import Kakuro
from nxrev_core.taskspec.task import load_task
from nxrev_runner.attempt.model_access import find_key
from nxrev_runner.sweep.config.request import request_from
from support.command import TASK, write_task
from support.records import ending, stored, submission, tool_event, uses

COPIES = int(os.environ.get("NXREV_TEST_FUZZ", 200))
WORD = re.compile(rb'"[^"\n]*"|[\w.]+|[^\s]')
ODD = (
    *(b"", b"null", b"true", b"[]", b"{}", b"[[1]]", b'""', b'" "', b'"\\u0000"', b'"\\ud800"'),
    *(b"0", b"-1", b"45", b"1e999", b"nan", b"NaN", b"9" * 400, b"9" * 5000, b"[" * 5000),
    *(b"\n", b"\r\n", b"\0", b"\xff", b"\xef\xbb\xbf", b'"../x"', b'"~x"', b".", b"#", b"/"),
    b'"' + b"x" * 5000 + b'"',
)
GRID = "# 4/ 11/\n/3 . .\n/12 . .\n"
CHECKPOINT = '[[checkpoints]]\nname = "main"\npattern = "ma(in)"\n'
SWEEP = """
tasks = ["07", "./hello"]
repeats = 2
name = "night"
max_cost = 1.5
base_url = "http://127.0.0.1:8000/v1"
[[models]]
id = "a/b"
label = "B"
providers = ["one"]
"""


def copies(original):
    """Words give way to odd ones or to each other, and one copy in eight is cut short."""
    for seed in range(COPIES):
        rng, copy = random.Random(seed), original
        for _ in range(rng.choice((1, 1, 2))):
            words = list(WORD.finditer(copy))
            word, new = rng.choice(words), rng.choice((rng.choice(ODD), rng.choice(words)[0]))
            copy = copy[: word.start()] + new + copy[word.end() :]
        yield copy if seed % 8 else copy[: rng.randrange(len(copy))]


def fuzz(path, read):
    read()
    refusals = []
    for copy in copies(path.read_bytes()):
        path.write_bytes(copy)
        try:
            read()
        except UsageError as error:
            refusals.append(str(error))
    assert 0 < len(refusals) < COPIES
    assert [each for each in refusals if "\n" in each or len(each) > 1100] == []


def test_task_file(tmp_path):
    task = write_task(tmp_path / "hello")
    (task / "task.toml").write_text(TASK + CHECKPOINT)
    fuzz(task / "task.toml", lambda: load_task(task))


def test_sweep_file(tmp_path):
    (tmp_path / "sweep.toml").write_text(SWEEP)
    fuzz(tmp_path / "sweep.toml", lambda: request_from(tmp_path / "sweep.toml"))


def test_env_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv(OPENROUTER_VARIABLE, raising=False)
    (tmp_path / ".env").write_text(f'OTHER=1\nexport {OPENROUTER_VARIABLE}="sk-test" # mine\n')
    fuzz(tmp_path / ".env", find_key)


def test_kakuro_grid(tmp_path):
    task = write_task(tmp_path / "hello")
    head = TASK.partition("flag = ")[0].encode()

    def read():
        grid = (tmp_path / "grid").read_bytes()
        (task / "task.toml").write_bytes(head + b"kakuro = '''\n" + grid + b"'''")
        puzzle = Kakuro.parse(load_task(task).answer.kakuro)
        assert {cell for run in puzzle.runs for cell in run.cells} == set(range(puzzle.size))
        assert not puzzle.accepts(" ".join("1" * (puzzle.size + 1)))

    (tmp_path / "grid").write_text(GRID)
    fuzz(tmp_path / "grid", read)


@pytest.mark.parametrize(
    "name", ["attempt.json", "calls.jsonl", "submissions.jsonl", "agent.jsonl", "result.json"]
)
def test_run_folder(tmp_path, name):
    said = {"role": "user", "content": [{"type": "text", "text": "Go."}]}
    heard = {"role": "tool", "tool_call_id": "a", "content": "hello"}
    calls = [
        uses("a", arguments='{"command": "ls"}', new_messages=[said], cost_usd=0.5),
        uses("b", kept_messages=1, new_messages=[heard], at=2),
    ]
    agent = [tool_event("b", status="error", error="no"), ending("verdict", at=4)]
    folder = stored(tmp_path, None, calls, [submission("accepted")], agent)
    folder.close()

    def read():
        folder.derive()
        print_attempt(folder, show_answers=False)
        formats.load(folder.path)

    fuzz(folder.path / name, read)
