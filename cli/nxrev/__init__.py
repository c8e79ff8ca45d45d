"""Measure how well LLM agents reverse-engineer programs that they may not run."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from nxrev_core.errors import UsageError

if TYPE_CHECKING:
    from nxrev_runner.attempt.execution import StoredResult

__all__ = ["UsageError", "run"]


def run(
    *,
    model: str,
    task: str | int | os.PathLike[str],
    runs: str | os.PathLike[str] = "runs",
    backend: str = "auto",
    base_url: str | None = None,
    max_calls: int | None = None,
    retry_calls: int | None = None,
    max_failed_calls: int | None = None,
    timeout: float | None = None,
    max_cost: float | None = None,
) -> "StoredResult":
    """Run one attempt as `nxrev run` does, and return its result. None means the default.

    The result has the keys of `result.json` as attributes, and `path`, the attempt's folder.
    A fault is a result too. Bad input or set-up raises `UsageError`, before anything is spent.
    """
    # Here, so that `import nxrev` and `nxrev --help` stay quick.
    import logging

    from nxrev.render.cost_cap import CapWatcher
    from nxrev_runner.attempt.options import limits_from, model_from
    from nxrev_runner.attempt.single import run_single

    limits = limits_from(
        max_calls=max_calls,
        retry_calls=retry_calls,
        max_failed_calls=max_failed_calls,
        timeout=timeout,
        max_cost=max_cost,
    )
    settings = model_from(model, base_url)
    observer = CapWatcher(logging.getLogger(__name__).warning)
    return run_single(
        settings,
        str(task) if isinstance(task, int) else os.fspath(task),
        limits,
        Path(runs),
        backend,
        observer,
    )
