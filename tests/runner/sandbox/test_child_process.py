import asyncio
import os
import signal

from nxrev_runner.sandbox.child_process import child


def test_a_death_is_seen_though_a_grandchild_keeps_the_pipes_open():
    async def scenario():
        async with child(["/bin/sh", "-c", "sleep 60 & echo out of heap >&2"], {}) as dying:
            try:
                return await asyncio.wait_for(dying.death(), 30)
            finally:
                os.killpg(dying.process.pid, signal.SIGKILL)

    assert asyncio.run(scenario()) == "out of heap"
