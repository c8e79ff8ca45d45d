"""The ways in which a tool call ends without its answer."""


class ToolError(Exception):
    """The call failed. The message is one line that tells the agent what to do instead."""


class DecompilerFailure(ToolError):
    """The fault is ours, not the agent's. Results count these by their first three words."""

    def __init__(self, rest: str) -> None:
        super().__init__(f"The decompiler failed {rest}")


class Unsupported(Exception):
    """The file is no program that we can load. The message says why, as a clause."""


class AnalysisFailure(Unsupported):
    """The file was loaded, but the engine did not get through it."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"its analysis broke off ({cause})")
