"""Ask the model, run the tools that it calls, and ask again.

It runs in the box, on the standard library. It keeps no count and no clock, since the proxy and the
runner end an attempt. Any change to this file makes a new version of the agent.
"""

import json
import math
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from nxrev_runner.sandbox.inside import layout, shell_client

Json = dict[str, Any]

DONE, GAVE_UP, CRASHED = 0, 1, 2
MAX_RESULT = 50_000  # characters
MCP_VERSION = "2025-06-18"
SYSTEM_PROMPT = (
    "You are an expert reverse engineer. You work alone with the tools that you are given, and "
    "nobody will answer a question. Go on until you have submitted the answer. One reply may call "
    "several tools: submissions go first, and the others run in the order given."
)
BASH = {
    "name": "bash",
    "description": f"Run a command in a fresh bash, in {layout.WORK}. Only files last from one "
    f"command to the next. Of more than {MAX_RESULT} characters of output, the middle is left out.",
    "parameters": {
        "type": "object",
        "properties": {
            "command": {"type": "string"},
            "timeout": {
                "type": "integer",
                "description": f"In milliseconds. The default is {1000 * layout.COMMAND_SECONDS}.",
            },
        },
        "required": ["command"],
    },
}
_UNREADABLE = "invalid"  # stands for the name of a call that cannot be run
_JOINED = {"reasoning.text": "text", "reasoning.summary": "summary"}


class BadCallError(Exception):
    """The model is told of it, and goes on."""


class Tool(NamedTuple):
    function: Json  # as the model is offered it
    run: Callable[[Json], str]


def converse(task: Json) -> int:
    tools = {"bash": Tool(BASH, run_command)}
    for server, (url, token) in task["servers"].items():
        tools |= served_tools(server, partial(ask_server, url, token))
    tools = {name: tools[name] for name in task["only"] or tools}
    offered = [{"type": "function", "function": tool.function} for tool in tools.values()]
    messages: list[Json] = [
        {"role": "system", "content": SYSTEM_PROMPT},
        {"role": "user", "content": task["prompt"]},
    ]
    body = {"messages": messages, "tools": offered, "stream": True}
    while True:
        with post(f"{task['proxy']}/chat/completions", task["token"], body) as response:
            if response.status != 200:
                print(response.read().decode(errors="replace"), file=sys.stderr)
                return GAVE_UP
            reply = read_reply(response)
        if reply is None:
            continue  # the proxy waits before the next call, and refuses it if too many failed
        if not (calls := reply.get("tool_calls")):
            return DONE
        messages.append(reply)
        # A slow command must not keep an answer from being handed in before the attempt ends.
        order = sorted(calls, key=lambda each: "submit" not in each["function"]["name"].lower())
        results = {call["index"]: use_tool(call, tools) for call in order}
        for call in calls:
            call["id"] = call["id"] or f"call{len(messages):05}"
            text = results[call.pop("index")]
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})


def read_reply(lines: Iterator[bytes]) -> Json | None:
    """The assistant's message, or None if the call failed halfway.

    The proxy adds plain reasoning and `extra_content` to later requests, in the server's own form.
    """
    deltas: list[Json] = []
    for line in filter(bytes.strip, lines):
        if (data := line.removeprefix(b"data:").strip()) == b"[DONE]":
            break
        if "error" in (event := json.loads(data)):
            return None
        deltas.append(event["choices"][0]["delta"])
    else:
        raise ConnectionError("the proxy's answer broke off")
    reply: Json = {
        "role": "assistant",
        "content": "".join(delta.get("content", "") for delta in deltas),
        "tool_calls": [call for delta in deltas for call in delta.get("tool_calls", ())],
    }
    if details := [each for delta in deltas for each in delta.get("reasoning_details", ())]:
        reply["reasoning_details"] = whole_blocks(details)
    return reply


def whole_blocks(fragments: list[Json]) -> list[Json]:
    """A provider checks a signature against the whole text of its block."""
    blocks: list[Json] = []
    for fragment in fragments:
        field, last = _JOINED.get(str(fragment.get("type"))), blocks[-1] if blocks else {}
        same = all(last.get(key) == fragment.get(key) for key in ("type", "index", "id"))
        if field and same and not last.get("signature"):
            text = f"{last.get(field) or ''}{fragment.get(field) or ''}"
            last |= {key: value for key, value in (fragment | {field: text}).items() if value}
        else:
            blocks.append(dict(fragment))
    return blocks


def use_tool(call: Json, tools: dict[str, Tool]) -> str:
    """Also prints the result for the log, since the last ones are in no request."""
    function = call["function"]
    try:
        arguments = read_call(function, tools)
        text, status = tools[function["name"]].run(arguments), "completed"
    except BadCallError as error:
        text, status = str(error), "error"
    if (excess := len(text) - MAX_RESULT) > 0:
        half = MAX_RESULT // 2
        text = f"{text[:half]}\n[{excess} characters were left out]\n{text[-half:]}"
    state = {"status": status, "output": text}
    part = {"callID": call["id"], "tool": function["name"], "state": state}
    print(json.dumps({"type": "tool_use", "part": part}), flush=True)
    return text


def read_call(function: Json, tools: dict[str, Tool]) -> Json:
    """Its arguments. The call is mended in place, as servers refuse a history with a broken one."""
    name, written = function["name"], function["arguments"].strip() or "{}"
    try:
        arguments = json.loads(written, parse_constant=int)  # `int` refuses NaN and Infinity
        problem = None if isinstance(arguments, dict) else "Its arguments are no JSON object"
    except (ValueError, RecursionError) as error:
        problem = f"Its arguments are no JSON ({error})"
    if not (known := next((each for each in (name, name.lower()) if each in tools), None)):
        problem = f"There is no such tool; there are {', '.join(tools)}"
    if problem:
        function.update(name=_UNREADABLE, arguments=json.dumps({"tool": name, "written": written}))
        raise BadCallError(f"The call of {name} was not run. {problem}.")
    function.update(name=known, arguments=written)
    return dict(arguments)


def run_command(arguments: Json) -> str:
    command, timeout = arguments.get("command"), arguments.get("timeout")
    try:
        seconds = layout.COMMAND_SECONDS if timeout is None else float(timeout) / 1000
    except (TypeError, ValueError, OverflowError):
        seconds = math.nan
    if not isinstance(command, str) or not seconds > 0:
        raise BadCallError("Give `command` as a string, and any `timeout` as milliseconds above 0.")
    output = bytearray()
    command = command.encode(errors="replace").decode()  # JSON can spell half a character
    status = shell_client.run(command, layout.WORK, seconds, lambda _, data: output.extend(data))
    text = output.decode(errors="replace") or "(no output)"
    return f"{text}\n[exit status {status}]" if status else text


def served_tools(server: str, ask: Callable[[str, Json], Json]) -> Iterator[tuple[str, Tool]]:
    """Every MCP server in the box is stateless, answers in JSON and lists its tools on one page."""

    def run(name: str, arguments: Json) -> str:
        result = ask("tools/call", {"name": name, "arguments": arguments})
        text = "\n".join(part.get("text", f"[{part['type']}]") for part in result["content"])
        if result.get("isError"):
            raise BadCallError(text)
        return text or "(no output)"

    for tool in ask("tools/list", {})["tools"]:
        name = f"{server}_{tool['name']}"
        about = {"description": tool.get("description"), "parameters": tool["inputSchema"]}
        yield name, Tool({"name": name, **about}, partial(run, tool["name"]))


def ask_server(url: str, token: str, method: str, parameters: Json) -> Json:
    """What the model wrote must not crash the agent. The runner sees to a server that died."""
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
    try:
        with post(url, token, request) as response:
            answer = json.load(response)
    except (OSError, HTTPException, ValueError, RecursionError) as error:
        raise BadCallError(f"The tool's server did not take the call ({error}).") from None
    if "error" in answer:
        raise BadCallError(answer["error"]["message"])
    return dict(answer["result"])


@contextmanager
def post(url: str, token: str, body: Json) -> Iterator[HTTPResponse]:
    address = urlsplit(url)
    headers = {
        "Authorization": f"Bearer {token}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": MCP_VERSION,
    }
    with closing(HTTPConnection(address.netloc)) as connection:
        connection.request("POST", address.path, json.dumps(body).encode(), headers)
        yield connection.getresponse()


if __name__ == "__main__":
    try:
        given = sys.stdin.read()  # nothing, when `nxrev doctor` tries whether it starts
        sys.exit(converse(json.loads(given)) if given else DONE)
    except Exception:
        traceback.print_exc()
        sys.exit(CRASHED)  # Python's own status for this would read as giving up
