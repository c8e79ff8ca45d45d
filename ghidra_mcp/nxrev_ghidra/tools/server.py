"""Serve the tools over MCP: streamable HTTP on a Unix socket, or stdio."""

import asyncio
import json
import os
import socket
import time
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import uvicorn
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from nxrev_ghidra.errors import ToolError
from nxrev_ghidra.tools.calls import DecompilerTool
from nxrev_ghidra.tools.registry import CALL_SECONDS, TOOLS, call_tool
from nxrev_ghidra.tools.workspace import Workspace

# A Unix socket has no host name to check, and a web page gives itself away by its origin.
_SECURITY = TransportSecuritySettings(
    validate_host=False,
    allowed_origins=["http://127.0.0.1:*", "http://localhost:*", "http://[::1]:*"],
)


class _HttpServer(uvicorn.Server):
    def capture_signals(self) -> Any:
        """Leave signals to the caller: uvicorn would wait for a decompilation before it exits."""
        return nullcontext()


def _describe(name: str, tool: type[DecompilerTool]) -> types.Tool:
    schema = tool.model_json_schema()
    description = " ".join(schema.pop("description").split())
    for part in (schema, *schema["properties"].values()):  # the model pays for every word
        part.pop("title", None)
        part.pop("maxLength", None)
        part.pop("minimum", None)
        if not part.get("default"):
            part.pop("default", None)
    return types.Tool(name=name, description=description, input_schema=schema)


def _mcp_server(workspace: Workspace, timed_out: list[str]) -> Server[Any]:
    """`timed_out` gets the name of each call that takes all of its time."""
    tools = [_describe(name, tool) for name, tool in TOOLS.items()]

    async def on_list(
        _context: object, page: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        if page and page.cursor is not None:
            raise MCPError(types.INVALID_PARAMS, "Invalid cursor")
        return types.ListToolsResult(tools=tools)

    async def on_call(_context: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        deadline = time.monotonic() + CALL_SECONDS
        try:
            text = await asyncio.to_thread(call_tool, workspace, call.name, call.arguments or {})
        except ToolError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        finally:
            if time.monotonic() >= deadline:
                timed_out.append(call.name)
        return types.CallToolResult(content=[types.TextContent(text=text)])

    return Server(
        "ghidra", version=workspace.engine.version, on_list_tools=on_list, on_call_tool=on_call
    )


async def serve_stdio(workspace: Workspace) -> None:
    server = _mcp_server(workspace, [])
    workspace.warm_up()
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())


def _cpu_waits() -> str:
    """As JSON, the nanoseconds that each thread of our sandbox has waited for a processor."""
    waits = {}
    with suppress(OSError, IndexError):  # a thread has just ended
        for file in Path("/proc").glob("[0-9]*/task/*/schedstat") if os.getpid() == 1 else ():
            waits[file.parent.name] = int(file.read_text().split()[1])
    return json.dumps(waits)


async def serve_socket(workspace: Workspace, path: Path, self_check: Future[None]) -> None:
    timed_out: list[str] = []

    async def health(_request: Request) -> PlainTextResponse:
        try:
            await asyncio.wrap_future(self_check)
        except Exception as error:
            return PlainTextResponse(str(error), status_code=500)
        headers = {"Cpu-Waits": _cpu_waits(), "Timeouts": str(len(timed_out))}
        return PlainTextResponse(workspace.engine.version, headers=headers)

    app = _mcp_server(workspace, timed_out).streamable_http_app(
        stateless_http=True,
        json_response=True,
        transport_security=_SECURITY,
        custom_starlette_routes=[Route("/health", health)],
    )
    # An idle connection that closed just as the agent used it again would cost it a call.
    config = uvicorn.Config(app, log_level="warning", ws="none", timeout_keep_alive=24 * 3600)
    server = _HttpServer(config)
    # The socket gets its name only once it listens, so whoever sees it can connect.
    draft = path.with_name(f".{path.name}")
    with socket.socket(socket.AF_UNIX) as listener:
        draft.unlink(missing_ok=True)
        listener.bind(str(draft))
        listener.listen()
        draft.replace(path)
        workspace.warm_up()
        await server.serve([listener])
