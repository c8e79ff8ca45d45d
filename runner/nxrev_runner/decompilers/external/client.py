"""Answer the agent's MCP requests from another Ghidra server, with the harmless tools alone."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx
from mcp import Client, ConnectionClosedError, MCPError, types
from mcp.server.lowlevel import Server
from mcp.shared.message import SessionMessage

from nxrev_core.errors import HarnessError, UsageError
from nxrev_core.records.attempt import Json
from nxrev_core.text import one_line
from nxrev_core.transcript.tool_failures import DECOMPILER_FAILED
from nxrev_runner.decompilers.base import DECOMPILE, IMPORT, OUR_TOOLS
from nxrev_runner.sandbox.base import GHIDRA_URL
from nxrev_runner.sandbox.child_process import Child

START_SECONDS = 600  # a full Ghidra may analyse the files first
CALL_SECONDS = 290  # an agent may hang up after 300 s of silence, whatever it was told
# A full server has more, and some of them open paths or run scripts. So does its own import,
# which would read the user's files, since it runs outside the sandbox.
OFFERED = frozenset(OUR_TOOLS) - {IMPORT}


class ExternalServer:
    """The SDK's server reads the agent's requests, and calls `_list` and `_call`."""

    def __init__(self, server: Child, client: Client, tools: list[types.Tool], version: str):
        self.version = version
        self._server, self._client = server, client
        self._tools = {
            tool.name: types.Tool(
                name=tool.name, description=tool.description, input_schema=tool.input_schema
            )
            for tool in tools
            if tool.name in OFFERED
        }
        self.tools = tuple(self._tools)
        self.app = Server(
            "ghidra", version=version, on_list_tools=self._list, on_call_tool=self._call
        ).streamable_http_app(stateless_http=True, json_response=True)

    async def failure(self) -> str:
        return f"the decompiler ({self.version}) ended: {await self._server.death()}"

    async def ping(self) -> None:
        with suppress(MCPError):  # an error is an answer too
            await self._client.session.send_ping()

    async def answer(self, request: Json) -> Json:
        transport, headers = httpx.ASGITransport(self.app), {"Accept": "application/json"}
        async with httpx.AsyncClient(transport=transport, headers=headers) as in_memory:
            response = await in_memory.post(
                GHIDRA_URL,
                content=json.dumps({"jsonrpc": "2.0", **request}),
                headers={"Content-Type": "application/json"},
            )
        return dict(response.json())

    async def _list(
        self, _: object, page: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        if page and page.cursor is not None:
            raise MCPError(types.INVALID_PARAMS, "Invalid cursor")
        return types.ListToolsResult(tools=list(self._tools.values()))

    async def _call(self, _: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        if call.name not in self._tools:
            return _error(f"There is no tool {call.name!r}. The tools: {', '.join(self._tools)}.")
        try:
            async with asyncio.timeout(CALL_SECONDS):
                return await self._client.call_tool(call.name, call.arguments)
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


def _error(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)


@asynccontextmanager
async def connected(server: Child, setting: str, program: str) -> AsyncIterator[ExternalServer]:
    ready: asyncio.Future[ExternalServer] = asyncio.get_running_loop().create_future()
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


async def _hold_session(server: Child, program: str, ready: asyncio.Future[ExternalServer]) -> None:
    async with Client(_transport(server), mode="legacy") as client:
        tools = await _all_tools(client)
        if not any(tool.name == DECOMPILE for tool in tools):
            raise HarnessError(f"it has no tool {DECOMPILE}")
        # Not the whole command line, which may hold a password.
        about = client.server_info
        called = f"{about.name} {about.version}" if about else "unnamed"
        name = one_line(f"external: {called.strip()} (started by {program})")
        external = ExternalServer(server, client, tools, name)
        async with external.app.router.lifespan_context(external.app):
            ready.set_result(external)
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
