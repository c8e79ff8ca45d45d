"""The real command, proxy and grader inside the test's own process.

Starting three interpreters costs several times as much as a short attempt. The services still speak
over their sockets, and the box is the real one. What needs processes of its own, such as a signal,
a kill or the environment of a service, is tested with `support.command`.
"""

import asyncio
import io
import logging
import os
import subprocess
from contextlib import asynccontextmanager, chdir, redirect_stderr, redirect_stdout
from unittest import mock

from nxrev.main import invoke
from nxrev_grader.service import grading
from nxrev_proxy.server import Proxy
from nxrev_runner.sandbox.local.backend import LocalBackend, _LocalServices
from nxrev_runner.sandbox.temporary_folders import socket_folder
from nxrev_service.process import listening
from nxrev_service.upstream.client import new_session
from support.command import User


class _ServicesWithoutChildren(_LocalServices):
    def last_message(self, service):
        return ""


async def _serve(services, runs, secret, ready, stop):
    async with new_session() as session:
        proxy = Proxy(runs, session)
        async with (
            listening(proxy.agent_app(), services.sockets / "proxy/socket"),
            listening(proxy.control_app(secret), services.proxy_socket),
            grading(
                runs=runs,
                agent_socket=services.sockets / "grader/socket",
                control_socket=services.grader_socket,
                proxy_socket=services.proxy_socket,
                secret=secret,
            ),
        ):
            ready.set_result(None)
            await stop.wait()


@asynccontextmanager
async def _services(backend, runs, secret, urls=(), *, box_first=False):
    with socket_folder() as sockets:
        for name in ("proxy", "grader"):
            (sockets / name).mkdir()
        services = _ServicesWithoutChildren(backend, sockets, {}, None)
        ready, stop = asyncio.Future(), asyncio.Event()
        # In a task of their own, so that the runner's errors do not pass through them.
        serving = asyncio.create_task(_serve(services, runs.absolute(), secret, ready, stop))
        try:
            await asyncio.wait([ready, serving], return_when=asyncio.FIRST_COMPLETED)
            yield services
        finally:
            stop.set()
            await serving


def services_in_process():
    """While it lasts, the local back end starts no process for its services."""
    return mock.patch.object(LocalBackend, "services", _services)


class InProcessUser(User):
    """Only `start` makes a child process."""

    def nxrev(self, *arguments):
        out, err = io.StringIO(), io.StringIO()
        with (
            chdir(self.home),
            mock.patch.dict(os.environ, self.environment, clear=True),
            redirect_stdout(out),
            redirect_stderr(err),
            mock.patch.object(logging.root, "handlers", []),  # so that warnings reach `err`
            services_in_process(),
        ):
            status = invoke(list(map(str, arguments)))
        return subprocess.CompletedProcess(arguments, status, out.getvalue(), err.getvalue())
