"""Both ends of a lease: the services' `Leases` and the runner's client, over a real socket."""

import asyncio
import tempfile
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

import pytest

from nxrev_core.errors import HarnessError, UsageError
from nxrev_core.records.control import Registration, Verdicts
from nxrev_core.records.limits import Limits
from nxrev_runner import service_client
from nxrev_runner.service_client import ServiceClient
from nxrev_service import leases
from nxrev_service.leases import Leases, log_path
from nxrev_service.process import listening


class Served:
    def __init__(self, _, registration):
        self.registration = Registration.model_validate(registration)
        if self.registration.folder == "bad":
            raise UsageError("no such folder")
        self.changed, self.closed = asyncio.Event(), asyncio.Event()
        self.verdicts = Verdicts()

    def status(self):
        return self.verdicts

    async def close(self):
        await asyncio.sleep(0.01)
        self.verdicts = Verdicts(finished=True)
        self.closed.set()


@asynccontextmanager
async def service(secret="secret"):
    held = Leases(Served)
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "s")
        client = ServiceClient("grader", socket, secret, lambda _: "Traceback\nMemoryError")
        async with listening(held.control_app("secret"), socket), aclosing(client):
            yield held, client


def lease(client, name, changed=None):
    registration = Registration(folder=name, token=f"token-{name}", limits=Limits())
    return client.lease(name, registration, Verdicts, changed or asyncio.Event())


async def until(changed, condition):
    while not condition():
        changed.clear()
        await changed.wait()


def test_statuses_flow_and_closing_waits_for_the_log():
    async def main():
        changed = asyncio.Event()
        async with service() as (held, client), lease(client, "a", changed) as mine:
            served = held.by_token("Bearer token-a")
            served.verdicts = Verdicts(rejected=1)
            await until(changed, lambda: mine.status.rejected)
            await mine.close()
            assert served.closed.is_set()
            assert (mine.status.finished, mine.lost) == (True, None)
            assert held.by_token("Bearer token-a") is None

    asyncio.run(main())


def test_a_runner_that_leaves_loses_its_own_attempt_only():
    async def main():
        async with service() as (held, client), lease(client, "stays"):
            async with lease(client, "leaves"):
                served = held.by_id("leaves")
            await served.closed.wait()
            assert held.by_token("Bearer token-leaves") is None
            assert held.by_token("Bearer token-stays") is held.by_id("stays") is not None
            assert held.by_token(None) is None

    asyncio.run(main())


def test_a_lease_that_ends_is_reported_with_the_services_last_words():
    async def main():
        changed = asyncio.Event()
        async with service() as (_, client), lease(client, "a", changed) as mine:
            await client.ask("DELETE", "/attempts/a")
            await until(changed, lambda: mine.lost)
            return mine.lost

    assert asyncio.run(main()) == (
        "the grader ended the attempt's lease; it last said: Traceback MemoryError"
    )


def test_a_silent_lease_is_lost(monkeypatch):
    monkeypatch.setattr(leases, "HEARTBEAT_SECONDS", 60)
    monkeypatch.setattr(service_client, "SILENCE_SECONDS", 1)

    async def main():
        changed = asyncio.Event()
        async with service() as (_, client), lease(client, "a", changed) as mine:
            await until(changed, lambda: mine.lost)
            return mine.lost

    assert asyncio.run(main()).startswith("the grader went silent")


@pytest.mark.parametrize(
    ("secret", "name", "error", "words"),
    [
        ("wrong", "a", HarnessError, "401"),
        ("secret", "a", HarnessError, "registered already"),
        ("secret", "bad", UsageError, "^no such folder$"),
    ],
)
def test_refusals(secret, name, error, words):
    async def main():
        async with service(secret) as (_, client), lease(client, "a"), lease(client, name):
            pass

    with pytest.raises(error, match=words):
        asyncio.run(main())


@pytest.mark.parametrize("folder", ["..", "/", "missing"])
def test_a_log_stays_under_the_runs_directory(tmp_path, folder):
    with pytest.raises(UsageError):
        log_path(tmp_path, Registration(folder=folder, token="t", limits=Limits()), "log")
