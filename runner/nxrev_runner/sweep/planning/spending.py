"""What stored attempts took from a sweep's cost cap. Losing a file gives no money back."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from nxrev_core.records.attempt import Call, Prices, Result
from nxrev_core.rules.meter import charge, spent
from nxrev_core.storage import store
from nxrev_core.storage.folder import CALLS, AttemptFolder, find_attempts, new_attempt_id, path_part
from nxrev_core.storage.sweeps import Entry, Sweep


def spent_on(entries: Iterable[Entry]) -> float:
    costs = (
        max(spent(entry.folder.calls(), entry.attempt), _stated(entry.result)) for entry in entries
    )
    return round(sum(costs), 12)


def spent_on_damaged(
    sweep: Sweep, runs: Path, history: Sequence[Entry]
) -> Iterator[tuple[AttemptFolder, float]]:
    """The sweep's attempts that are not in `history`, each with what can be read of its cost."""
    whole = {entry.folder for entry in history}
    prices = {path_part(each.attempt.model.id): each.attempt.model.prices for each in history}
    placed = {
        AttemptFolder(path)
        for model in sweep.models
        for task in sweep.tasks
        for path in (runs / path_part(model.id) / path_part(task)).glob("*/")
    }
    began, _ = new_attempt_id(sweep.started_at).split("-")
    for folder in sorted({*find_attempts(runs), *placed} - whole, key=lambda each: each.path):
        try:
            attempt = folder.attempt()
        except store.DamagedFileError:
            # Only the folder's path is left to tell which sweep it belongs to.
            if folder in placed and folder.path.name >= began:
                yield folder, _salvaged(folder, prices.get(folder.path.parents[1].name))
        else:
            if attempt.sweep == sweep.name:
                yield folder, _salvaged(folder, attempt.model.prices)


def _salvaged(folder: AttemptFolder, prices: Prices | None) -> float:
    logged = stated = 0.0
    with suppress(store.DamagedFileError):
        for call in store.read_lines(folder.path / CALLS, Call.model_validate, skip_damaged=True):
            logged += charge(call, prices)
    with suppress(store.DamagedFileError):
        stated = _stated(folder.result())
    return max(logged, stated)


def _stated(result: Result) -> float:
    return max(result.reported_cost_usd or 0, result.lost_slice_usd or 0)
