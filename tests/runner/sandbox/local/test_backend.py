import asyncio

import pytest

from nxrev_core.errors import HarnessError
from nxrev_runner.sandbox import piped_box
from nxrev_runner.sandbox.base import InsideServer
from nxrev_runner.sandbox.local import backend


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["read never", "exit 1"])
def test_a_grader_that_does_not_start_beside_the_box_is_named(tmp_path, monkeypatch, ending):
    def child(command, environment):
        if "nxrev_grader" in command:
            command = ["/bin/sh", "-c", f"echo not today >&2; sleep 0.2; {ending}"]
        return real_child(command, environment)

    async def start():
        async with local.services(tmp_path, "secret", box_first=True) as services:
            for module in (backend, piped_box):
                monkeypatch.setattr(module, "START_SECONDS", 8)
            async with services.box({}, InsideServer()):
                pass

    real_child, local = backend.child, backend.LocalBackend(print)
    local.prepare()
    monkeypatch.setattr(backend, "child", child)
    with pytest.raises(HarnessError, match="the grader did not start: not today"):
        asyncio.run(start())
