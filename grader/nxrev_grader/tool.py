"""The agent's side: an MCP server with `submit_flag`, and on a tower `submit_part`."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

import uvicorn
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from nxrev_grader.attempt import GradedAttempt, Response
from nxrev_service.leases import Leases

SUBMIT_FLAG = types.Tool(
    name="submit_flag",
    description="Submit your answer. The reply is ACCEPTED or REJECTED. Submissions are limited.",
    input_schema={
        "type": "object",
        "properties": {"flag": {"type": "string", "description": "The whole answer, exactly."}},
        "required": ["flag"],
    },
)
SUBMIT_PART = types.Tool(
    name="submit_part",
    description="Submit the part of one floor of the tower. The reply says at once whether it is "
    "right, and how many model calls are left. It costs no flag submission.",
    input_schema={
        "type": "object",
        "properties": {"part": {"type": "string", "description": "The floor's hex digits."}},
        "required": ["part"],
    },
)
_ATTEMPT = "nxrev.attempt"
# An idle connection stays open: closing one just as the agent reuses it would lose a submission.
_KEEP_ALIVE_SECONDS = 7 * 24 * 3600
# A Unix socket has no host name to check, and a web page gives itself away by its origin.
_SECURITY = TransportSecuritySettings(
    validate_host=False,
    allowed_origins=["http://127.0.0.1:*", "http://localhost:*", "http://[::1]:*"],
)


def _attempt_of(context: ServerRequestContext[Any]) -> GradedAttempt:
    assert context.request is not None
    attempt: GradedAttempt = context.request.scope[_ATTEMPT]
    return attempt


def _tools_of(attempt: GradedAttempt) -> list[types.Tool]:
    return [SUBMIT_FLAG, SUBMIT_PART] if attempt.is_tower else [SUBMIT_FLAG]


async def _list_tools(
    context: ServerRequestContext[Any], page: types.PaginatedRequestParams | None
) -> types.ListToolsResult:
    if page and page.cursor is not None:
        raise MCPError(types.INVALID_PARAMS, "Invalid cursor")
    return types.ListToolsResult(tools=_tools_of(_attempt_of(context)))


async def _call_tool(
    context: ServerRequestContext[Any], call: types.CallToolRequestParams
) -> types.CallToolResult:
    attempt, arguments = _attempt_of(context), call.arguments or {}
    if call.name == SUBMIT_FLAG.name:
        response = await attempt.submit(arguments.get("flag"))
    elif call.name == SUBMIT_PART.name and attempt.is_tower:
        response = await attempt.submit(arguments.get("part"), "part")
    else:
        names = " or ".join(tool.name for tool in _tools_of(attempt))
        response = Response(f"The only tool here is {names}.", is_error=True)
    content = types.TextContent(type="text", text=response.text)
    return types.CallToolResult(content=[content], is_error=response.is_error)


class _Embedded(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the process has handlers of its own


@asynccontextmanager
async def serving_agents(leases: Leases[GradedAttempt], path: Path) -> AsyncIterator[None]:
    # The low-level server, because the high-level one parses string arguments that look like JSON.
    server: Server[Any] = Server("grader", on_list_tools=_list_tools, on_call_tool=_call_tool)
    sessions = StreamableHTTPSessionManager(
        server, json_response=True, stateless=True, security_settings=_SECURITY
    )

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        attempt = leases.by_token(Headers(scope=scope).get("Authorization"))
        if attempt is None:
            await PlainTextResponse("no running attempt has this token", 401)(scope, receive, send)
        elif scope["path"] != "/mcp":
            await PlainTextResponse("the server is at /mcp", 404)(scope, receive, send)
        else:
            await sessions.handle_request({**scope, _ATTEMPT: attempt}, receive, send)

    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=1,
    )
    http = _Embedded(config)
    if path.is_socket():
        path.unlink()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        path.chmod(0o666)  # its folder decides who gets in; the agent may be another user
        listener.listen(config.backlog)
        async with sessions.run():
            serving = asyncio.create_task(http.serve([listener]))
            try:
                yield
            finally:
                http.should_exit = True
                await serving
