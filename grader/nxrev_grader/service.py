"""The grader as a service: its two sockets, and its line to the proxy."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from urllib.parse import quote

import aiohttp
from aiohttp import web
from pydantic import ValidationError

from nxrev_core.errors import HarnessError, UsageError
from nxrev_core.records.control import (
    Batch,
    BatchVerdicts,
    GraderRegistration,
    ProxyStatus,
    Verdicts,
)
from nxrev_core.storage import store
from nxrev_core.storage.folder import SUBMISSIONS
from nxrev_core.taskspec.answer import AnswerKey
from nxrev_grader.attempt import GradedAttempt
from nxrev_grader.checking import check
from nxrev_grader.tool import serving_agents
from nxrev_service.leases import Leases, log_path
from nxrev_service.process import listening

PROXY_SECONDS = 10


@asynccontextmanager
async def grading(
    *, runs: Path, agent_socket: Path, control_socket: Path, proxy_socket: Path, secret: str
) -> AsyncIterator[None]:
    proxy = aiohttp.ClientSession(
        "http://proxy",
        connector=aiohttp.UnixConnector(str(proxy_socket), force_close=True),
        headers={"Authorization": f"Bearer {secret}"},
        timeout=aiohttp.ClientTimeout(total=PROXY_SECONDS),
    )

    def admit(attempt_id: str, body: object) -> GradedAttempt:
        try:
            registration = GraderRegistration.model_validate(body)
            given = registration.answer
            key = None if given is None else AnswerKey.model_validate(given)
        except ValidationError:  # its text would quote the key
            raise UsageError(
                "the grader cannot read the registration; use one version of nxrev throughout"
            ) from None
        log = log_path(runs, registration, SUBMISSIONS)
        return GradedAttempt(registration, key, log, partial(_tell, proxy, attempt_id))

    leases = Leases(admit)
    control = leases.control_app(secret)
    control.router.add_post("/check", _check_batch)
    # The control socket comes last, since it is the sign that the grader is ready.
    async with (
        proxy,
        serving_agents(leases, agent_socket),
        listening(control, control_socket),
    ):
        yield


async def _check_batch(request: web.Request) -> web.Response:
    try:
        batch = store.decode(await request.read(), Batch)
        key = AnswerKey.model_validate(batch.key)
    except ValueError:  # its text would quote the key
        raise UsageError(
            "the grader cannot read the answers; use one version of nxrev throughout"
        ) from None
    checked = [await asyncio.to_thread(check, key, answer) for answer in batch.answers]
    return web.Response(body=store.encode(BatchVerdicts(checked=tuple(checked))))


async def _tell(proxy: aiohttp.ClientSession, attempt_id: str, verdicts: Verdicts) -> ProxyStatus:
    route = f"/attempts/{quote(attempt_id, safe='')}/verdicts"
    try:
        async with proxy.put(route, json=verdicts.model_dump()) as response:
            if not response.ok:
                raise HarnessError(f"the proxy refused a verdict with status {response.status}")
            return store.decode(await response.read(), ProxyStatus)
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        raise HarnessError(f"the grader cannot reach the proxy: {type(error).__name__}") from None
