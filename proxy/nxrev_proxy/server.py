"""The proxy's routes."""

import asyncio
import traceback
from pathlib import Path

import aiohttp
from aiohttp import web

from nxrev_core.records.attempt import ModelSettings
from nxrev_core.records.control import CostCap, ProxyRegistration, Upstream, Verdicts
from nxrev_core.storage import store
from nxrev_core.storage.folder import CALLS
from nxrev_proxy import models
from nxrev_proxy.downstream import Downstream
from nxrev_proxy.ledger import Ledger
from nxrev_proxy.link import Link
from nxrev_proxy.purse import Purse
from nxrev_proxy.relay import Relay
from nxrev_service.leases import Leases, log_path


class Proxy:
    def __init__(self, runs: Path, session: aiohttp.ClientSession) -> None:
        self._runs, self._session = runs, session
        self._link = Link(session, Upstream())
        self._purse = Purse()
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

    def _admit(self, _: str, value: object) -> Ledger:
        registration = ProxyRegistration.model_validate(value)
        return Ledger(registration, log_path(self._runs, registration, CALLS), self._purse)

    async def _set_upstream(self, request: web.Request) -> web.Response:
        self._link = Link(self._session, Upstream.model_validate(await request.json()))
        return web.json_response({})

    async def _set_cost_cap(self, request: web.Request) -> web.Response:
        self._purse.left = CostCap.model_validate(await request.json()).dollars_left
        return web.json_response({})

    async def _check_model(self, request: web.Request) -> web.Response:
        model = await models.check(self._link, ModelSettings.model_validate(await request.json()))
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
        agent = Downstream(request, ledger.settings.model.id)
        # A task of its own, so that closing the attempt can cut it and the agent still hears why.
        relay = asyncio.create_task(Relay(self._link, ledger, agent).serve(request))
        ledger.requests.add(relay)
        relay.add_done_callback(ledger.requests.discard)
        try:
            return await relay
        except asyncio.CancelledError:
            if agent.gone or not ledger.closed:
                raise
        except Exception as error:
            if not agent.gone:  # else it hung up in the middle of its request
                traceback.print_tb(error.__traceback__)
                ledger.break_down(self._link.safe_line(f"the proxy broke: {error!r}"))
        return await agent.refuse()
