"""Our own small agent."""

import json
from collections.abc import AsyncIterator, Callable
from importlib.resources import files

from nxrev_core.records.attempt import Attempt, Json
from nxrev_core.rules.conditions import digest
from nxrev_runner.agents.tools import SUBMIT, Toolset
from nxrev_runner.sandbox.base import GHIDRA_URL, GRADER_URL, PROXY_URL, Exit, Launch
from nxrev_runner.sandbox.inside import layout

# Each box is handed this text, so what runs is always what the version names.
_SOURCE = files(__package__).joinpath("program.py").read_text("utf-8")
_PATH = f"{layout.HOME}/loop.py"
_COMMAND = (*layout.PYTHON_COMMAND, _PATH)


class Loop:
    name = "loop"
    title = "loop"
    version = digest(_SOURCE)  # the program holds its system prompt and its tool's description
    memory = 128 << 20
    attempts_per_core = 2  # only its commands need one, and their waits are given back
    self_test = Launch(_COMMAND, {}, "", {_PATH: _SOURCE})

    def missing_packages(self) -> list[str]:
        return []

    def install(self, say: Callable[[str], None]) -> None:
        return None

    def launch(self, attempt: Attempt, token: str, tools: Toolset) -> Launch:
        servers = {"grader": (GRADER_URL, token)}
        if tools.decompiler:
            servers["ghidra"] = (GHIDRA_URL, "none")
        task = {
            "prompt": attempt.prompt,
            "token": token,
            "proxy": PROXY_URL,
            "servers": servers,
            "only": [SUBMIT] if tools.closed_book else None,
        }
        return Launch(_COMMAND, {}, json.dumps(task), {_PATH: _SOURCE})

    def read(self, output: AsyncIterator[Json | Exit]) -> AsyncIterator[Json | Exit]:
        return output
