"""The judges' part of `nxrev audit`."""

from collections import deque
from collections.abc import Container, Iterable, Iterator, Sequence
from multiprocessing.pool import AsyncResult, ThreadPool

from nxrev.render.terminal import say
from nxrev_audit import auditing
from nxrev_audit.judges.agreement import between_lenses
from nxrev_audit.judges.panel import Panel
from nxrev_audit.trace import Trace
from nxrev_core.api_keys import OPENROUTER_VARIABLE, is_openrouter
from nxrev_core.errors import UsageError
from nxrev_core.records.audit import Audit
from nxrev_runner.attempt.options import checked_base_url, find_key, model_from

RUNS_AT_ONCE = 8
RUNS_IN_MEMORY = 64

Run = tuple[Trace, Audit]


def panel_for(
    judges: Sequence[str], base_url: str | None, private_tasks: Container[str] = ()
) -> Panel:
    models = [model_from(judge, base_url) for judge in judges]
    if any(model.scripted for model in models):
        raise UsageError("the scripted model cannot judge; give --judge a model id")
    root = checked_base_url(base_url)
    if (key := find_key(root)) is None and is_openrouter(root):
        raise UsageError(f"no API key; set {OPENROUTER_VARIABLE} in the environment or in .env")
    return Panel([model.id for model in models], root, key, say, private_tasks)


def judged(panel: Panel, runs: Iterable[Run], total: int, *, say_agreement: bool) -> Iterator[Run]:
    """In their order. The cost is reported however it ends."""
    audits = []
    try:
        with panel:
            for trace, found in _in_parallel(panel, runs):
                audits.append(found)
                if len(audits) % 20 == 0:
                    say(f"judging: {len(audits):,} of {total:,} runs")
                yield trace, found
        for line in between_lenses(audits) if say_agreement else ():
            say(line)
    finally:
        for line in panel.report():
            say(line)


def _in_parallel(panel: Panel, runs: Iterable[Run]) -> Iterator[Run]:
    def judge(trace: Trace, found: Audit) -> Run:
        return trace, auditing.with_judges(found, panel.judge(trace, found.lenses[0].finding))

    waiting: deque[AsyncResult[Run]] = deque()
    # Not an executor, whose threads would keep Ctrl-C waiting for the calls in flight.
    with ThreadPool(RUNS_AT_ONCE) as pool:
        for run in runs:
            waiting.append(pool.apply_async(judge, run))
            if len(waiting) == RUNS_IN_MEMORY:
                yield waiting.popleft().get()
        while waiting:
            yield waiting.popleft().get()
