"""A small agent over the real proxy and grader. It retries as OpenCode does."""

import asyncio
import json
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace

import httpx

from nxrev_core.records.attempt import ModelSettings
from nxrev_core.records.control import Upstream
from nxrev_core.records.limits import Limits
from nxrev_core.records.setup import Setup
from nxrev_runner.agents.tools import BASH, DECOMPILE, SUBMIT
from nxrev_runner.attempt.execution import Observer, Plan, run_attempt
from nxrev_runner.attempt.services import open_harness
from nxrev_runner.interrupt import Interrupt
from nxrev_runner.sandbox import choose_backend
from nxrev_runner.sandbox.base import BoxHealth, Exit
from nxrev_tasks.library import find_task, prepare
from support.command import KEY, write_task
from support.upstream import MODEL, Say, Tool

RETRIES = 5
TOOLS = [
    {"type": "function", "function": {"name": name}}
    for name in (BASH, DECOMPILE, "ghidra_import_program", SUBMIT)
]


def look(**more):
    return Say(tools=[Tool("bash", command="true")], **more)


def submit(flag, **more):
    return Say(tools=[Tool(SUBMIT, flag=flag)], **more)


def _client(socket, token):
    return httpx.AsyncClient(
        transport=httpx.AsyncHTTPTransport(uds=str(socket), verify=False),
        base_url="http://localhost",
        headers={"Authorization": f"Bearer {token}", "Accept": "application/json"},
        timeout=60,
    )


class SmallAgent:
    """Stands in for the services' `box`, and for the box itself."""

    decompiler_version, decompiler_tools = "none", ()

    def __init__(self, services):
        self._services, self.admit = services, services.admit

    @asynccontextmanager
    async def box(self, *_):
        yield self

    def health(self):
        return BoxHealth()

    async def failure(self):
        await asyncio.Event().wait()

    async def run_agent(self, launch):
        config = json.loads(launch.environment["OPENCODE_CONFIG_CONTENT"])
        token = config["provider"]["openrouter"]["options"]["apiKey"]
        messages = [{"role": "user", "content": launch.prompt}]
        proxy_socket, grader_socket = (
            self._services.sockets / name / "socket" for name in ("proxy", "grader")
        )
        async with _client(proxy_socket, token) as proxy, _client(grader_socket, token) as grader:
            while calls := await _ask(proxy, messages):
                messages.append({"role": "assistant", "content": "", "tool_calls": calls})
                for call in calls:
                    output = await _use(grader, call["function"])
                    messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
                    yield {"type": "text", "part": {"text": output}}
        yield Exit(1 if calls is None else 0, "")


async def _ask(proxy, messages):
    """The reply's tool calls, or None on giving up."""
    body = {"messages": messages, "tools": TOOLS, "stream": True}
    for _ in range(1 + RETRIES):
        response = await proxy.post("/v1/chat/completions", json=body)
        if not response.is_success:
            break
        lines = response.text.splitlines()
        events = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
        if not any("error" in event for event in events):
            deltas = [event["choices"][0]["delta"] for event in events]
            return [call for delta in deltas for call in delta.get("tool_calls", [])]
    return None


async def _use(grader, function):
    if function["name"] != SUBMIT:
        return "done"
    call = {"name": "submit_flag", "arguments": json.loads(function["arguments"])}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    return (await grader.post("/mcp", json=request)).json()["result"]["content"][0]["text"]


class Bench:
    """Runs attempts at the task `hello`."""

    def __init__(self, loop, harness, prepared):
        self.wait, self.harness, self._prepared = loop.run, harness, prepared

    def use(self, upstream):
        self.wait(
            self.harness.proxy.ask("PUT", "/upstream", Upstream(base_url=upstream.url, api_key=KEY))
        )

    def attempt(self, model=MODEL, observer=None, cost_slice=None, **limits):
        plan = Plan(
            Setup(model=ModelSettings(id=model), limits=Limits(**limits)),
            self._prepared,
            cost_slice=cost_slice,
        )
        harness = replace(self.harness, services=SmallAgent(self.harness.services))
        return run_attempt(harness, plan, Interrupt(), observer or Observer())

    def together(self, attempts):
        async def gathered():
            return await asyncio.gather(*attempts)

        return self.wait(gathered())


@contextmanager
def open_bench(home, runs):
    prepared = prepare(find_task(str(write_task(home / "hello"))), print)
    opening = open_harness(choose_backend("local", lambda _: None), {}, runs, None)
    with asyncio.Runner() as loop:
        harness = loop.run(opening.__aenter__())
        try:
            yield Bench(loop, harness, prepared)
        finally:
            loop.run(opening.__aexit__(None, None, None))
