"""How an attempt's tool calls went wrong. It is shown, and never scored."""

from collections import Counter
from collections.abc import Iterable

from nxrev_core.records.attempt import AgentEvent, Ending, Reply, ToolErrors, ToolFailures

# How a decompiler's error starts when the call was sound and the decompiler could not answer it.
DECOMPILER_FAILED = "The decompiler failed"
_DECOMPILER_TOOLS = "ghidra_"
_MALFORMED = "invalid"  # the tool to which the agent sends a call that it cannot read


def count_tool_failures(
    replies: Iterable[Reply], agent_log: Iterable[AgentEvent | Ending]
) -> ToolFailures:
    """`replies` are those of the counted calls: the tools of the others never ran."""
    errors: Counter[str] = Counter()
    own: Counter[str] = Counter()
    for line in agent_log:
        result = line.tool_result if isinstance(line, AgentEvent) else None
        if result and result.failed and result.tool != _MALFORMED:
            errors[result.tool] += 1
            if result.tool.startswith(_DECOMPILER_TOOLS):
                own[result.tool] += result.text.startswith(DECOMPILER_FAILED)
    return ToolFailures(
        by_tool={
            tool: ToolErrors(errors=count, decompiler_failed=own[tool])
            for tool, count in sorted(errors.items())
        },
        malformed=sum(call.malformed for reply in replies for call in reply.tool_calls),
    )
