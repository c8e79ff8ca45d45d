"""OpenCode, the default agent."""

import platform
import shutil
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Attempt, Json
from nxrev_core.rules.conditions import digest
from nxrev_core.storage.cache import cache_dir
from nxrev_core.text import one_line
from nxrev_runner.agents.opencode import config, opencode_binary
from nxrev_runner.agents.tools import Toolset
from nxrev_runner.sandbox.base import Exit, Launch


class OpenCode:
    name = "opencode"
    title = "OpenCode"
    version = f"{opencode_binary.VERSION}+plugin.{digest(config.PLUGIN)}"
    memory = 1 << 30
    attempts_per_core = 1
    self_test = Launch((config.PROGRAM, "--version"), config.ENVIRONMENT, "")

    def missing_packages(self) -> list[str]:
        return [] if self._binary.is_file() or shutil.which("npm") else ["npm"]

    def install(self, say: Callable[[str], None]) -> Path:
        if not self._binary.is_file():
            say(f"downloading OpenCode {opencode_binary.VERSION}")
            try:
                opencode_binary.download(self._binary)
            except opencode_binary.DownloadError as error:
                problem = f"npm could not get OpenCode ({one_line(str(error), 200)})"
                raise UsageError(f"{problem}; check its registry") from None
        return self._binary.parent

    def launch(self, attempt: Attempt, token: str, tools: Toolset) -> Launch:
        return config.launch_for(attempt, token, tools)

    async def read(self, output: AsyncIterator[Json | Exit]) -> AsyncIterator[Json | Exit]:
        error, stopped = "", False
        async for item in output:
            if isinstance(item, Exit):
                # A stray error at any earlier time, such as a full disk under a tool, makes the
                # status 1 although the session went on, and ended as the model chose.
                code = 0 if item.code == 1 and stopped and not error else item.code
                yield Exit(code, item.stderr.strip() or error)
                continue
            match item:
                case {"type": "error", "error": {"data": {"message": str(message)}}}:
                    error = message
                case {"type": "error"}:
                    error = str(item.get("error"))
                case {"type": "step_start" | "step_finish", "part": dict(part)}:
                    stopped = part.get("reason") in ("stop", "length")
            yield item

    @property
    def _binary(self) -> Path:
        return cache_dir() / f"opencode-{opencode_binary.VERSION}-{platform.machine()}" / "opencode"
