"""The programs that turn model replies into tool calls."""

from nxrev_core.options import DEFAULT_AGENT
from nxrev_runner.agents.base import Agent
from nxrev_runner.agents.loop import Loop
from nxrev_runner.agents.opencode import OpenCode

AGENTS: dict[str, Agent] = {agent.name: agent for agent in (OpenCode(), Loop())}


def choose_agent(name: str | None) -> Agent:
    return AGENTS[name or DEFAULT_AGENT]
