"""Attempts that a service serves for as long as their runner holds the line."""

import asyncio
import hmac
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from pydantic import BaseModel

from nxrev_core.errors import KeyRefusedError, UsageError
from nxrev_core.records.control import HEARTBEAT_SECONDS, Registration
from nxrev_core.storage import store

MAX_CONTROL_BYTES = 64 << 20

_log = logging.getLogger(__name__)


class Served(Protocol):
    """A service's state for one attempt."""

    changed: asyncio.Event  # set it to send a status line ahead of the next heartbeat

    @property
    def registration(self) -> Registration: ...

    def status(self) -> BaseModel: ...

    async def close(self) -> None:
        """Stop serving, and return when the log is whole."""


ServedT = TypeVar("ServedT", bound=Served)


class Leases(Generic[ServedT]):
    def __init__(self, admit: Callable[[str, object], ServedT]) -> None:
        """`admit` takes an attempt's id and its registration as parsed JSON."""
        self._admit = admit
        self._by_id: dict[str, ServedT] = {}
        self._by_token: dict[str, ServedT] = {}
        self._closing: dict[str, asyncio.Task[None]] = {}

    def by_id(self, attempt_id: str) -> ServedT | None:
        return self._by_id.get(attempt_id)

    def by_token(self, authorization: str | None) -> ServedT | None:
        return self._by_token.get((authorization or "").removeprefix("Bearer "))

    def control_app(self, secret: str) -> web.Application:
        """The shared control routes. A service adds its own to the application."""
        app = web.Application(middlewares=[_guard(secret)], client_max_size=MAX_CONTROL_BYTES)
        app.router.add_put("/attempts/{id}", self._hold)
        app.router.add_delete("/attempts/{id}", self._release)
        app.on_shutdown.append(self._close_all)
        return app

    async def _hold(self, request: web.Request) -> web.StreamResponse:
        attempt_id, registration = request.match_info["id"], await request.json()
        if attempt_id in self._by_id:
            raise web.HTTPConflict(text="this attempt is registered already")
        served = self._admit(attempt_id, registration)
        self._by_id[attempt_id] = self._by_token[served.registration.token] = served
        _log.info("%s: opened", attempt_id)
        response = web.StreamResponse()
        try:
            await response.prepare(request)
            while attempt_id in self._by_id:
                served.changed.clear()
                await response.write(store.encode(served.status()))
                with suppress(TimeoutError):
                    async with asyncio.timeout(HEARTBEAT_SECONDS):
                        await served.changed.wait()
        except ConnectionError:
            pass  # the runner is gone
        finally:
            await self._close(attempt_id)
        return response

    async def _release(self, request: web.Request) -> web.Response:
        served = self._by_id.get(request.match_info["id"])
        await self._close(request.match_info["id"])
        if served is None:
            raise web.HTTPNotFound(text="the lease on this attempt was lost")
        return web.Response(body=store.encode(served.status()))

    async def _close(self, attempt_id: str) -> None:
        if served := self._by_id.pop(attempt_id, None):
            del self._by_token[served.registration.token]
            _log.info("%s: closing", attempt_id)
            served.changed.set()
            self._closing[attempt_id] = task = asyncio.create_task(served.close())
            task.add_done_callback(lambda _: self._closing.pop(attempt_id))
        if closing := self._closing.get(attempt_id):
            # A handler is cancelled when its client leaves; the log must be finished regardless.
            await asyncio.shield(closing)

    async def _close_all(self, _: web.Application) -> None:
        await asyncio.gather(*map(self._close, [*self._by_id, *self._closing]))


def log_path(runs: Path, registration: Registration, name: str) -> Path:
    folder = runs / registration.folder  # not resolved: a model's folder may be a link
    if (
        ".." in Path(registration.folder).parts
        or not folder.is_relative_to(runs)
        or not folder.is_dir()
    ):
        raise UsageError(f"{registration.folder} is no folder under the runs directory")
    return folder / name


def _guard(secret: str) -> Middleware:
    expected = f"Bearer {secret}".encode()

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, expected):
            raise web.HTTPUnauthorized(text="the control secret is wrong")
        try:
            return await handler(request)
        except KeyRefusedError as error:
            raise web.HTTPForbidden(text=str(error)) from None
        except UsageError as error:
            raise web.HTTPBadRequest(text=str(error)) from None

    return guard
