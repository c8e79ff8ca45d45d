"""Where a sweep's attempts run."""

from typing import Protocol

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import ModelSettings
from nxrev_runner.attempt.execution import Observer, Plan, StoredResult
from nxrev_runner.interrupt import Interrupt


class NowhereToRunError(UsageError):
    """No job can run any more, so trying the others is futile."""


class Executor(Protocol):
    @property
    def capacity(self) -> int:
        """How many attempts fit at once: the default for `--jobs`."""

    async def check_model(self, model: ModelSettings) -> ModelSettings:
        """With what the upstream says of it filled in. Raises `UsageError` if it cannot run."""

    async def versions(self) -> dict[str, str]:
        """Of nxrev and the box's parts."""

    async def run(self, plan: Plan, interrupt: Interrupt, observer: Observer) -> StoredResult:
        """Raises only if nothing was spent or stored.

        That is `UsageError`, `HarnessError`, or after an interrupt `InterruptedSetupError`.
        """
