"""Faults of ours that no real box gives on demand: real services, and a stand-in for the box."""

import asyncio
import errno
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import ModelSettings
from nxrev_core.records.control import ScriptedTurn
from nxrev_core.records.setup import Setup
from nxrev_core.storage import store
from nxrev_core.storage.folder import AttemptFolder
from nxrev_runner.attempt.execution import Observer, Plan, run_attempt
from nxrev_runner.attempt.services import open_harness
from nxrev_runner.interrupt import Interrupt
from nxrev_runner.sandbox import choose_backend
from nxrev_runner.sandbox.base import BoxHealth, Exit
from nxrev_tasks.library import find_task, prepare
from support.command import write_task

pytestmark = pytest.mark.slow


class StandIn:
    decompiler_version, decompiler_tools = "none", ()

    def __init__(self, *items, death=None, on_close=None):
        self.items, self.death, self.on_close = items, death, on_close
        self.closed = False

    @asynccontextmanager
    async def box(self, *_):
        try:
            yield self
        finally:
            self.closed = True
        if self.on_close:
            raise self.on_close

    async def run_agent(self, _):
        for item in self.items:
            if isinstance(item, Exception):
                raise item
            yield item
        if self.death:
            await asyncio.Event().wait()

    def health(self):
        return BoxHealth()

    async def failure(self):
        return self.death or await asyncio.Event().wait()


@pytest.fixture(scope="module")
def run(tmp_path_factory, backend):
    """Runs one attempt for each box, all at once over one proxy and one grader."""
    home = tmp_path_factory.mktemp("attempts")
    prepared = prepare(find_task(str(write_task(home / "hello"))), print)
    plan = Plan(Setup(model=ModelSettings(id="m", scripted=True)), prepared, (ScriptedTurn(),))
    (home / "runs").mkdir()
    opening = open_harness(choose_backend(backend, print), {}, home / "runs", None)

    async def together(boxes):
        for box in boxes:
            box.admit = harness.services.admit
        harnesses = [replace(harness, services=box) for box in boxes]
        attempts = (run_attempt(each, plan, Interrupt(), Observer()) for each in harnesses)
        return await asyncio.gather(*attempts)

    with asyncio.Runner() as loop:
        harness = loop.run(opening.__aenter__())
        yield lambda *boxes: loop.run(together(boxes))
        loop.run(opening.__aexit__(None, None, None))


def test_whatever_breaks_in_the_box_is_a_stored_fault_with_its_reason(run):
    error = {"type": "error", "error": {"data": {"message": "no such model"}}}
    boxes = {
        "the decompiler died": StandIn(death="the decompiler died"),
        "KeyError: 'part'": StandIn({"type": "text"}, KeyError("part")),
        "status -9: Killed": StandIn(Exit(-9, "Killed")),
        "status 1: no such model": StandIn(error, Exit(1, "")),
        "did not say how": StandIn(),
        "did not close: OSError: busy": StandIn(Exit(0, ""), on_close=OSError("busy")),
    }
    for (reason, box), result in zip(boxes.items(), run(*boxes.values()), strict=True):
        assert (result.outcome, result.cause, box.closed) == ("fault", "harness", True)
        assert reason in result.message
        assert AttemptFolder(result.path).result().message == result.message


def full_disk(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_full_disk_in_mid_attempt_is_a_fault(run, monkeypatch):
    monkeypatch.setattr(store, "append", full_disk)
    (result,) = run(StandIn({"type": "text"}, Exit(0, "")))
    assert (result.outcome, result.cause) == ("fault", "harness")
    assert "No space left" in result.message
    assert not AttemptFolder(result.path).finished


def test_a_full_disk_at_the_start_leaves_no_folder(run, monkeypatch):
    tried = []
    monkeypatch.setattr(
        store, "write_atomically", lambda path, _: tried.append(path) or full_disk()
    )
    box = StandIn()
    with pytest.raises(UsageError, match="No space left"):
        run(box)
    assert box.closed
    assert not tried[0].parent.exists()
