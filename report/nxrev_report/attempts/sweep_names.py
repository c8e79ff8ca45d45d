"""One name for each sweep, where several people's run folders are read together."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from nxrev_core.storage.sweeps import Sweep, read_sweeps
from nxrev_report.attempts.row import AttemptRow


class _SweepKey(NamedTuple):
    name: str
    origin: datetime | Path  # when it began, or else the run folder that holds it


def named_apart(
    runs: Path, rows: Sequence[AttemptRow], damaged: Callable[[str], None]
) -> tuple[list[AttemptRow], list[Sweep]]:
    """The rows, and the manifests of their run folders, with namesakes among the sweeps renamed."""
    swept = {row.folder: row.folder.run_folder(runs) for row in rows if row.attempt.sweep}
    manifests = {
        (folder, sweep.name): sweep
        for folder in sorted({runs, *swept.values()})
        for sweep in read_sweeps(folder, damaged)
    }
    keys = {}
    folders: dict[_SweepKey, Path] = {}
    for row in rows:
        if name := row.attempt.sweep:
            folder = swept[row.folder]
            manifest = manifests.get((folder, name))
            began = row.attempt.sweep_started_at or (manifest and manifest.started_at)
            keys[row.folder] = key = _SweepKey(name, began or folder)
            folders.setdefault(key, folder.relative_to(runs))
    names = _names(folders)

    def renamed(row: AttemptRow) -> AttemptRow:
        if row.folder not in keys or (name := names[keys[row.folder]]) == row.attempt.sweep:
            return row
        return replace(row, attempt=row.attempt.model_copy(update={"sweep": name}))

    in_use, sweeps = set(names.values()), {}
    for sweep in manifests.values():
        key = _SweepKey(sweep.name, sweep.started_at)
        if key in names or sweep.name not in in_use:
            sweeps[key] = sweep.model_copy(update={"name": names.get(key, sweep.name)})
    return list(map(renamed, rows)), list(sweeps.values())


def _names(folders: dict[_SweepKey, Path]) -> dict[_SweepKey, str]:
    """`alice/nightly`; or with its start, if two run folders were copied into one."""
    namesakes = Counter(key.name.casefold() for key in folders)
    names = {
        key: f"{folder}/{key.name}" if namesakes[key.name.casefold()] > 1 else key.name
        for key, folder in folders.items()
    }
    clashes = Counter(name.casefold() for name in names.values())
    for key, name in names.items():
        if clashes[name.casefold()] > 1 and isinstance(key.origin, datetime):
            began = key.origin.astimezone(UTC)
            names[key] = f"{name.removeprefix('./')}@{began:%Y%m%dT%H%M%S.%f}"[:-3]
    return names
