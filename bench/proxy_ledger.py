"""Seeded faults on many streams: the proxy's log against the upstream's and the clients' own.

Neither of those two reads anything of the proxy's. The upstream notes what it did with each
request, and a client what it got or did. Exits with 1 unless all three agree exactly.
"""

import argparse
import asyncio
import json
import random
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import aiohttp
from aiohttp import web

from helpers.proxy_rig import CHAT, Proxy, bearer, client, event, running_proxy
from helpers.side_by_side import machine, print_heading, print_row

FAULT_SHARE = 0.3
TOOLS = [{"type": "function", "function": {"name": "bash"}}]


class Kind(NamedTuple):
    end: str | None  # what docs/proxy.md promises; None where the client decides
    steps: str = ""  # of a stream
    status: int = 200
    words: str = "refused"


GOOD = {
    "whole": Kind("completed", "text tool finish usage done"),
    "without [DONE]": Kind("completed", "text tool finish usage"),
    "without usage": Kind("completed", "text tool finish done"),
}
FAULTS = {
    "429": Kind("rate_limited", status=429),
    "408": Kind("upstream_error", status=408),
    "503": Kind("upstream_error", status=503),
    "400": Kind("bad_request", status=400),
    "401": Kind("account", status=401),
    "402": Kind("account", status=402),
    "overflow": Kind("context_overflow", status=400, words="prompt is too long"),
    "moderation": Kind("moderated", status=403, words="your input was flagged"),
    "barred": Kind("barred", status=403, words="not available in your region"),
    "dropped before the status": Kind("unreachable"),
    "error before output": Kind("upstream_error", "error"),
    "error after output": Kind("upstream_error", "text tool error"),
    "error after the finish": Kind("upstream_error", "text tool finish usage error"),
    "aborted": Kind("upstream_error", "text tool abort usage done"),
    "bad JSON": Kind("upstream_error", "text junk"),
    "empty": Kind("empty", "finish done"),
    "closed early": Kind("cut", "text tool"),
    "closed inside an event": Kind("cut", "text tool half"),
    "dropped after output": Kind("cut", "text tool drop"),
    "silent": Kind("stalled", "keep-alive wait"),
    "silent after output": Kind("stalled", "text tool wait"),
    "client leaves before output": Kind(None, "cue wait"),
    "client leaves after output": Kind(None, "text tool cue wait"),
}
KINDS = GOOD | FAULTS
LAST_ENDS = {"bad_request", "account", "context_overflow", "moderated", "barred"}


class Entry(NamedTuple):
    end: str | None
    reply: str | None  # the id of a counted reply
    tokens: int
    cost: float


@dataclass
class Request:
    """What a client and the upstream each know of one request and its retries."""

    upstream: list[tuple[str, Entry]] = field(default_factory=list)
    got: str | None = None  # the id of the tool call that the client could act on
    left_by: str | None = None
    cue: asyncio.Event = field(default_factory=asyncio.Event)  # for the client to leave
    released: asyncio.Event = field(default_factory=asyncio.Event)  # upstream saw it go


class LedgerCheck:
    def __init__(self, seed: int, stall_timeout: float) -> None:
        self.seed, self.stall_timeout = seed, stall_timeout
        self.requests: dict[str, Request] = defaultdict(Request)
        self.differences: list[str] = []
        self.logged: Counter[str] = Counter()

    async def upstream(self, incoming: web.Request) -> web.StreamResponse:
        name = (await incoming.json())["messages"][-1]["content"]
        request = self.requests[name]
        reply = f"{name}.{len(request.upstream)}"
        chance = random.Random(f"{self.seed} {reply}")
        label = chance.choice(list(FAULTS if chance.random() < FAULT_SHARE else GOOD))
        kind, tokens = KINDS[label], chance.randrange(1, 1000)
        billed = tokens if "usage" in kind.steps else 0
        counted = reply if label in GOOD else None
        # Costs are multiples of a power of two, so that their sums are exact.
        request.upstream.append((label, Entry(kind.end, counted, billed, billed / 1024)))
        headers = {"Retry-After": "0"}
        if kind.status != 200:
            error = {"error": {"code": kind.status, "message": kind.words}}
            return web.json_response(error, status=kind.status, headers=headers)
        response = web.StreamResponse(headers=headers)
        if kind.steps:
            await response.prepare(incoming)
        pieces = stream_pieces(reply, tokens)
        try:
            for step in kind.steps.split() or ["drop"]:
                await asyncio.sleep(chance.random() / 100)
                if step == "drop":
                    incoming.transport.abort()
                elif step == "cue":
                    request.cue.set()
                elif step == "wait":
                    await asyncio.Future()
                else:
                    cut = chance.randrange(len(pieces[step]))
                    await response.write(pieces[step][:cut])
                    await response.write(pieces[step][cut:])
        finally:
            if kind.end is None:
                request.released.set()
        return response

    async def client(self, proxy: Proxy, agent: aiohttp.ClientSession, names: list[str]) -> None:
        while names:
            async with proxy.attempt(stall_timeout=self.stall_timeout) as attempt:
                made, status, over = [], None, False
                while names and not over:
                    name = names.pop()
                    made.append(request := self.requests[name])
                    asking = asyncio.create_task(ask(agent, attempt, name, request))
                    cued = asyncio.create_task(request.cue.wait())
                    await asyncio.wait([asking, cued], return_when=asyncio.FIRST_COMPLETED)
                    cued.cancel()
                    if not request.cue.is_set():
                        over = await asking == 402 or request.upstream[-1][1].end in LAST_ENDS
                        continue
                    if random.Random(f"{self.seed} {name}").random() < 0.75:
                        request.left_by = "hung_up"
                        asking.cancel()
                    else:
                        request.left_by, over = "cancelled", True
                        status = await proxy.close(attempt)
                        await asking
                    await request.released.wait()
                status = status or await proxy.close(attempt)
            if made:  # the other clients may have taken the last calls meanwhile
                log = (proxy.root / attempt / "calls.jsonl").read_text()
                self.reconcile(made, [json.loads(line) for line in log.splitlines()], status)

    def reconcile(self, made: list[Request], calls: list[dict], status: dict) -> None:
        expected = [
            entry._replace(end=entry.end or request.left_by)
            for request in made
            for _, entry in request.upstream
        ]
        logged = [
            Entry(
                call["end"],
                call["reply"]["tool_calls"][0]["id"] if call["counted"] else None,
                call["tokens"]["output"] if call["tokens"] else 0,
                call["cost_usd"] or 0,
            )
            for call in calls
        ]
        self.logged.update(entry.end for entry in logged)
        got, ends = [each.got for each in made if each.got], Counter(each.end for each in expected)
        pairs = {
            "records": (logged, expected),
            "replies handed over": ([each.reply for each in logged if each.reply], got),
            "counted": (status["counted"], len(got)),
            "failed": (status["failed"], len(expected) - len(got) - ends["cancelled"]),
            "rate limited": (status["rate_limited"], ends["rate_limited"]),
            "tokens": (status["tokens"]["output"], sum(each.tokens for each in expected)),
            "cost": (status["cost_usd"] or 0, sum(each.cost for each in expected)),
            "in flight": (status["in_flight"], 0),
            "error": (status["error"], None),
        }
        self.differences += [
            f"{what}: the proxy has {ours}, the others {theirs}"
            for what, (ours, theirs) in pairs.items()
            if ours != theirs
        ]


def stream_pieces(reply: str, tokens: int) -> dict[str, bytes]:
    call = {"index": 0, "id": reply, "function": {"name": "bash", "arguments": "{}"}}
    usage = {"prompt_tokens": 1, "completion_tokens": tokens, "cost": tokens / 1024}
    return {
        "text": event({"content": "Looking."}),
        "tool": event({"tool_calls": [call]}),
        "finish": event({}, "tool_calls"),
        "abort": event({}, "abort"),
        "usage": event({}, usage=usage),
        "done": b"data: [DONE]\n\n",
        "error": event({}, "error", error={"code": 502, "message": "the provider broke"}),
        "junk": b"data: {<html>\n\n",
        "half": event({}, "tool_calls")[:-20],
        "keep-alive": b": PROCESSING\n\n",
    }


async def ask(agent: aiohttp.ClientSession, token: str, name: str, request: Request) -> int:
    # A later turn, since an overflow on an attempt's first request has another end.
    messages = [{"role": "assistant", "content": ""}, {"role": "user", "content": name}]
    body = {"messages": messages, "tools": TOOLS, "stream": True}
    async with agent.post(CHAT, json=body, headers=bearer(token)) as response:
        async for line in response.content:
            if call := re.search(rb'"id":"([\d.]+)"', line):
                request.got = call[1].decode()
        return response.status


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=10_000)
    parser.add_argument("--streams", type=int, default=256)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--stall-timeout", type=float, default=20)
    options = parser.parse_args()
    check, app = LedgerCheck(options.seed, options.stall_timeout), web.Application()
    app.router.add_post(CHAT, check.upstream)
    runner = web.AppRunner(app, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    names = [str(number) for number in range(options.calls)]
    async with (
        running_proxy(runner.addresses[0][1]) as proxy,
        client(proxy.root / "agent") as agent,
    ):
        await asyncio.gather(*(check.client(proxy, agent, names) for _ in range(options.streams)))
    await runner.cleanup()

    played = [(*each, r.left_by) for r in check.requests.values() for each in r.upstream]
    expected = Counter(entry.end or left_by for _, entry, left_by in played)
    print_heading("End", "Upstream and clients", "Proxy")
    for end in sorted(expected | check.logged):
        print_row(end, expected[end], check.logged[end])
    print(f"\n{options.calls} calls became {len(played)} upstream requests.")
    print(f"Kinds never drawn: {sorted(KINDS.keys() - {label for label, *_ in played}) or 'none'}")
    print(f"Differences: {len(check.differences)}\n{machine()}")
    if check.differences:
        raise SystemExit("\n".join(check.differences[:5]))


if __name__ == "__main__":
    asyncio.run(main())
