"""The proxy's routes."""

import asyncio
import logging
import traceback
from pathlib import Path

import aiohttp
from aiohttp import web

from nxrev_core.records.attempt import ModelSettings
from nxrev_core.records.control import CostCap, ProxyRegistration, Upstream, Verdicts
from nxrev_core.storage import store
from nxrev_core.storage.folder import CALLS
from nxrev_proxy.chat.downstream import Downstream
from nxrev_proxy.cost_cap import CapBalance
from nxrev_proxy.ledger import Ledger
from nxrev_proxy.model_check import check_model
from nxrev_proxy.relay import Relay
from nxrev_service.leases import Leases, log_path
from nxrev_service.upstream.client import UpstreamClient

_log = logging.getLogger(__name__)


class Proxy:
    def __init__(self, runs: Path, session: aiohttp.ClientSession) -> None:
        self._runs, self._session = runs, session
        self._client = UpstreamClient(Upstream(), session)
        self._sweep_cap = CapBalance()
        self._leases = Leases(self._admit)

    def agent_app(self) -> web.Application:
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self._chat)
        return app

    def control_app(self, secret: str) -> web.Application:
        app = self._leases.control_app(secret)
        app.router.add_put("/upstream", self._set_upstream)
        app.router.add_put("/cost-cap", self._set_cost_cap)
        app.router.add_post("/models/check", self._check_model)
        app.router.add_put("/attempts/{id}/verdicts", self._hear_verdicts)
        return app

    def _admit(self, attempt_id: str, value: object) -> Ledger:
        registration = ProxyRegistration.model_validate(value)
        log = log_path(self._runs, registration, CALLS)
        return Ledger(attempt_id, registration, log, self._sweep_cap)

    async def _set_upstream(self, request: web.Request) -> web.Response:
        self._client = UpstreamClient(Upstream.model_validate(await request.json()), self._session)
        return web.json_response({})

    async def _set_cost_cap(self, request: web.Request) -> web.Response:
        self._sweep_cap.left = CostCap.model_validate(await request.json()).dollars_left
        return web.json_response({})

    async def _check_model(self, request: web.Request) -> web.Response:
        given = ModelSettings.model_validate(await request.json())
        model = await check_model(self._client, given, int(request.query.get("output", 0)))
        return web.Response(body=store.encode(model), content_type="application/json")

    async def _hear_verdicts(self, request: web.Request) -> web.Response:
        verdicts = Verdicts.model_validate(await request.json())
        ledger = self._leases.by_id(request.match_info["id"])
        if ledger is None:
            raise web.HTTPNotFound(text="the proxy does not serve this attempt")
        ledger.hear(verdicts)
        return web.Response(body=store.encode(ledger.status()))

    async def _chat(self, request: web.Request) -> web.StreamResponse:
        ledger = self._leases.by_token(request.headers.get("Authorization"))
        if ledger is None:
            error = {"code": 401, "message": "no open attempt has this token"}
            return web.json_response({"error": error}, status=401)
        agent = Downstream(request, ledger.registration.model.id)
        # A task of its own, so that closing the attempt can cut it and the agent still hears why.
        relay = asyncio.create_task(Relay(self._client, ledger, agent).serve(request))
        ledger.requests.add(relay)
        relay.add_done_callback(ledger.requests.discard)
        try:
            return await relay
        except asyncio.CancelledError:
            if agent.gone or not ledger.closed:
                raise
        except Exception as error:
            if not agent.gone:  # else it hung up in the middle of its request
                reason = self._client.safe_line(f"the proxy broke: {error!r}")
                _log.error("%s%s", "".join(traceback.format_tb(error.__traceback__)), reason)
                ledger.break_down(reason)
        return await agent.refuse()
