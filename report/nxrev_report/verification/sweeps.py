"""A sweep's manifest, against its attempts. They keep their scores, which do not rest on it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from nxrev_core.records.attempt import Attempt
from nxrev_core.storage import store
from nxrev_core.storage.folder import ATTEMPT
from nxrev_core.storage.sweeps import MANIFEST, SWEEPS, Cell, Sweep
from nxrev_report.verification.findings import Finding, FindingKind, edited, mismatch, missing, note


def sweep_folder(runs: Path, name: str) -> Path:
    """In a bundle of several run folders, a name may begin with that of its own."""
    return runs / SWEEPS / name.replace("/", "--")


def check_sweep(folder: Path, scored: Sequence[Attempt]) -> Iterator[Finding]:
    """`scored` leaves out faults, since a model or a task that never worked may be replaced."""
    if not (folder / MANIFEST).exists():
        yield missing(MANIFEST)
        return
    try:
        sweep, is_edited = store.read_json(
            folder / MANIFEST, lambda raw: (Sweep.model_validate(raw), store.fails_checksum(raw))
        )
    except store.DamagedFileError:
        yield mismatch(MANIFEST, "is damaged; restore it from a copy")
        return
    if is_edited:
        yield edited(MANIFEST)
    if sweep_folder(folder.parents[1], sweep.name) != folder:
        yield mismatch(MANIFEST, "has another name than its folder")
    # Another sweep of this name may have been copied into the same run folder.
    scored = [each for each in scored if each.sweep_started_at in (None, sweep.started_at)]
    problems = Counter(filter(None, (_disagreement(sweep, each) for each in scored)))
    for what, count in problems.items():
        yield mismatch(MANIFEST, f"disagrees with {count:,} of its attempts on {what}", ATTEMPT)
    planned = len(sweep.each_setup()) * len(sweep.tasks) * sweep.repeats
    if (left := planned - len({Cell.of(each, each.task.id, each.repeat) for each in scored})) > 0:
        yield note(FindingKind.UNFINISHED, f"has no score for {left:,} of its {planned:,} cells")


def _disagreement(sweep: Sweep, attempt: Attempt) -> str | None:
    cell = Cell.of(attempt, attempt.task.id, attempt.repeat)
    setup = next(filter(cell.belongs_to, sweep.each_setup()), None)
    if setup is None:
        return "the models and variants"
    # A tower's own limits have no retry, and its condition has the user's.
    limits = attempt.condition.limits if attempt.condition else attempt.limits
    agrees = {
        "the tasks": cell.task in sweep.tasks,
        "the repeats": cell.repeat <= sweep.repeats,
        "the limits": limits == setup.limits,
        "the reasoning effort": attempt.model.reasoning_effort == setup.model.reasoning_effort,
    }
    return next((what for what, holds in agrees.items() if not holds), None)
