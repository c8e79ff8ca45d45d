"""Start the services and boxes as containers."""

import json
import os
import secrets
import tarfile
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager
from functools import cached_property, partial
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from nxrev_core.errors import UsageError
from nxrev_core.logs import LOG_VARIABLE
from nxrev_core.records.control import SECRET_VARIABLE, Checked
from nxrev_core.storage import store
from nxrev_core.storage.cache import cache_dir
from nxrev_core.taskspec.answer import AnswerKey
from nxrev_core.text import one_line
from nxrev_runner.sandbox.base import Check, Services
from nxrev_runner.sandbox.child_process import child
from nxrev_runner.sandbox.docker import grading, images
from nxrev_runner.sandbox.docker.box import open_box
from nxrev_runner.sandbox.docker.engine import (
    Engine,
    client_environment,
    in_parallel,
    uninterrupted,
)
from nxrev_runner.sandbox.docker.project import Project, new_project
from nxrev_runner.sandbox.docker.services import (
    DockerServices,
    connected,
    linked_folders,
    loopback_addresses,
    service_user,
)
from nxrev_runner.sandbox.inside.toolbox import VERSIONS
from nxrev_runner.sandbox.inside.usage import MAX_CPUS
from nxrev_runner.sandbox.self_test import doctor_checks
from nxrev_runner.sandbox.temporary_folders import empty_runs_folder, socket_folder
from nxrev_runner.service_client import ServiceClient

# Older engines give a container no ::1. Only on demand: a kernel without IPv6 would refuse it.
_IPV6_LOOPBACK = "net.ipv6.conf.lo.disable_ipv6=0"


@contextmanager
def _preparing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(
            f"cannot prepare the images: {one_line(str(error))}; check Docker and {cache_dir()}"
        ) from None


class DockerBackend:
    name = "docker"

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say

    def obstacle(self) -> str | None:
        try:
            _ = self._engine
        except UsageError as error:
            return str(error)
        return None

    def checks(self) -> list[Check]:
        return doctor_checks(self)

    def prepare(self) -> dict[str, str]:
        engine = self._engine
        with _preparing():
            for image in self._images.values():
                image.ensure(engine, self._say)
            versions = self._tool_versions()
        platform = self._images["ghidra_mcp"].platform
        emulated = {"emulated": f"ghidra_mcp as {platform}"} if platform != engine.platform else {}
        return {**versions, "docker": engine.about["ServerVersion"], **emulated}

    @asynccontextmanager
    async def services(
        self, runs: Path, secret: str, urls: Iterable[str] = (), *, box_first: bool = False
    ) -> AsyncIterator[Services]:
        runs = runs.resolve()
        async with AsyncExitStack() as stack:
            variables = {"NXREV_RUNS": str(runs), SECRET_VARIABLE: secret}
            on_host = loopback_addresses(urls)
            if any(host == "::1" for host, _ in on_host):
                variables["NXREV_PROXY_SYSCTL"] = _IPV6_LOOPBACK
            project = await stack.enter_async_context(self._project(variables))
            sockets = stack.enter_context(socket_folder())
            start = ("up", "--detach", "--no-build", "proxy", "grader")
            up = partial(project.compose, *start, override=linked_folders(runs))
            templates, _ = await uninterrupted(in_parallel, project.templates, up)
            for name in ("proxy", "grader") if os.environ.get(LOG_VARIABLE) else ():
                follow = ["docker", "logs", "--follow", project.container(name)]
                await stack.enter_async_context(child(follow, client_environment()))
            await stack.enter_async_context(connected(project, "proxy", sockets / "proxy", on_host))

            async def reach_grader() -> None:
                await stack.enter_async_context(
                    connected(project, "grader", sockets / "grader", {})
                )

            if not box_first:
                await reach_grader()
            yield DockerServices(
                project, templates, runs, sockets, reach_grader if box_first else None
            )

    async def check_answers(
        self, questions: Mapping[AnswerKey, Sequence[str]]
    ) -> dict[AnswerKey, dict[str, Checked]]:
        async with self.lone_grader() as grader:
            return await grading.check_answers(grader, questions)

    @asynccontextmanager
    async def lone_grader(self) -> AsyncIterator[ServiceClient]:
        """The grader's image and container alone. It sees no run folder."""
        with _preparing():
            self._images["grader"].ensure(self._engine, self._say)
        async with AsyncExitStack() as stack:
            scratch, secret = stack.enter_context(socket_folder()), secrets.token_hex(32)
            runs = stack.enter_context(empty_runs_folder())
            variables = {"NXREV_RUNS": str(runs), SECRET_VARIABLE: secret}
            project = await stack.enter_async_context(self._project(variables))
            await uninterrupted(project.compose, "up", "--detach", "--no-build", "grader")
            await stack.enter_async_context(connected(project, "grader", scratch / "grader", {}))
            services = DockerServices(project, {}, runs, scratch)
            grader = ServiceClient("grader", services.grader_socket, secret, services.last_message)
            async with aclosing(grader):
                yield grader

    async def shell(
        self, handout: dict[str, Path], command: str | None, stdout: BinaryIO, stderr: BinaryIO
    ) -> int:
        self.prepare()
        async with self._project({}) as project:
            templates = await uninterrupted(project.templates)
            async with open_box(project, templates, handout, with_services=False) as box:
                return await box.converse(command, stdout, stderr)

    @cached_property
    def _engine(self) -> Engine:
        return Engine.find()

    @cached_property
    def _images(self) -> dict[str, images.Image]:
        return {name: images.Image.describe(name, self._engine) for name in images.NAMES}

    @asynccontextmanager
    async def _project(self, variables: dict[str, str]) -> AsyncIterator[Project]:
        settings = {
            **{f"NXREV_{name.upper()}_IMAGE": image.tag for name, image in self._images.items()},
            "NXREV_USER": service_user(self._engine),
            "NXREV_CPUS": str(min(MAX_CPUS, self._engine.limitable_cpus)),
        }
        with new_project(self._engine, settings | variables) as project:
            try:
                yield project
            finally:
                await uninterrupted(project.remove)

    def _tool_versions(self) -> dict[str, str]:
        """Read from the box's image once, since that takes a container."""
        api, tag = self._engine.api, self._images["runner"].tag
        kept = cache_dir() / "docker-images" / api.inspect_image(tag)["Id"].replace(":", "-")
        if not kept.is_file():
            container = api.create_container(tag)
            try:
                packed = BytesIO(b"".join(api.get_archive(container, VERSIONS)[0]))
            finally:
                api.remove_container(container)
            with tarfile.open(fileobj=packed) as archive:
                listing = archive.extractfile(Path(VERSIONS).name)
                assert listing
                kept.parent.mkdir(parents=True, exist_ok=True)
                store.write_atomically(kept, listing.read())
        versions: dict[str, str] = json.loads(kept.read_text())
        return versions
