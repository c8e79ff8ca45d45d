"""The decompiler's port, when the runner serves it: each MCP request goes out over the line."""

import itertools
import json
import re
import socketserver
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from queue import SimpleQueue
from typing import Any

# The revisions of MCP that begin with `initialize`. A newer client falls back to them.
VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")

_LOOPBACK = re.compile(r"http://(127\.0\.0\.1|localhost|\[::1\]):\d+", re.IGNORECASE)
_MAX_BODY = 4 << 20  # as at our other servers
_MAX_DEPTH = 64
_PARSE_ERROR, _INVALID_REQUEST = -32700, -32600

_tickets = itertools.count()
_waiting: dict[int, SimpleQueue[object]] = {}


def deliver(answer: dict[str, Any]) -> None:
    _waiting.pop(answer["ticket"]).put(answer["response"])


def listen(port: int, tell: Callable[..., None]) -> socketserver.BaseServer:
    """Streamable HTTP in its plainest form: no session, no stream, one JSON answer a request."""

    class Handler(BaseHTTPRequestHandler):
        # Connections stay open: the agent would send its next request down one that is closing.
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True  # the head and the body are two writes

        def do_POST(self) -> None:
            body = self._read_body()  # first, or it would be taken for the next request
            if status := self._objection():
                self._respond(status, _error(_INVALID_REQUEST, status.phrase))
            else:
                self._respond(*_exchange(body, tell))

        do_GET = do_DELETE = do_POST

        def handle(self) -> None:
            with suppress(OSError):  # a hang-up, which is no news for standard error
                super().handle()

        def log_message(self, *_: object) -> None:
            """The last line on standard error is kept for the reason of a death."""

        def _length(self) -> int | None:
            length = self.headers.get("Content-Length", "0")
            is_known = length.isdecimal() and "Transfer-Encoding" not in self.headers
            return int(length) if is_known else None

        def _read_body(self) -> bytes:
            """Of an oversized one only the end is kept. A client listens once it has sent all."""
            left, body = self._length(), b""
            if left is None:
                self.close_connection = True
            while left and (body := self.rfile.read(min(left, _MAX_BODY))):
                left -= len(body)
            return body

        def _objection(self) -> HTTPStatus | None:
            origin, length = self.headers["Origin"], self._length()
            version = self.headers["MCP-Protocol-Version"]
            faults = {
                HTTPStatus.FORBIDDEN: origin and not _LOOPBACK.fullmatch(origin),
                HTTPStatus.NOT_FOUND: self.path != "/mcp",
                HTTPStatus.METHOD_NOT_ALLOWED: self.command != "POST",
                HTTPStatus.LENGTH_REQUIRED: length is None,
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE: length and length > _MAX_BODY,
                HTTPStatus.BAD_REQUEST: version not in (None, *VERSIONS),
            }
            return next((status for status, applies in faults.items() if applies), None)

        def _respond(self, status: HTTPStatus, message: object) -> None:
            body = b"" if message is None else json.dumps(message).encode()
            self.send_response(status)
            self.send_header("Allow", "POST")
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            if self.close_connection:
                self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(body)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 128

    return Server(("127.0.0.1", port), Handler)


def _exchange(body: bytes, tell: Callable[..., None]) -> tuple[HTTPStatus, object]:
    try:
        message = _parse(body)
    except (ValueError, RecursionError):
        return HTTPStatus.BAD_REQUEST, _error(_PARSE_ERROR, "Parse error")
    match message:
        case {"jsonrpc": "2.0", "method": str(), "id": str() | int()}:
            ticket = next(_tickets)
            answers = _waiting[ticket] = SimpleQueue()
            tell(mcp=message, ticket=ticket)
            return HTTPStatus.OK, answers.get()
        case {"jsonrpc": "2.0", "method": str()} if "id" not in message:
            return HTTPStatus.ACCEPTED, None
        case {"jsonrpc": "2.0", "result": _} | {"jsonrpc": "2.0", "error": _}:
            return HTTPStatus.ACCEPTED, None
    return HTTPStatus.BAD_REQUEST, _error(_INVALID_REQUEST, "Not a single JSON-RPC message")


def _parse(body: bytes) -> Any:
    """A model writes part of it, and nothing that it writes may break the runner or the server."""
    message = json.loads(body.decode())
    json.dumps(message, ensure_ascii=False).encode()  # raises on half a surrogate pair
    if _depth(message) > _MAX_DEPTH:
        raise ValueError("nested too deeply")
    return message


def _depth(value: object) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0


def _error(code: int, message: str) -> object:
    return {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message}}
