"""The MCP tools, written once for every engine: their arguments, their pages and their wording."""
