"""Ghidra's decompiler as MCP tools."""


def __getattr__(name: str) -> str:
    """`ENGINE` is the native engine's version. It reads all our source, so only when asked."""
    if name != "ENGINE":
        raise AttributeError(name)
    from nxrev_ghidra.version import native_version

    return native_version()
