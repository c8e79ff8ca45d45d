"""Tell the user when a cost cap has nothing to go by."""

from collections.abc import Callable

from nxrev_core.records.attempt import Attempt
from nxrev_runner.attempt.ending import AttemptState
from nxrev_runner.attempt.execution import Observer

WARNING = (
    "warning: --max-cost has no effect, since the server reports no cost, and no prices or no "
    "tokens to estimate one from; limit the attempt with --max-calls"
)


class CapWatcher(Observer):
    """Only a first reply can show it: a server that lists no prices may still report costs."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._watching = self._priced = False

    def started(self, attempt: Attempt) -> None:
        self._watching = attempt.limits.max_cost is not None
        self._priced = attempt.model.prices is not None

    def watch(self, state: AttemptState) -> None:
        proxy = state.proxy
        estimated = self._priced and proxy.tokens.total
        if self._watching and proxy.counted and proxy.cost_usd is None and not estimated:
            self._watching = False
            self._warn(WARNING)
