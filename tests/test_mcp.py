"""What the MCP specification asks of a server on HTTP, asked of all three that an agent meets."""

import asyncio
import json
import sys
import tempfile
import threading
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import httpx2
import pytest
from anyio.from_thread import start_blocking_portal
from jsonschema import Draft202012Validator
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from nxrev_grader.tool import serving_agents
from nxrev_runner.decompilers.external.server import serving
from nxrev_runner.sandbox.inside import bridge
from support import command

SMALL = Path(command.__file__).parent / "ghidra/small_server.py"
PING = {"jsonrpc": "2.0", "id": 7, "method": "ping"}


@asynccontextmanager
async def decompiler(folder):
    words = ("-m", "nxrev_ghidra", "--socket", folder / "socket", SMALL)
    server = await asyncio.create_subprocess_exec(sys.executable, *words)
    try:
        while not (folder / "socket").exists():
            assert server.returncode is None
            await asyncio.sleep(0.02)
        yield str(folder / "socket"), "http://127.0.0.1:8402/mcp"
    finally:
        server.kill()
        await server.wait()


@asynccontextmanager
async def grader(folder):
    anyone = SimpleNamespace(by_token=lambda _: SimpleNamespace(is_tower=False))
    async with serving_agents(anyone, folder / "socket"):
        yield str(folder / "socket"), "http://127.0.0.1:8401/mcp"


@asynccontextmanager
async def bridged(folder):
    loop = asyncio.get_running_loop()
    words = (sys.executable, str(SMALL), str(folder / "note"), "{files}")
    async with serving(words, {"a": SMALL}) as other:

        def tell(mcp, ticket):
            response = asyncio.run_coroutine_threadsafe(other.answer(mcp), loop).result(20)
            bridge.deliver({"ticket": ticket, "response": response})

        with bridge.listen(0, tell) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            yield None, f"http://127.0.0.1:{server.server_address[1]}/mcp"
            server.shutdown()


class Endpoint:
    def __init__(self, socket, url):
        self.socket, self.url = socket, url
        self.http = httpx.Client(
            transport=httpx.HTTPTransport(uds=socket),
            headers={
                "Accept": "application/json, text/event-stream",
                "Content-Type": "application/json",
            },
            timeout=60,
        )

    def post(self, message, headers=None):
        body = message if isinstance(message, bytes) else json.dumps(message)
        return self.http.post(self.url, content=body, headers=headers)

    def ask(self, method, **params):
        return self.post(PING | {"method": method, "params": params}).json()


@pytest.fixture(scope="module", params=[decompiler, grader, bridged])
def server(request):
    with (
        tempfile.TemporaryDirectory() as folder,  # short, as a socket's path must be
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(request.param(Path(folder))) as address,
    ):
        endpoint = Endpoint(*address)
        yield endpoint
        endpoint.http.close()


@pytest.mark.parametrize(
    ("asked", "agreed"),
    [*((known, known) for known in HANDSHAKE_PROTOCOL_VERSIONS), ("2099-01-01", "2025-11-25")],
)
def test_a_version_is_agreed_and_then_taken_in_the_header(server, asked, agreed):
    client = {"name": "test", "version": "1"}
    hello = server.ask("initialize", protocolVersion=asked, capabilities={}, clientInfo=client)
    assert hello["result"]["protocolVersion"] == agreed
    assert "tools" in hello["result"]["capabilities"]
    pong = server.post(PING, {"MCP-Protocol-Version": agreed})
    assert pong.json() == {"jsonrpc": "2.0", "id": 7, "result": {}}
    assert pong.headers["Content-Type"] == "application/json"
    assert "Mcp-Session-Id" not in pong.headers


def test_the_newest_client_finds_a_common_version_and_sound_tools(server):
    async def tools():
        transport = httpx2.AsyncHTTPTransport(uds=server.socket)
        async with (
            httpx2.AsyncClient(transport=transport) as http,
            Client(streamable_http_client(server.url, http_client=http)) as client,
        ):
            return (await client.list_tools()).tools

    listed = asyncio.run(tools())
    assert listed
    for tool in listed:
        Draft202012Validator.check_schema(tool.input_schema)
        assert tool.input_schema["type"] == "object"


@pytest.mark.parametrize(
    ("header", "value", "status"),
    [
        ("Origin", "http://127.0.0.1:8402", 200),
        ("Origin", "http://localhost:3000", 200),
        ("Origin", "https://example.com", 403),
        ("Origin", "http://localhost.example.com:80", 403),
        ("Origin", "null", 403),
        ("MCP-Protocol-Version", "2099-01-01", 400),
        ("Host", "localhost", 200),  # as clients of a Unix socket write it
    ],
)
def test_headers_are_checked(server, header, value, status):
    assert server.post(PING, {header: value}).status_code == status


@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_there_is_no_stream_and_no_session(server, method):
    response = server.http.request(method, server.url)
    assert (response.status_code, response.headers["Allow"]) == (405, "POST")
    foreign = server.http.request(method, server.url, headers={"Origin": "https://example.com"})
    assert foreign.status_code == 403


def test_there_is_one_path(server):
    assert server.http.post(f"{server.url}x", json=PING).status_code == 404


@pytest.mark.parametrize(
    "message",
    [
        {"method": "notifications/initialized"},
        {"method": "notifications/cancelled", "params": {"requestId": 7}},
        {"id": 1, "result": {}},
    ],
)
def test_what_is_no_request_is_accepted_without_a_body(server, message):
    response = server.post({"jsonrpc": "2.0", **message})
    assert (response.status_code, response.content) == (202, b"")


def call_with(argument):
    call = {"name": "decompile_function", "arguments": {"name": "HERE"}}
    request = json.dumps(PING | {"method": "tools/call", "params": call})
    return request.replace('"HERE"', argument).encode()


MALFORMED = {
    "no JSON": (b"{", -32700),
    "no UTF-8": (b'"\xff"', -32700),
    "no object": (b"7", -32600),
    "a batch": ([PING], -32600),
    "no method": ({"jsonrpc": "2.0", "id": 1}, -32600),
    "no version": ({"id": 1, "method": "ping"}, -32600),
    "a null id": (PING | {"id": None}, -32600),
    # A model can write these, and OpenCode passes them on.
    "half a pair": (call_with(r'"\ud800"'), -32700),
    "deep": (call_with("[" * 300 + "]" * 300), -32700),
    "very deep": (call_with("[" * 5000 + "]" * 5000), -32700),
}


@pytest.mark.parametrize("case", MALFORMED)
def test_a_malformed_message_is_refused_and_does_no_harm(server, case):
    message, code = MALFORMED[case]
    response = server.post(message)
    assert (response.status_code, response.json()["error"]["code"]) == (400, code)
    assert "result" in server.post(call_with('"main"')).json()


def test_an_oversized_message_is_refused(server):
    assert server.post(call_with(json.dumps("x" * (4 << 20)))).status_code == 413
    assert server.post(PING).status_code == 200


@pytest.mark.parametrize(
    ("method", "params", "code"),
    [
        ("resources/list", {}, -32601),
        ("initialize", {}, -32602),
        ("tools/list", {"cursor": "never given"}, -32602),
        ("tools/call", {}, -32602),
        ("tools/call", {"name": "decompile_function", "arguments": [1]}, -32602),
    ],
)
def test_a_bad_request_is_a_protocol_error(server, method, params, code):
    assert server.ask(method, **params)["error"]["code"] == code
