"""`nxrev doctor`'s checks: start everything once, the way an attempt would."""

import asyncio
import secrets

from nxrev_core.errors import HarnessError, UsageError
from nxrev_core.text import one_line
from nxrev_runner.agents import AGENTS
from nxrev_runner.sandbox.base import Backend, Check, Exit, InsideServer
from nxrev_runner.sandbox.temporary_folders import empty_runs_folder


def doctor_checks(backend: Backend) -> list[Check]:
    if obstacle := backend.obstacle():
        return [Check("machine", False, obstacle)]
    checks: list[Check] = []
    try:
        versions = backend.prepare()
        listed = ", ".join(f"{name} {version}" for name, version in versions.items())
        checks.append(Check("tools", True, listed))
        asyncio.run(_start_everything(backend, checks))
    except (UsageError, HarnessError) as error:
        stages = ("tools", "services", "sandbox", "agent")
        checks.append(Check(stages[min(len(checks), len(stages) - 1)], False, str(error)))
    return checks


async def _start_everything(backend: Backend, checks: list[Check]) -> None:
    with empty_runs_folder() as runs:
        async with backend.services(runs, secrets.token_hex()) as services:
            checks.append(Check("services", True, "the proxy and the grader answer"))
            async with services.box({}, InsideServer()) as box:
                checks.append(
                    Check(
                        "sandbox",
                        True,
                        "the shell runs no native code from a file; the decompiler works",
                    )
                )
                for agent in AGENTS.values():
                    async for ended in box.run_agent(agent.self_test):
                        if isinstance(ended, Exit) and ended.code:
                            words = one_line(ended.stderr)
                            raise HarnessError(f"{agent.title} does not start: {words}")
                    started = f"{agent.title} {agent.version} starts in the box"
                    checks.append(Check("agent", True, started))
