"""The programs that turn model replies into tool calls."""

from nxrev_runner.agents.base import Agent
from nxrev_runner.agents.loop import Loop
from nxrev_runner.agents.opencode import OpenCode

DEFAULT_AGENT: Agent = OpenCode()
AGENTS: dict[str, Agent] = {agent.name: agent for agent in (DEFAULT_AGENT, Loop())}


def choose_agent(name: str | None) -> Agent:
    return AGENTS[name] if name else DEFAULT_AGENT
