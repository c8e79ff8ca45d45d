"""The user's own Ghidra MCP server, which runs outside the sandbox."""
