"""Measure how well LLM agents reverse-engineer programs that they may not run."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nxrev.signatures import takes_options
from nxrev_core.errors import UsageError
from nxrev_core.options import OPTIONS

if TYPE_CHECKING:
    from nxrev_runner.attempt.execution import StoredResult

__all__ = ["UsageError", "run"]


@takes_options(lambda name: OPTIONS[name].kind | None)
def run(
    *,
    model: str,
    task: str | int | os.PathLike[str],
    runs: str | os.PathLike[str] = "runs",
    backend: str = "auto",
    **options: Any,
) -> "StoredResult":
    """Run one attempt as `nxrev run` does, and return its result. None means the default.

    The result has the keys of `result.json` as attributes, and `path`, the attempt's folder.
    A fault is a result too. Bad input or set-up raises `UsageError`.
    """
    # Here, so that `import nxrev` and `nxrev --help` stay quick.
    from nxrev_runner.attempt.execution import Observer
    from nxrev_runner.attempt.setup import checked_options, setup_from
    from nxrev_runner.attempt.single import run_single

    setup = setup_from(model, checked_options(options))
    return run_single(
        setup,
        str(task) if isinstance(task, int) else os.fspath(task),
        Path(runs),
        backend,
        Observer(),
    )
