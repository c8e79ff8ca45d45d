"""Which unfinished sweep a command without `--name` continues. No I/O and no clock."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta

from nxrev_core.records.attempt import Cause, Outcome
from nxrev_core.storage.sweeps import Cell, Entry, Sweep, scores

# Longer than a night, and well short of the day between two nightly starts.
SAME_NIGHT = timedelta(hours=12)


def open_cells(sweep: Sweep, entries: Sequence[Entry]) -> list[Cell]:
    scored = scores(entries)
    return [cell for cell in sweep.cells() if cell not in scored]


def runnable_cells(sweep: Sweep, entries: Sequence[Entry]) -> list[Cell]:
    """The open cells whose model and task worked when the sweep last tried them."""
    in_order = sorted(entries, key=lambda each: each.attempt.started_at)
    latest = {group: each for each in in_order for group in each.cell.groups}
    barred = {group for group, entry in latest.items() if entry.barred == group}
    return [
        cell
        for cell in open_cells(sweep, entries)
        if barred.isdisjoint(cell.groups) and {cell.model, cell.task}.isdisjoint(sweep.unusable)
    ]


def was_cut_short_tonight(sweep: Sweep, entries: Sequence[Entry], now: datetime) -> bool:
    """Whether the command that began it under its date should go on with it after midnight."""
    cells = runnable_cells(sweep, entries)
    if not cells or not re.fullmatch(r"\d{4}-\d\d-\d\d", sweep.name):
        return False
    if now - sweep.started_at < SAME_NIGHT:
        return True
    # A long sweep goes on only while it scores, and only for cells that it has not given up.
    scored_at = (
        each.attempt.started_at for each in entries if each.result.outcome is not Outcome.FAULT
    )
    failed = {each.cell for each in entries if each.result.cause is not Cause.INTERRUPTED}
    return any(now - moment < SAME_NIGHT for moment in scored_at) and bool(set(cells) - failed)


def can_finish(sweep: Sweep, entries: Sequence[Entry]) -> bool:
    """For `--resume`. Cells that failed again on a later night are taken to be lost."""
    failed_again = {
        each.cell
        for each in entries
        if each.attempt.started_at - sweep.started_at > SAME_NIGHT
        and each.result.cause not in (Cause.INTERRUPTED, Cause.ACCOUNT)
    }
    return bool(set(runnable_cells(sweep, entries)) - failed_again)
