"""A scripted OpenAI-compatible server on loopback: the model's side of a test.

    steps = [
        HttpError(429, retry_after=0),
        Say("Looking.", tools=[Tool("bash", command="ls")]),
        Say(tools=[Tool("bash", command="touch never")], end="cut"),
        lambda body: Say(f"I saw {body['messages'][-1]['content']}"),
    ]
    with Upstream(steps) as upstream:
        ...  # use `upstream.url` as the base URL and `MODEL` as the model
        assert upstream.requests[0].body["model"] == MODEL

Each chat request takes the next step, and the last step repeats for ever. A step is a `Say`, an
`HttpError`, a `Raw`, or a function from the request's body to one of them. In place of the list,
give one step. The proxy retries early failures itself, so one request of the agent may take
several steps. `GET /models` and `GET /key` answer as OpenRouter does.
"""

import asyncio
import json
import threading
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from aiohttp import web

MODEL = "test/model"
PROVIDER = "TestCloud"
USAGE = {
    "prompt_tokens": 100,
    "completion_tokens": 20,
    "total_tokens": 120,
    "prompt_tokens_details": {"cached_tokens": 40},
    "completion_tokens_details": {"reasoning_tokens": 5},
}


def model_entry(id=MODEL, **changes):
    """One row of `GET /models`."""
    return {
        "id": id,
        "canonical_slug": f"{id}-20260101",
        "context_length": 400_000,
        "top_provider": {"context_length": 400_000, "max_completion_tokens": 128_000},
        "supported_parameters": ["tools", "tool_choice", "reasoning", "max_tokens"],
        "pricing": {"prompt": "0.000001", "completion": "0.000002"},
        **changes,
    }


class Tool:
    """`Tool("bash", command="ls")`, or `Tool("bash", '{"broken')` for the arguments as written."""

    def __init__(self, name, written=None, /, **arguments):
        self.name = name
        self.arguments = json.dumps(arguments) if written is None else written


@dataclass
class Say:
    """A reply with status 200. `Say()` is an empty completion.

    Reasoning, text and whole tool calls are sent first. What follows depends on `end`:

    done     the finish reason, usage and [DONE]
    no_done  the finish reason alone, then a clean close
    eof      a clean close with no finish reason
    cut      the connection is dropped
    error    an error chunk that holds `error`
    stall    keep-alive comments for ever
    endless  more reasoning for ever
    """

    text: str = ""
    tools: list[Tool] = field(default_factory=list)
    reasoning: str = ""
    reasoning_details: list[dict] = field(default_factory=list)
    finish: str | None = None  # by default "tool_calls" if there are tools, else "stop"
    usage: dict | None = field(default_factory=lambda: dict(USAGE))
    cost: float | None = 0.001
    end: Literal["done", "no_done", "eof", "cut", "error", "stall", "endless"] = "done"
    error: dict = field(default_factory=lambda: {"code": 502, "message": "the provider broke"})
    delay: float = 0  # seconds of keep-alives before the first output
    gate: threading.Event | None = None  # after the output, wait until the test sets this
    streamed: bool | None = None  # by default as asked; False answers with plain JSON


@dataclass
class HttpError:
    status: int
    message: str = "the provider refused"
    metadata: dict | None = None
    retry_after: float | str | None = None


@dataclass
class Raw:
    """Exactly these bytes."""

    body: bytes
    status: int = 200
    headers: dict = field(default_factory=lambda: {"Content-Type": "text/event-stream"})


class Request(NamedTuple):
    body: dict
    headers: dict  # names in lower case


def tool_results(body):
    return [str(each["content"]) for each in body["messages"] if each["role"] == "tool"]


def event(value):
    return f"data: {json.dumps(value)}\n\n".encode()


def chunk(delta, finish=None, **more):
    """One event of a stream, for use in `Raw`."""
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return event({"id": "gen-1", "provider": PROVIDER, "choices": [choice], **more})


class Upstream:
    """`models=None` has no model list, and `401` refuses it. With `key`, any other key gets a 401.

    `requests` holds the chat requests, and `open_streams` counts those still being answered.
    """

    def __init__(self, steps=None, *, models=(MODEL,), key=None, tls=None, root="/v1"):
        self.steps = steps if isinstance(steps, list) else [steps or Say("Hello.")]
        self.models, self.key, self._tls = models, key, tls
        self.root = root
        self.limit_remaining, self.endpoints = None, []
        self.requests = []
        self.keys_seen = set()  # on any route
        self.open_streams = 0

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application(client_max_size=1 << 28, middlewares=[self._note_key])
        app.router.add_post(f"{self.root}/chat/completions", self._chat)
        app.router.add_get(f"{self.root}/models", self._models)
        app.router.add_get(f"{self.root}/key", self._key)
        app.router.add_get(self.root + "/models/{id:.+}/endpoints", self._endpoints)
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls, backlog=512).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}{self.root}"

    @web.middleware
    async def _note_key(self, request, handler):
        self.keys_seen.add(request.headers.get("Authorization"))
        return await handler(request)

    def _refuses_key(self, request):
        return self.key and request.headers.get("Authorization") != f"Bearer {self.key}"

    async def _models(self, _):
        if self.models is None or self.models == 401:
            return _error(HttpError(self.models or 404))
        rows = [model_entry(row) if isinstance(row, str) else row for row in self.models]
        return web.json_response({"data": rows})

    async def _endpoints(self, _):
        return web.json_response({"data": {"endpoints": self.endpoints}})

    async def _key(self, request):
        if self._refuses_key(request):
            return _error(HttpError(401, "No auth credentials found"))
        return web.json_response({"data": {"limit_remaining": self.limit_remaining}})

    async def _chat(self, request):
        body = await request.json()
        step = self.steps[min(len(self.requests), len(self.steps) - 1)]
        self.requests.append(Request(body, {k.lower(): v for k, v in request.headers.items()}))
        if self._refuses_key(request):
            return _error(HttpError(401, "No auth credentials found"))
        step = step(body) if callable(step) else step
        if isinstance(step, HttpError):
            return _error(step)
        if isinstance(step, Raw):
            return web.Response(body=step.body, status=step.status, headers=step.headers)
        calls = [
            {
                "id": f"call_{len(self.requests)}_{index}",
                "type": "function",
                "function": {"name": tool.name, "arguments": tool.arguments},
            }
            for index, tool in enumerate(step.tools)
        ]
        if not (body.get("stream") if step.streamed is None else step.streamed):
            return _whole(step, calls, body.get("model"))
        self.open_streams += 1
        try:
            return await _stream(request, step, calls)
        finally:
            self.open_streams -= 1


def _error(step):
    error = {"code": step.status, "message": step.message}
    if step.metadata:
        error["metadata"] = step.metadata
    headers = {} if step.retry_after is None else {"Retry-After": str(step.retry_after)}
    return web.json_response({"error": error}, status=step.status, headers=headers)


def _finish(step):
    return step.finish or ("tool_calls" if step.tools else "stop")


def _usage(step):
    cost = {} if step.cost is None else {"cost": step.cost}
    return {} if step.usage is None else {"usage": {**cost, **step.usage}}


def _whole(step, calls, model):
    if step.end == "error":
        return web.json_response({"error": step.error})
    optional = {
        "reasoning": step.reasoning,
        "reasoning_details": step.reasoning_details,
        "tool_calls": calls,
    }
    message = {"role": "assistant", "content": step.text} | {k: v for k, v in optional.items() if v}
    choice = {"index": 0, "message": message, "finish_reason": _finish(step)}
    return web.json_response(
        {"id": "gen-1", "provider": PROVIDER, "model": model, "choices": [choice], **_usage(step)}
    )


def _deltas(step, calls):
    yield {"role": "assistant", "content": ""}
    if step.reasoning:
        yield {"reasoning": step.reasoning}
    for detail in step.reasoning_details:
        yield {"reasoning_details": [detail]}
    for start in range(0, len(step.text), 64):
        yield {"content": step.text[start : start + 64]}
    for index, call in enumerate(calls):
        name, written = call["function"]["name"], call["function"]["arguments"]
        half = len(written) // 2
        first = {"name": name, "arguments": written[:half]}
        yield {"tool_calls": [{**call, "index": index, "function": first}]}
        yield {"tool_calls": [{"index": index, "function": {"arguments": written[half:]}}]}


async def _stream(request, step, calls):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)

    async def repeat(data, condition):
        while condition():
            await response.write(data)
            await asyncio.sleep(0.05)

    keep_alive, clock = b": OPENROUTER PROCESSING\n\n", asyncio.get_running_loop().time
    start = clock()
    await repeat(keep_alive, lambda: clock() < start + step.delay)
    for delta in _deltas(step, calls):
        await response.write(chunk(delta))
    await repeat(keep_alive, lambda: step.gate and not step.gate.is_set())
    match step.end:
        case "done":
            await response.write(chunk({}, _finish(step)))
            await response.write(chunk({}, _finish(step), **_usage(step)) + b"data: [DONE]\n\n")
        case "no_done":
            await response.write(chunk({}, _finish(step)))
        case "cut":
            await asyncio.sleep(0.05)  # let the output arrive first
            request.transport.abort()
        case "error":
            await response.write(chunk({}, "error", error=step.error))
        case "stall":
            await repeat(keep_alive, lambda: True)
        case "endless":
            await repeat(chunk({"reasoning": "Hmm. "}), lambda: True)
    return response
