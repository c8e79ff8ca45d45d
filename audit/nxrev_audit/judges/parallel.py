"""Judge many runs at once, and give them back in their order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.pool import AsyncResult, ThreadPool

from nxrev_audit.judges import opinions
from nxrev_audit.judges.panel import Panel
from nxrev_audit.trace import Trace
from nxrev_core.records.audit import Audit

RUNS_AT_ONCE = 8
RUNS_IN_MEMORY = 64

Run = tuple[Trace, Audit]


def judged(
    panel: Panel, runs: Iterable[Run], total: int, say: Callable[[str], None]
) -> Iterator[Run]:
    """The cost is reported however it ends."""
    try:
        with panel:
            for number, run in enumerate(_in_parallel(panel, runs), 1):
                if number % 20 == 0:
                    say(f"judging: {number:,} of {total:,} runs")
                yield run
    finally:
        for line in panel.report():
            say(line)


def _in_parallel(panel: Panel, runs: Iterable[Run]) -> Iterator[Run]:
    def judge(trace: Trace, found: Audit) -> Run:
        return trace, opinions.added(found, panel.judge(trace, found.lenses[0].finding))

    waiting: deque[AsyncResult[Run]] = deque()
    # Not an executor, whose threads would keep Ctrl-C waiting for the calls in flight.
    with ThreadPool(RUNS_AT_ONCE) as pool:
        for run in runs:
            waiting.append(pool.apply_async(judge, run))
            if len(waiting) == RUNS_IN_MEMORY:
                yield waiting.popleft().get()
        while waiting:
            yield waiting.popleft().get()
