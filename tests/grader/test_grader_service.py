"""The grader over its real sockets. Only the proxy's control route is a stand-in."""

import asyncio
import json
import os
import sys
import tempfile
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web

from nxrev_core.records.control import SECRET_VARIABLE
from nxrev_core.storage.folder import AttemptFolder
from nxrev_grader.service import grading
from nxrev_service.process import listening

SECRET = "control-secret"
FLAG = "test{right}"


class World:
    def __init__(self, root, stack):
        self.root, self.stack = root, stack
        self.told = []  # what the proxy heard, with what was on disk at that moment
        self.proxy_status = 200
        self.proxy_called, self.proxy_may_answer = asyncio.Event(), asyncio.Event()
        self.proxy_may_answer.set()
        self.control = self.client("control", "http://grader")
        self.agent = self.client("agent", "http://127.0.0.1:8401")

    def client(self, socket, url):
        session = aiohttp.ClientSession(
            url, connector=aiohttp.UnixConnector(str(self.root / socket))
        )
        self.stack.push_async_callback(session.close)
        return session

    async def hear(self, request):
        assert request.headers["Authorization"] == f"Bearer {SECRET}"
        self.told.append((await request.json(), self.logged(request.match_info["id"])))
        self.proxy_called.set()
        await self.proxy_may_answer.wait()
        return web.json_response({"counted": 7, "budget": 30}, status=self.proxy_status)

    async def register(self, answer=None, name="a", **limits):
        (self.root / name).mkdir()
        body = {"folder": name, "token": name, "limits": limits, "answer": answer or {"flag": FLAG}}
        lease = await self.control.put(f"/attempts/{name}", json=body, headers=bearer(SECRET))
        self.stack.callback(lease.close)
        return lease

    async def release(self):
        async with self.control.delete("/attempts/a", headers=bearer(SECRET)) as response:
            return json.loads(await response.read())

    async def rpc(self, method, params, token="a"):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        headers = {**bearer(token), "Accept": "application/json, text/event-stream"}
        async with self.agent.post("/mcp", json=body, headers=headers) as response:
            return (await response.json())["result"] if response.ok else response.status

    async def call(self, arguments, name="submit_flag", token="a"):
        result = await self.rpc("tools/call", {"name": name, "arguments": arguments}, token)
        return ("error: " if result.get("isError") else "") + result["content"][0]["text"]

    async def submit(self, flag, token="a"):
        return await self.call({"flag": flag}, token=token)

    async def until_unauthorised(self):
        while await self.rpc("tools/list", {}) != 401:
            await asyncio.sleep(0.01)

    def logged(self, name="a"):
        if not (self.root / name / "submissions.jsonl").is_file():
            return []
        return [
            (each.answer, each.verdict) for each in AttemptFolder(self.root / name).submissions()
        ]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def verdicts(rejected, finished, error=None):
    return {"rejected": rejected, "floor": 0, "finished": finished, "error": error}


@asynccontextmanager
async def started(grader=True):
    async with asyncio.timeout(120), AsyncExitStack() as stack:
        # Not tmp_path: the path of a Unix socket must be short.
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        world, proxy = World(root, stack), web.Application()
        proxy.router.add_put("/attempts/{id}/verdicts", world.hear)
        await stack.enter_async_context(listening(proxy, root / "proxy"))
        if grader:
            sockets = {f"{name}_socket": root / name for name in ("agent", "control", "proxy")}
            await stack.enter_async_context(grading(runs=root, secret=SECRET, **sockets))
        yield world


def play(scenario, **options):
    async def main():
        async with started(**options) as world:
            await scenario(world)

    asyncio.run(main())


def test_the_process_serves_a_retry_and_ends_with_its_input():
    async def scenario(world):
        options = [f"--{name}-socket={world.root / name}" for name in ("agent", "control", "proxy")]
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "nxrev_grader", f"--runs={world.root}", *options),
            "--until-stdin-closes",
            stdin=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env={**os.environ, SECRET_VARIABLE: SECRET},
        )
        world.stack.callback(process.stdin.close)
        while not (world.root / "control").exists():
            assert process.returncode is None, await process.stderr.read()
            await asyncio.sleep(0.02)
        lease = await world.register()
        client = {"name": "test", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        assert "tools" in (await world.rpc("initialize", hello))["capabilities"]
        [tool] = (await world.rpc("tools/list", {}))["tools"]
        assert (tool["name"], tool["inputSchema"]["required"]) == ("submit_flag", ["flag"])

        first = await world.submit("test{wrong}")
        assert first.startswith("REJECTED. You have 1 submission left and 15 extra model calls.")
        assert "another approach" in first
        assert await world.submit(f" {FLAG}\r\n") == "ACCEPTED"
        assert (await world.submit(FLAG)).startswith("error: No further submission")
        log = [("test{wrong}", "rejected"), (FLAG, "accepted")]
        assert world.told == [(verdicts(1, False), log[:1]), (verdicts(1, True), log)]
        while json.loads(await lease.content.readline()) != verdicts(1, True):
            pass
        assert world.logged() == log

        process.stdin.close()
        assert (await process.stderr.read(), await process.wait()) == (b"", 0)

    play(scenario, grader=False)


def test_malformed_calls_spend_nothing():
    async def scenario(world):
        await world.register()
        flags = ["", " \n", "x" * 4097, 7, None, [FLAG], {"flag": FLAG}]
        for arguments in [None, {}, {"answer": FLAG}, *({"flag": flag} for flag in flags)]:
            reply = await world.call(arguments)
            assert reply.startswith("error: ") and reply.endswith("No submission was spent.")
        assert (await world.call({"flag": FLAG}, name="submit")).startswith("error: ")
        assert (world.logged(), world.told) == ([], [])
        assert await world.submit(FLAG) == "ACCEPTED"

    play(scenario)


def test_an_answer_is_text_whatever_it_looks_like():
    async def scenario(world):
        flags = ["007", "null", "[1,  2]", '{"a":1}', '"q"', "1e3", "é{😀}", "x" * 4096]
        for number, flag in enumerate(flags):
            await world.register({"flag": flag}, name=str(number))
            assert await world.submit(flag, token=str(number)) == "ACCEPTED"
            assert world.logged(str(number)) == [(flag, "accepted")]

    play(scenario)


@pytest.mark.parametrize("allowed", [1, 2, 3])
def test_the_limit_holds_for_submissions_that_arrive_at_once(allowed):
    async def scenario(world):
        await world.register(max_submissions=allowed)
        replies = await asyncio.gather(*(world.submit(f"guess {n}") for n in range(12)))
        assert sum(reply.startswith("REJECTED") for reply in replies) == allowed
        assert sum(reply.startswith("error: ") for reply in replies) == 12 - allowed
        assert sum("extra model calls" in reply for reply in replies) == (allowed > 1)
        assert (await world.submit(FLAG)).startswith("error: ")
        assert len(world.logged()) == len(world.told) == allowed
        assert await world.release() == verdicts(allowed, True)

    play(scenario)


def test_no_extra_calls_are_promised_where_there_are_none():
    async def scenario(world):
        await world.register(retry_calls=0)
        assert (await world.submit("no")).startswith("REJECTED. You have 1 submission left. ")

    play(scenario)


def test_the_agent_waits_for_the_proxy_and_closing_waits_for_an_agent_that_left():
    async def scenario(world):
        await world.register()
        world.proxy_may_answer.clear()
        submitting = asyncio.create_task(world.submit(FLAG))
        await world.proxy_called.wait()
        await world.rpc("tools/list", {})
        assert not submitting.done()
        submitting.cancel()
        releasing = asyncio.create_task(world.release())
        await world.until_unauthorised()
        assert not releasing.done()
        world.proxy_may_answer.set()
        assert await releasing == verdicts(0, True)
        assert world.logged() == [(FLAG, "accepted")]
        with suppress(asyncio.CancelledError):
            await submitting

    play(scenario)


def test_a_cancelled_submission_counts_once_and_is_still_answered():
    """OpenCode cancels every call, also one that is over."""

    async def scenario(world):
        await world.register()
        world.proxy_may_answer.clear()
        submitting = asyncio.create_task(world.submit("no"))
        await world.proxy_called.wait()
        cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
        async with world.agent.post("/mcp", json=cancel, headers=bearer("a")) as response:
            assert response.status == 202
        world.proxy_may_answer.set()
        assert (await submitting).startswith("REJECTED. You have 1 submission left")
        assert world.logged() == [("no", "rejected")]

    play(scenario)


def test_a_checker_that_crashes_is_an_error_and_ends_the_attempt():
    async def scenario(world):
        await world.register({"checker": "def check(answer):\n    return int(answer) == 7\n"})
        assert (await world.submit("seven")).startswith("error: The grader broke")
        assert (await world.submit("7")).startswith("error: No further submission")
        assert world.logged() == [("seven", "error")]
        expected = verdicts(0, True, "the checker raised ValueError at line 2")
        assert await world.release() == world.told[0][0] == expected

    play(scenario)


def test_a_verdict_that_cannot_be_logged_is_not_given():
    async def scenario(world):
        await world.register()
        (world.root / "a" / "submissions.jsonl").mkdir()
        assert (await world.submit(FLAG)).startswith("error: The grader broke")
        status = await world.release()
        assert status["finished"] and "cannot write submissions.jsonl" in status["error"]

    play(scenario)


@pytest.mark.parametrize(
    ("flag", "verdict", "reply", "trouble"),
    [
        (FLAG, "accepted", "ACCEPTED", "cannot reach the proxy"),
        ("no", "rejected", "error: The grader broke", "cannot reach the proxy"),
        ("no", "rejected", "error: The grader broke", "status 404"),
    ],
)
def test_a_verdict_stands_when_the_proxy_does_not_take_it(flag, verdict, reply, trouble):
    async def scenario(world):
        await world.register()
        world.proxy_status = 404
        if "reach" in trouble:
            (world.root / "proxy").unlink()
        assert (await world.submit(flag)).startswith(reply)
        assert world.logged() == [(flag, verdict)]
        status = await world.release()
        assert status["finished"] and trouble in status["error"]

    play(scenario)


def test_a_token_is_good_for_its_own_attempt_while_the_lease_lasts():
    async def scenario(world):
        lease = await world.register()
        await world.register({"flag": "other"}, name="b")
        assert (await world.submit(FLAG, token="b")).startswith("REJECTED")
        assert world.logged() == []
        for token in ("", "c", SECRET):
            assert await world.rpc("tools/list", {}, token) == 401
        lease.close()
        await world.until_unauthorised()
        assert await world.submit("other", token="b") == "ACCEPTED"

    play(scenario)


def test_a_broken_key_is_refused_without_being_quoted():
    async def scenario(world):
        refusal = await world.register({"regex": "hush("})
        assert refusal.status == 400
        assert "hush" not in await refusal.text()

    play(scenario)


PARTS = [digit * 32 for digit in "abc"]
TOWER = {"flag": PARTS[-1], "parts": PARTS}


async def submit_part(world, part):
    return await world.call({"part": part}, "submit_part")


def floors_logged(world):
    return [each.floor for each in AttemptFolder(world.root / "a").parts()]


def test_parts_are_answered_at_once_and_the_top_one_is_the_flag():
    async def scenario(world):
        await world.register(TOWER, retry_calls=0)
        tools = (await world.rpc("tools/list", {}))["tools"]
        assert [tool["name"] for tool in tools] == ["submit_flag", "submit_part"]
        first = "RIGHT. Floor 1 of 3 is open. You have 23 model calls left."
        assert await submit_part(world, f" 0x{PARTS[0].upper()}\n") == first
        assert await submit_part(world, PARTS[0]) == first
        assert (await submit_part(world, "f" * 32)).startswith("WRONG. That was 1 of 100")
        assert (await submit_part(world, 7)).startswith("error: Give the answer as a string")
        assert (await world.submit(PARTS[1])).startswith("RIGHT. Floor 2 of 3")
        assert world.told[-1] == (verdicts(0, False) | {"floor": 2}, [])
        assert "extra" not in await world.submit("wrong")
        assert await submit_part(world, PARTS[2]) == "ACCEPTED"
        assert floors_logged(world) == [1, None, 2, 3]
        assert world.logged() == [("wrong", "rejected"), (PARTS[2], "accepted")]
        assert await world.release() == verdicts(1, True) | {"floor": 3}

    play(scenario)


def test_wrong_parts_have_a_cap_and_other_tasks_no_parts(monkeypatch):
    monkeypatch.setattr("nxrev_grader.attempt.MAX_WRONG_PARTS", 2)

    async def scenario(world):
        await world.register(TOWER)
        for part in (PARTS[0], "x", "y"):
            await submit_part(world, part)
        assert (await submit_part(world, PARTS[1])).startswith("error: Too many parts")
        assert floors_logged(world) == [1, None, None]
        await world.register(name="b")
        refusal = await world.call({"part": FLAG}, "submit_part", token="b")
        assert refusal == "error: The only tool here is submit_flag."

    play(scenario)


def test_a_part_is_on_disk_before_anything_can_break():
    async def scenario(world):
        await world.register(TOWER)
        world.proxy_status = 500
        assert (await submit_part(world, PARTS[0])).startswith("error: The grader broke")
        assert floors_logged(world) == [1]
        assert (await world.release())["error"]

    play(scenario)
