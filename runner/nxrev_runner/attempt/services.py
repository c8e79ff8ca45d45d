"""The proxy and the grader of one command, which all its attempts share."""

import secrets
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from nxrev_core.api_keys import OPENROUTER_URL
from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import ModelSettings
from nxrev_core.records.control import Batch, BatchVerdicts, CostCap, Upstream
from nxrev_core.storage import store
from nxrev_core.taskspec.answer import AnswerKey
from nxrev_runner.decompilers.base import Decompiler
from nxrev_runner.decompilers.external.server import chosen_command
from nxrev_runner.sandbox.base import Backend, Box, Services
from nxrev_runner.service_client import ServiceClient


@dataclass(frozen=True)
class Harness:
    runs: Path
    backend: str
    versions: dict[str, str]
    services: Services
    proxy: ServiceClient
    grader: ServiceClient

    @asynccontextmanager
    async def box(self, handout: dict[str, Path], decompiler: Decompiler) -> AsyncIterator[Box]:
        """A checked box, with a fresh server of that decompiler."""
        async with decompiler.start(handout) as server, self.services.box(handout, server) as box:
            yield box

    async def check_model(self, model: ModelSettings, output_limit: int = 0) -> ModelSettings:
        """With what the upstream says of it filled in. Raises `UsageError` if it cannot run."""
        if model.scripted:
            return model
        filled_in = await self.proxy.ask("POST", f"/models/check?output={output_limit}", model)
        return store.decode(filled_in, ModelSettings)

    async def try_checker(self, key: AnswerKey) -> None:
        """Raises `UsageError` unless the grader can isolate and run the key's checker, if any."""
        if key.checker:
            wrong_answer = Batch(key=key.model_dump(), answers=("this is not the answer",))
            reply = store.decode(
                await self.grader.ask("POST", "/check", wrong_answer), BatchVerdicts
            )
            if problem := reply.checked[0].message:
                raise UsageError(f"{problem}; correct that, or use another --backend")

    async def set_cost_cap(self, dollars_left: float) -> None:
        """Once all attempts together have spent this much more, no further call starts."""
        await self.proxy.ask("PUT", "/cost-cap", CostCap(dollars_left=dollars_left))


@asynccontextmanager
async def open_harness(
    backend: Backend,
    box_versions: dict[str, str],
    runs: Path,
    upstream: Upstream | None,
    *,
    box_first: bool = False,
) -> AsyncIterator[Harness]:
    chosen_command()  # a slip in it is refused once, and not by each attempt
    secret = secrets.token_urlsafe(32)
    urls = [upstream.base_url or OPENROUTER_URL, *upstream.proxies.values()] if upstream else []
    async with backend.services(runs, secret, urls, box_first=box_first) as services:
        proxy = ServiceClient("proxy", services.proxy_socket, secret, services.last_message)
        grader = ServiceClient("grader", services.grader_socket, secret, services.last_message)
        async with aclosing(proxy), aclosing(grader):
            if upstream is not None:
                await proxy.ask("PUT", "/upstream", upstream)
            versions = {"nxrev": version("nxrev"), **box_versions}
            yield Harness(runs, backend.name, versions, services, proxy, grader)
