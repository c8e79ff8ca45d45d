"""All that can move a score besides the model and the task."""

from pydantic import BaseModel, ConfigDict

from nxrev_core.records.limits import Limits


class Condition(BaseModel):
    """Attempts under different conditions are never pooled silently."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    agent: str
    agent_version: str | None = None
    decompiler: str
    decompiler_version: str | None = None  # as it names itself, with our analysis's version
    decompiler_tools: tuple[str, ...] | None = None  # sorted; None before they were recorded
    closed_book: bool = False
    ungraded: bool = False  # the model hears no verdict, and has no retry
    prompt: str  # a digest of the template
    revision: str | None = None  # of the model
    temperature: float | None = None
    reasoning_effort: str | None = None
    providers: tuple[str, ...] = ()
    server: str  # the user's name for it, or else its address
    context_length: int | None = None
    limits: Limits
    tool_versions: dict[str, str] = {}  # of the programs and packages in the agent's shell
