"""The scripted attempt that `attempt.py` times and `chaos.py` disturbs: 15 calls on task `demo`."""

import shutil
import sys
from pathlib import Path

from helpers.side_by_side import note
from nxrev_runner.agents.tools import BASH, DECOMPILE, SUBMIT
from nxrev_tasks.library import find_task, prepare

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support.command import FLAG, User
from support.upstream import Say, Tool

_SOLVE = "v = [x for x in range(256) if x * 3 % 256 == 21]; print('found', v)"
# Each tool call, and a text that its result has when the tool works.
LOOKS = [
    (Tool(BASH, command="ls -l task"), "hello"),
    (Tool(BASH, command="file task/hello"), "ELF"),
    (Tool(BASH, command="strings -a task/hello | tail -40"), ".text"),
    (Tool("ghidra_overview"), "main"),
    (Tool("ghidra_list_functions"), "main"),
    (Tool(DECOMPILE, name="main"), "return"),
    (Tool("ghidra_list_segments"), ".text"),
    (Tool(BASH, command="readelf -SW task/hello"), ".text"),
    (Tool(BASH, command="objdump -d task/hello | head -200"), "Disassembly"),
    (Tool("ghidra_search_functions_by_name", query="ma"), "main"),
    (Tool(DECOMPILE, name="entry"), "main"),
    (Tool(BASH, command="od -A x -t x1 task/hello | head -40"), "7f 45 4c 46"),
    (Tool(SUBMIT, flag="test{a_first_guess}"), "REJECTED"),
    (Tool(BASH, command=f'python3 -c "{_SOLVE}"'), "found [7]"),
]
CALLS = len(LOOKS) + 1
# Longer than a page, so that each record needs more of the disk.
_REASONING = "Let me look at that more closely. " * 130


def turn(body: dict) -> int:
    """How many calls have gone before this request."""
    return sum(message["role"] == "tool" for message in body["messages"])


def reply(body: dict, last_answer: str = FLAG) -> Say:
    """It gives up at once on a tool that did not work, which an unwary harness would score."""
    results = [str(each["content"]) for each in body["messages"] if each["role"] == "tool"]
    for (tool, expected), result in zip(LOOKS, results, strict=False):
        if expected not in result:
            note(f"the model gives up, since {tool.name} said {result[:120]!r}")
            return Say("My tools are broken.")
    tools = [*(tool for tool, _ in LOOKS), Tool(SUBMIT, flag=last_answer)]
    return Say("Next.", tools[len(results) :][:1], reasoning=_REASONING)


def new_user(home: Path, backend: str) -> User:
    """Their task has the program of `demo`, and a flag that the script knows."""
    user = User(home, backend, "opencode")
    (program,) = prepare(find_task("demo"), note).files.values()
    shutil.copyfile(program, user.task / "hello")
    return user
