import asyncio
import json

import pytest

from nxrev_runner.sandbox.base import Launch
from nxrev_runner.sandbox.piped_box import PipedBox


async def health_after(heartbeats):
    output = asyncio.StreamReader()
    for message in (*heartbeats, {"exit": 0, "stderr": ""}):
        output.feed_data(json.dumps(message).encode() + b"\n")
    box = PipedBox(output, len, asyncio.Future(), None)
    async for _ in box.run_agent(Launch((), {}, "")):
        pass
    return box.health()


@pytest.mark.parametrize(
    ("waits", "timeouts", "expected"),
    [([5, 30], 1, 30), ([5, 30], 0, 0), ([40] * 60 + [42], 1, 2)],
    ids=["crowded", "in time", "crowded long before"],
)
def test_the_wait_before_a_decompilers_timeout(waits, timeouts, expected):
    heartbeats = [{"alive": "decompiler", "cpu_wait": each, "timeouts": 0} for each in waits]
    heartbeats[-1]["timeouts"] = timeouts
    assert asyncio.run(health_after(heartbeats)).wait_before_timeout == expected
