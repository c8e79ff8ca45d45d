"""One attempt with services of its own: what `nxrev run` and `nxrev.run` do."""

import os
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager, suppress
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.records.setup import Setup
from nxrev_core.storage.privacy import mark_earlier_attempts
from nxrev_runner.agents import choose_agent
from nxrev_runner.attempt.execution import Observer, Plan, StoredResult, run_attempt
from nxrev_runner.attempt.model_access import upstream_for
from nxrev_runner.attempt.orphans import close_orphans
from nxrev_runner.attempt.reference import reference_script
from nxrev_runner.attempt.services import Harness, open_harness
from nxrev_runner.decompilers import preflight
from nxrev_runner.errors import describe
from nxrev_runner.interrupt import (
    Interrupt,
    InterruptedSetupError,
    deferring_signals,
    run_on_own_loop,
)
from nxrev_runner.sandbox import choose_backend
from nxrev_tasks.library import find_task, prepare, require_key


def run_single(
    setup: Setup, task_name: str, runs: Path, backend_name: str, observer: Observer
) -> StoredResult:
    # The quick checks first, so that a slip costs no download.
    task = find_task(task_name, needs_key=not setup.ungraded)
    if not setup.ungraded:
        require_key(task)
    upstream = upstream_for(setup.model)
    with runs_directory(runs) as runs:
        for orphan in close_orphans(runs):
            observer.say(f"closed attempt {orphan.id}, whose runner died: {orphan.outcome}")
        mark_earlier_attempts(runs, [task])
        backend = choose_backend(backend_name, observer.say, [choose_agent(setup.agent).name])
        prepared = prepare(task, observer.say)
        preflight.check_task(setup, prepared, observer.say)
        preflight.install([setup], observer.say)
        script = reference_script(prepared, setup) if setup.model.scripted else None
        plan = Plan(setup, prepared, script)
        opening = open_harness(backend, backend.prepare(), runs, upstream, box_first=True)
        with deferring_signals() as interrupt:
            return run_on_own_loop(lambda: _run(opening, plan, interrupt, observer))


async def _run(
    opening: AbstractAsyncContextManager[Harness],
    plan: Plan,
    interrupt: Interrupt,
    observer: Observer,
) -> StoredResult:
    stack = AsyncExitStack()
    try:
        async with interrupt.cancelling():
            harness = await stack.enter_async_context(opening)
        return await run_attempt(harness, plan, interrupt, observer)
    except UsageError:
        raise
    except InterruptedSetupError:
        raise KeyboardInterrupt from None
    except Exception as error:
        cause = describe(error)
        raise UsageError(f"the attempt could not start: {cause}; run `nxrev doctor`") from error
    finally:
        try:
            await stack.aclose()
        except Exception as error:  # too late to matter to the result
            observer.say(f"the services did not stop cleanly: {describe(error)}")


@contextmanager
def runs_directory(given: Path) -> Iterator[Path]:
    """Made if it is missing, and taken away again if nothing came of the run."""
    made: list[Path] = []
    try:
        try:
            runs = given.expanduser().resolve()
            made = [path for path in (runs, *runs.parents) if not path.exists()]
            runs.mkdir(parents=True, exist_ok=True)
        except (OSError, RuntimeError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise UsageError(f"cannot use {given}: {cause}; choose another --runs") from None
        if not os.access(runs, os.W_OK | os.X_OK):
            raise UsageError(f"cannot write to {runs}; choose another --runs")
        yield runs
    finally:
        for path in made:
            with suppress(OSError):
                path.rmdir()
