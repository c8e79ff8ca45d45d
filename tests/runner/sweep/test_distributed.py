"""The Dask executor, on a real cluster with the real agent."""

import asyncio
import pickle
import signal
import socket
import sys
import threading
from contextlib import suppress
from dataclasses import replace

import pytest

from nxrev_core.errors import HarnessError, UsageError
from nxrev_core.records.attempt import ModelSettings
from nxrev_core.records.setup import Setup
from nxrev_core.storage import store
from nxrev_core.storage.folder import find_attempts
from nxrev_runner.attempt.execution import Observer, Plan
from nxrev_runner.attempt.live_status import read_status
from nxrev_runner.interrupt import Interrupt
from nxrev_runner.sweep.dask import cluster as connection
from nxrev_runner.sweep.dask import distributed, on_worker
from nxrev_runner.sweep.dask.mirror import Copy, attempt_in
from nxrev_tasks.library import find_task, prepare
from support.cluster import Cluster
from support.command import FLAG, KEY, wait_for, write_task
from support.records import attempt
from support.upstream import MODEL, Say, Tool, Upstream

pytestmark = pytest.mark.slow

LOOK = Say(tools=[Tool("bash", command="cat task/hello")])
SUBMIT = Say(tools=[Tool("grader_submit_flag", flag=FLAG)])


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_workers(1)
        yield cluster


@pytest.fixture
def plan(tmp_path):
    prepared = prepare(find_task(str(write_task(tmp_path / "hello"))), print)
    return Plan(Setup(model=ModelSettings(id=MODEL)), prepared)


def served_by(upstream, plan):
    model = ModelSettings(id=MODEL, base_url=upstream.url)
    return replace(plan, setup=Setup(model=model, agent="loop", decompiler="none"))


def opening(address, runs):
    return distributed.open_dask_executor(address, runs, "local", print)


def refusal(address, runs):
    async def enter():
        async with opening(address, runs):
            pass

    with pytest.raises(UsageError) as raised:
        asyncio.run(enter())
    assert "\n" not in str(raised.value)
    return str(raised.value)


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.05)


def test_a_slice_cuts_its_job_an_interrupt_stops_the_next_and_the_key_never_travels(
    cluster, plan, tmp_path, monkeypatch
):
    monkeypatch.delenv("NXREV_API_KEY", raising=False)
    travelled, ask, runs = [], connection.Cluster.ask, tmp_path / "runs"

    async def recording(self, *question):
        answer = await ask(self, *question)
        travelled.append(pickle.dumps((question, answer)))
        return answer

    monkeypatch.setattr(connection.Cluster, "ask", recording)

    async def scenario():
        async with opening(cluster.address, runs) as executor:
            served = served_by(upstream, plan)
            assert (await executor.check_model(served.model)).prices
            cut = await executor.run(replace(served, cost_slice=0.0015), Interrupt(), Observer())
            # As when Dask runs a task again.
            questions = (pickle.loads(each)[0] for each in travelled)
            caller, key = next(each[3:5] for each in questions if each[2] is on_worker.accept)
            await executor._cluster.client.submit(on_worker.run_job, caller.id, key)
            assert len(upstream.requests) == 2
            interrupt = Interrupt()
            running = asyncio.create_task(
                executor.run(replace(served, cost_slice=1), interrupt, Observer())
            )
            await until(lambda: len(upstream.requests) == 3 or running.done())
            await until(lambda: any(read_status(each.path) for each in find_attempts(runs)))
            interrupt.signal = signal.SIGINT
            return cut, await running

    with Upstream([LOOK, LOOK, Say(end="endless")], key=KEY) as upstream:
        cut, stopped = asyncio.run(scenario())
        asyncio.run(until(lambda: not upstream.open_streams))
    assert (cut.cause, cut.cost_usd, cut.lost_slice_usd) == ("account", 0.002, None)
    assert (stopped.cause, len(upstream.requests)) == ("interrupted", 3)
    assert "Nothing to see here." in upstream.requests[1].body["messages"][-1]["content"]
    assert b"Nothing to see here." in b"".join(travelled)
    assert KEY.encode() not in b"".join(travelled)
    assert not list(cluster.home.rglob("attempt.json"))


def test_what_a_worker_finished_unheard_is_fetched_and_not_paid_for_again(cluster, plan, tmp_path):
    gate, runs = threading.Event(), tmp_path / "runs"

    async def scenario():
        async with opening(cluster.address, runs) as executor:
            job = served_by(upstream, plan)
            running = asyncio.create_task(executor.run(job, Interrupt(), Observer()))
            await until(lambda: upstream.requests and list(find_attempts(runs)))
            gate.set()
            # Blocks the caller's loop, so that it hears no more.
            wait_for(lambda: list(cluster.home.rglob("result.json")))
            running.cancel()
            with suppress(asyncio.CancelledError):
                await running
        (folder,) = find_attempts(runs)
        assert not folder.finished
        distributed.fetch_orphans(cluster.address, runs, print)
        return folder.result()

    with Upstream([replace(SUBMIT, gate=gate), Say("Done.")], key=KEY) as upstream:
        assert asyncio.run(scenario()).outcome == "pass"


def test_a_worker_of_another_version_is_refused(tmp_path):
    (record := tmp_path / "old" / "nxrev-0.0.1.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Name: nxrev\nVersion: 0.0.1\n")
    with Cluster(tmp_path) as cluster, pytest.MonkeyPatch.context() as patch:
        patch.setattr(distributed, "JOIN_SECONDS", 0.2)
        assert "no usable worker; start `dask worker`" in refusal(cluster.address, tmp_path)
        cluster.add_workers(1, PYTHONPATH=str(record.parent))
        assert "has nxrev 0.0.1; install nxrev" in refusal(cluster.address, tmp_path)


def test_an_unreachable_scheduler_is_one_line(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.5)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert f"cannot reach the scheduler at {address}" in refusal(address, tmp_path)


@pytest.mark.parametrize("given", ["", "127.0.0.1", "http://127.0.0.1:1", "127.0.0.1:70000"])
def test_what_is_no_address_is_refused(given):
    with pytest.raises(UsageError, match="is no address"):
        connection.checked_address(given)


def test_without_the_extra_the_line_names_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "nxrev[dask]" in refusal("127.0.0.1:1", tmp_path)


@pytest.mark.parametrize("change", [{"id": "../../outside"}, {"id": "/tmp/x"}, {"repeat": 2}])
def test_a_worker_names_no_path_and_no_other_cell(plan, change):
    sound = attempt().model_copy(update={"id": "20260101T000000-abcdef", "model": plan.model})
    task = sound.task.model_copy(update={"id": "hello", "files": plan.prepared.hashes})
    sound = sound.model_copy(update={"task": task})
    assert attempt_in(Copy(store.encode(sound), {}), plan) == sound
    with pytest.raises(HarnessError, match="the worker sent"):
        attempt_in(Copy(store.encode(sound.model_copy(update=change)), {}), plan)


def test_a_job_that_does_not_start_is_taken_back_and_given_out_again(
    cluster, plan, tmp_path, monkeypatch
):
    monkeypatch.setattr(distributed, "TAKE_SECONDS", 0.5)
    said, interrupt = [], Interrupt()

    def set_status(name, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = False  # or it would resume by itself
        dask_worker.status = type(dask_worker.status)[name]

    async def scenario():
        async with distributed.open_dask_executor(
            cluster.address, tmp_path, "local", said.append
        ) as executor:
            await executor._cluster.client.run(set_status, "paused")
            job = served_by(upstream, plan)
            running = asyncio.create_task(executor.run(job, interrupt, Observer()))
            await until(lambda: said or running.done())
            await executor._cluster.client.run(set_status, "running")
            return await running

    with Upstream([SUBMIT], key=KEY) as upstream:
        assert asyncio.run(scenario()).outcome == "pass"
    assert "paused for memory" in said[0] and len(list(find_attempts(tmp_path))) == 1
