"""The runner's side of the control routes in `nxrev_core.records.control`."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Generic, TypeVar

import httpx
from pydantic import BaseModel

from nxrev_core.errors import HarnessError, KeyRefusedError, UsageError
from nxrev_core.records.control import Registration
from nxrev_core.storage import store
from nxrev_core.text import one_line

Status = TypeVar("Status", bound=BaseModel)

# A lease that is silent for this long, some sixty heartbeats, has a dead service behind it.
SILENCE_SECONDS = 30
# Checking a model waits for the upstream, and closing an attempt for a checker.
ANSWER_SECONDS = 120


class ServiceClient:
    """One service. Any number of attempts can share it."""

    def __init__(self, name: str, socket: Path, secret: str, last_message: Callable[[str], str]):
        self.name = name
        self._last_message = last_message
        self._http = httpx.AsyncClient(
            # No TLS on a Unix socket, so no time spent on loading certificates.
            transport=httpx.AsyncHTTPTransport(
                uds=str(socket), verify=False, trust_env=False, limits=httpx.Limits()
            ),
            base_url=f"http://{name}",
            headers={"Authorization": f"Bearer {secret}", "Content-Type": "application/json"},
            timeout=ANSWER_SECONDS,
            trust_env=False,
        )

    async def aclose(self) -> None:
        await self._http.aclose()

    async def answers(self) -> bool:
        """Whether it is alive. Any status will do."""
        try:
            await self._http.get("/", timeout=SILENCE_SECONDS)
        except httpx.HTTPError:
            return False
        return True

    async def ask(self, method: str, path: str, body: BaseModel | None = None) -> bytes:
        content = None if body is None else store.encode(body)
        with self._as_harness_error():
            response = await self._http.request(method, path, content=content)
            await self._expect_success(response)
        return response.content

    @asynccontextmanager
    async def lease(
        self,
        attempt_id: str,
        registration: Registration,
        status_type: type[Status],
        changed: asyncio.Event,
    ) -> AsyncIterator["Lease[Status]"]:
        """The service serves the attempt until `Lease.close`, or until this block is left."""
        path = f"/attempts/{attempt_id}"
        request = self._http.build_request(
            "PUT", path, content=store.encode(registration), timeout=SILENCE_SECONDS
        )
        with self._as_harness_error():
            response = await self._http.send(request, stream=True)
        try:
            statuses = self._statuses(response, status_type)
            lease = Lease(self, path, await anext(statuses))
            following = asyncio.create_task(lease.follow(statuses, changed))
            try:
                yield lease
            finally:
                following.cancel()
                await asyncio.wait([following])
        finally:
            await response.aclose()

    async def _statuses(
        self, response: httpx.Response, status_type: type[Status]
    ) -> AsyncIterator[Status]:
        with self._as_harness_error():
            await self._expect_success(response)
            async for line in response.aiter_lines():
                yield store.decode(line, status_type)
        raise self._broken("ended the attempt's lease")

    async def _expect_success(self, response: httpx.Response) -> None:
        if response.is_success:
            return
        await response.aread()
        if response.status_code == httpx.codes.BAD_REQUEST:
            raise UsageError(response.text)
        if response.status_code == httpx.codes.FORBIDDEN:
            raise KeyRefusedError(response.text)
        raise self._broken(f"answered {response.status_code} ({one_line(response.text)})")

    @contextmanager
    def _as_harness_error(self) -> Iterator[None]:
        try:
            yield
        except httpx.TimeoutException:
            raise self._broken("went silent") from None
        except httpx.HTTPError:
            raise self._broken("died") from None

    def _broken(self, how: str) -> HarnessError:
        words = one_line(self._last_message(self.name)[-500:], 500)
        return HarnessError(
            f"the {self.name} {how}" + (f"; it last said: {words}" if words else "")
        )


class Lease(Generic[Status]):
    def __init__(self, client: ServiceClient, path: str, status: Status) -> None:
        self._client = client
        self._path = path
        self._closing = False
        self.status = status
        self.lost: str | None = None  # why the service no longer serves the attempt

    async def follow(self, statuses: AsyncIterator[Status], changed: asyncio.Event) -> None:
        try:
            async for status in statuses:
                if not self._closing:
                    self.status = status
                    changed.set()
        except (HarnessError, ValueError) as error:
            if not self._closing:
                self.lost = str(error)
                changed.set()

    async def close(self) -> None:
        """Return when the service's log is whole. `status` is then its last, or `lost` is set."""
        self._closing = True
        if self.lost:
            return
        try:
            answer = await self._client.ask("DELETE", self._path)
            self.status = store.decode(answer, type(self.status))
        except (HarnessError, UsageError, ValueError) as error:
            self.lost = str(error)
