"""Measure how well LLM agents reverse-engineer programs that they may not run."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nxrev.signatures import takes_options
from nxrev_core.errors import UsageError
from nxrev_core.options import OPTIONS

if TYPE_CHECKING:
    from nxrev_runner.attempt.execution import StoredResult

__all__ = ["UsageError", "load", "run"]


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


def load(
    runs: str | os.PathLike[str] = "runs", *, show_flags: bool = False, show_seeds: bool = False
) -> list[dict[str, Any]]:
    """One flat row for each finished attempt, oldest first, with the columns of the CSV export.

    `pandas.DataFrame` takes the list as it is. A folder without attempts raises `UsageError`.
    """
    from nxrev_core.storage.places import expanded
    from nxrev_report.attempts.disclosure import Disclosure
    from nxrev_report.pipeline import flat_rows

    disclosure = Disclosure(flags=show_flags, seeds=show_seeds)
    return flat_rows(expanded(os.fspath(runs)), disclosure, logging.getLogger(__name__).warning)
