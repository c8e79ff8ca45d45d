"""An MCP server with the habits of other SDKs, so without ours: odd_server.py NOTE CURSORS."""

import json
import signal
import sys
import time
from pathlib import Path

note, cursors = Path(sys.argv[1]), json.loads(sys.argv[2])
PAGES = ["list_functions", "decompile_function"]
BYTES = {"half a pair": rb"a\ud800b", "latin-1": b"a\xe9b"}


def say(**message):
    line = json.dumps({"jsonrpc": "2.0", **message}).encode()
    for name, text in BYTES.items():
        line = line.replace(name.encode(), text)
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.flush()


def remember(word):
    with note.open("a") as file:
        print(word, file=file)


def leave(*_):
    remember("SIGTERM")
    sys.exit()


signal.signal(signal.SIGTERM, leave)
stays = False
for line in sys.stdin:
    match request := json.loads(line):
        case {"method": "initialize"}:
            hello = {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}}
            say(id=request["id"], result=hello | {"serverInfo": {"name": "odd", "version": "1"}})
        case {"method": "tools/list"}:
            page = "cursor" in request.get("params", {})
            tools = [{"name": PAGES[page], "inputSchema": {"type": "object"}}]
            more = {} if cursors[page] is None else {"nextCursor": cursors[page]}
            say(id=request["id"], result={"tools": tools, **more})
        case {"params": {"arguments": {"code": code}}}:
            say(id=request["id"], error={"code": code, "message": "no"})
        case {"params": {"arguments": {"hang": True}}}:
            say(id="asked", method="ping")
        case {"params": {"arguments": arguments}}:
            stays |= "stay" in arguments
            text = str(arguments.get("name"))
            say(id=request["id"], result={"content": [{"type": "text", "text": text}]})
        case {"id": "asked", "result": {}}:
            remember("pong")
        case {"method": "notifications/cancelled"}:
            remember("cancelled")
if stays:
    time.sleep(60)
