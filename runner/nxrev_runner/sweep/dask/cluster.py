"""A connection to a Dask scheduler, on which nothing waits for ever."""

import asyncio
import logging
import re
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from nxrev_core.errors import HarnessError, UsageError
from nxrev_core.text import one_line
from nxrev_runner.errors import describe

CONNECT_SECONDS = 10
WORKER_CHECK_SECONDS = 1


class WorkerLostError(HarnessError):
    pass


class Cluster:
    def __init__(self, client: Any) -> None:
        self.client = client

    async def workers(self) -> list[str]:
        if self.client.status != "running":
            raise WorkerLostError("the scheduler is gone")
        try:
            async with asyncio.timeout(3 * CONNECT_SECONDS):
                return sorted(await self.client.nthreads())
        except Exception as error:
            raise WorkerLostError(f"the scheduler is gone ({describe(error)})") from None

    async def ask(
        self, worker: str, seconds: float, function: Callable[..., Any], *arguments: object
    ) -> Any:
        """What `function` returns on that worker. An error that it returns is raised."""
        asking = asyncio.ensure_future(self._run(worker, function, arguments))
        try:
            async with asyncio.timeout(seconds):
                # Dask itself would go on dialling a dead worker for half a minute.
                while not (await asyncio.wait([asking], timeout=WORKER_CHECK_SECONDS))[0]:
                    if worker not in await self.workers():
                        raise WorkerLostError(f"worker {worker} was lost")
        except TimeoutError:
            raise WorkerLostError(f"worker {worker} gave no answer in {seconds:.0f} s") from None
        finally:
            asking.cancel()
        answer = asking.result()
        if isinstance(answer, UsageError | HarnessError):
            raise type(answer)(one_line(f"{answer} (on worker {worker})", 1000))
        return answer

    async def _run(
        self, worker: str, function: Callable[..., Any], arguments: tuple[object, ...]
    ) -> Any:
        try:
            return (await self.client.run(function, *arguments, workers=[worker]))[worker]
        except ImportError:
            raise
        except Exception as error:
            raise WorkerLostError(f"worker {worker} was lost ({describe(error)})") from None


def checked_address(given: str) -> str:
    address = given.strip().rstrip("/").lower()
    found = re.fullmatch(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[0-9a-f:.]+\]):(\d{1,5})", address)
    if not found or not 0 < int(found[1]) < 65536:
        raise UsageError(
            f"--scheduler '{one_line(given, 60)}' is no address; "
            "give one such as tcp://127.0.0.1:8786 or tls://host:8786"
        )
    return address


def require_encryption(given: str, task: str) -> None:
    """A job holds the handout and the answer key."""
    if not re.match(r"tls://|(tcp://)?(127(\.\d+){3}|localhost|\[::1\]):", checked_address(given)):
        raise UsageError(
            f"task {task} is private, and its key would cross the network unencrypted; "
            "give --scheduler a tls:// address (see docs/cluster.md)"
        )


@asynccontextmanager
async def connect(given: str) -> AsyncIterator[Cluster]:
    address = checked_address(given)
    try:
        import distributed
    except ImportError:
        install = f"{sys.executable} -m pip install 'nxrev[dask]'"
        raise UsageError(f"--scheduler needs Dask; run `{install}`") from None
    # Whatever Dask would log here, with a traceback, is also raised to us.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    client_type: Any = distributed.Client
    try:
        client = client_type(
            address, asynchronous=True, timeout=CONNECT_SECONDS, set_as_default=False
        )
        await asyncio.wait_for(client, 2 * CONNECT_SECONDS)
    except Exception as error:
        raise UsageError(
            f"cannot reach the scheduler at {address} ({describe(error)}); "
            "start `dask scheduler` there, or check the address and the TLS settings"
        ) from None
    try:
        yield Cluster(client)
    finally:
        with suppress(Exception):
            await asyncio.wait_for(client.close(), CONNECT_SECONDS)
