"""The servers beside the proxy: `model PORT` and `relay SOCKET MODEL_PORT`."""

import asyncio
import json
import sys
from contextlib import suppress

from aiohttp import web
from proxy_rig import CHAT, KEY, bearer, client, event

USAGE = {"prompt_tokens": 25_000, "completion_tokens": 1000, "total_tokens": 26_000}
END = event({}, "stop") + event({}, "stop", usage=USAGE) + b"data: [DONE]\n\n"
SSE = {"Content-Type": "text/event-stream"}


def model(port: str) -> None:
    """The last message says how many chunks to send, of what size, and how far apart."""

    async def chat(request: web.Request) -> web.StreamResponse:
        chunks, size, pause = json.loads((await request.json())["messages"][-1]["content"])
        # They differ, since LiteLLM ends a stream that repeats itself.
        words = [event({"role": "assistant", "content": f"w{n}".ljust(size)}) for n in range(7)]
        response = web.StreamResponse(headers=SSE)
        await response.prepare(request)
        with suppress(ConnectionError):  # stopped readers hang up
            for number in range(chunks):
                await response.write(words[number % len(words)])
                await asyncio.sleep(pause)
            await response.write(END)
        return response

    app = web.Application()
    app.router.add_post(CHAT, chat)
    web.run_app(
        app, host="127.0.0.1", port=int(port), backlog=1024, print=None, handler_cancellation=True
    )


def relay(socket: str, model_port: str) -> None:
    """The floor: it copies bytes, and parses and logs nothing."""

    async def application() -> web.Application:
        session = client(int(model_port))

        async def chat(request: web.Request) -> web.StreamResponse:
            async with session.post(CHAT, data=await request.read(), headers=bearer(KEY)) as answer:
                response = web.StreamResponse(headers=SSE)
                await response.prepare(request)
                while data := await answer.content.readany():
                    await response.write(data)
                return response

        app = web.Application()
        app.router.add_post(CHAT, chat)
        return app

    web.run_app(application(), path=socket, backlog=1024, print=None, handler_cancellation=True)


if __name__ == "__main__":
    {"model": model, "relay": relay}[sys.argv[1]](*sys.argv[2:])
