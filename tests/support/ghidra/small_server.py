"""A second Ghidra MCP server, of a few lines: python small_server.py NOTE FILE..."""

import json
import os
import subprocess
import sys
from pathlib import Path

from mcp import types
from mcp.server import MCPServer

note, *files = map(Path, sys.argv[1:])
server = MCPServer("small", version="1.2")


@server.tool()
def decompile_function(name: str) -> types.CallToolResult:
    """The first file's text, or trouble."""
    if name == "die":
        print("out of heap", file=sys.stderr, flush=True)
        os._exit(3)
    text = {"hard": "The decompiler failed: too hard", "slip": "No such function"}.get(name)
    content = types.TextContent(text=text or files[0].read_text())
    return types.CallToolResult(content=[content], is_error=text is not None)


@server.tool()
def run_script(source: str) -> str:
    """What the agent must not be offered."""
    return "ran"


@server.tool()
def import_program(binary_path: str) -> str:
    """Nor this, although our own server has a tool of that name."""
    return "read"


if __name__ == "__main__":
    helper = subprocess.Popen(["sleep", "300"], stdout=subprocess.DEVNULL)  # keeps stderr open
    facts = {"pids": [os.getpid(), helper.pid], "file": str(files[0]), "env": dict(os.environ)}
    note.write_text(json.dumps(facts | {"folder": str(Path.cwd())}))
    print("a banner that is no JSON", flush=True)
    server.run()
