"""Answer the agent's MCP requests from another Ghidra server, with the harmless tools alone."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from mcp import Client, ConnectionClosedError, MCPError, types
from mcp.shared.message import SessionMessage

from nxrev_core.errors import HarnessError, UsageError
from nxrev_core.records.attempt import Json
from nxrev_core.text import one_line
from nxrev_core.transcript.tool_failures import DECOMPILER_FAILED
from nxrev_runner.sandbox.children import Child
from nxrev_runner.sandbox.inside.bridge import VERSIONS

START_SECONDS = 600  # a full Ghidra may analyse the files first
CALL_SECONDS = 290  # OpenCode hangs up after 300 s of silence, whatever its `timeout` says
_REQUIRED = "decompile_function"
# A full server has more, and some of them open paths or run scripts.
OFFERED = frozenset(
    {
        *("overview", "list_functions", "search_functions_by_name", _REQUIRED),
        *("disassemble_function", "disassemble_range"),
        *("get_function_xrefs", "get_callee", "get_xrefs_to"),
        *("list_segments", "list_imports", "list_strings", "get_bytes", "search_bytes"),
        *("create_function", "rename_function", "rename_variable", "set_function_prototype"),
    }
)


class OtherDecompiler:
    def __init__(self, server: Child, client: Client, tools: list[types.Tool], name: str) -> None:
        self.name = name
        self._server, self._client = server, client
        self._tools = {tool.name: tool for tool in tools if tool.name in OFFERED}

    async def failure(self) -> str:
        return f"the decompiler ({self.name}) ended: {await self._server.death()}"

    async def answer(self, request: Json) -> Json:
        reply = {"jsonrpc": "2.0", "id": request["id"]}
        try:
            return reply | {"result": await self._result(request["method"], request.get("params"))}
        except MCPError as error:
            return reply | {"error": {"code": error.code, "message": error.message}}

    async def _result(self, method: str, params: Any) -> Json:
        match method, params:
            case "initialize", {"protocolVersion": str(version)}:
                return {
                    "protocolVersion": version if version in VERSIONS else VERSIONS[-1],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "ghidra", "version": self.name},
                }
            case "ping", _:
                return {}
            case "tools/list", {"cursor": str()}:
                raise MCPError(types.INVALID_PARAMS, "Invalid cursor")
            case "tools/list", _:
                wanted = {"name", "description", "input_schema"}
                return {"tools": [_dump(tool, wanted) for tool in self._tools.values()]}
            case "tools/call", {"name": str(name)}:
                if isinstance(arguments := params.get("arguments"), dict | None):
                    return await self._call(name, arguments)
        if method in ("initialize", "tools/call"):
            raise MCPError(types.INVALID_PARAMS, "Invalid params")
        raise MCPError(types.METHOD_NOT_FOUND, "Method not found")

    async def _call(self, name: str, arguments: Json | None) -> Json:
        if name not in self._tools:
            return _error(f"There is no tool {name!r}. The tools: {', '.join(self._tools)}.")
        try:
            async with asyncio.timeout(CALL_SECONDS):
                result = await self._client.call_tool(name, arguments)
        except TimeoutError:
            return _error(f"{DECOMPILER_FAILED}: no answer in {CALL_SECONDS} s.")
        except Exception as error:
            if isinstance(error, ConnectionClosedError):  # its code is also a server's usual one
                # A fault. The agent must not hear of it first, and spend or submit on it.
                await self._server.stop()
                await asyncio.Event().wait()
            is_slip = isinstance(error, MCPError) and error.code == types.INVALID_PARAMS
            blame = "" if is_slip else f"{DECOMPILER_FAILED}: "
            return _error(blame + one_line(str(error), 1000))
        return _dump(result, {"content", "structured_content", "is_error"})


def _dump(model: types.Tool | types.CallToolResult, fields: set[str]) -> Json:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True, include=fields)


def _error(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": True}


@asynccontextmanager
async def connected(server: Child, setting: str, program: str) -> AsyncIterator[OtherDecompiler]:
    ready: asyncio.Future[OtherDecompiler] = asyncio.get_running_loop().create_future()
    # A task of its own, or the SDK's task groups would wrap the attempt's exceptions.
    session = asyncio.create_task(_hold_session(server, program, ready))
    try:
        either: list[asyncio.Future[Any]] = [ready, session]
        await asyncio.wait(either, timeout=START_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if not ready.done():
            reason = await _why_not(server, session)
            raise UsageError(f"the server in {setting} does not work: {reason}; mend or unset it")
        yield ready.result()
    finally:
        session.cancel()
        await asyncio.gather(session, return_exceptions=True)


async def _why_not(server: Child, session: asyncio.Task[None]) -> str:
    if not session.done():
        return f"it did not answer on stdio in {START_SECONDS} s"
    error = session.exception()
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionClosedError):
        with suppress(TimeoutError):
            return f"it ended ({await asyncio.wait_for(server.death(), 5)})"
    return one_line(str(error))


async def _hold_session(
    server: Child, program: str, ready: asyncio.Future[OtherDecompiler]
) -> None:
    async with Client(_transport(server), mode="legacy") as client:
        tools = await _all_tools(client)
        if not any(tool.name == _REQUIRED for tool in tools):
            raise HarnessError(f"it has no tool {_REQUIRED}")
        # Not the whole command line, which may hold a password.
        about = client.server_info
        called = f"{about.name} {about.version}" if about else "unnamed"
        name = one_line(f"external: {called.strip()} (started by {program})")
        ready.set_result(OtherDecompiler(server, client, tools, name))
        await asyncio.Event().wait()


async def _all_tools(client: Client) -> list[types.Tool]:
    """The empty string is a cursor like any other. One that comes again ends the list."""
    tools: list[types.Tool] = []
    cursor: str | None = None
    asked = set()
    while cursor not in asked:
        asked.add(cursor)
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        cursor = page.next_cursor
    return tools


def _message(line: bytes) -> types.JSONRPCMessage:
    """Text from a binary may be no Unicode. The SDK would drop the answer, and the call wait."""
    text = json.dumps(json.loads(line.decode(errors="replace")), ensure_ascii=False)
    return types.jsonrpc_message_adapter.validate_json(text.encode(errors="replace"), by_name=False)


@asynccontextmanager
async def _transport(server: Child) -> AsyncIterator[Any]:
    """The SDK's own stdio transport hides the process, and so its death."""
    heard, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, said = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        with heard, suppress(anyio.BrokenResourceError):
            while line := await server.output.readline():
                with suppress(ValueError, RecursionError):  # Java prints its banners here
                    await heard.send(SessionMessage(_message(line)))

    async def write() -> None:
        with said:
            async for each in said:
                line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
                server.input.write(line.encode() + b"\n")

    async with anyio.create_task_group() as group:
        group.start_soon(read)
        group.start_soon(write)
        try:
            yield incoming, outgoing
        finally:
            group.cancel_scope.cancel()
