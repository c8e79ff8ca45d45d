"""`nxrev doctor`'s checks of the full Ghidra. They download nothing."""

import asyncio
import secrets
from collections.abc import Iterable, Iterator

from nxrev_core.errors import HarnessError, UsageError
from nxrev_runner.decompilers.ghidra import inside_server, installation, jdk
from nxrev_runner.sandbox.base import Backend, Check
from nxrev_runner.sandbox.temporary_folders import empty_runs_folder


def full_ghidra_checks(backends: Iterable[Backend]) -> Iterator[Check]:
    try:
        home = installation.find()
    except UsageError as error:
        yield Check("Ghidra", False, str(error))
        return
    to_come = f"{installation.PINNED.version} will be downloaded on first use"
    yield Check("Ghidra", True, str(home or to_come))
    try:
        java = jdk.find(installation.java_needed())
    except UsageError as error:
        yield Check("JDK", False, str(error))
        return
    yield Check("JDK", True, f"{jdk.version_of(java)}, in {java}")
    for backend in backends if home else ():
        try:
            yield Check(f"on {backend.name}", True, asyncio.run(_version_in_box(backend)))
        except (UsageError, HarnessError) as error:
            yield Check(f"on {backend.name}", False, str(error))


async def _version_in_box(backend: Backend) -> str:
    with empty_runs_folder() as runs:
        async with (
            backend.services(runs, secrets.token_hex()) as services,
            services.box({}, inside_server(print)) as box,
        ):
            return box.decompiler_version
