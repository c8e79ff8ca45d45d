"""Which verdicts were given under a key that has changed since.

A revision is a hash of the key, so guesses at the flag could be tested against it. None is shown.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from nxrev_core.storage.folder import AttemptFolder
from nxrev_core.storage.store import DamagedFileError
from nxrev_report.attempts.row import AttemptRow


class _Grading(NamedTuple):
    at: float
    revision: str


def awaiting_rescore(rows: Sequence[AttemptRow]) -> Iterator[AttemptFolder]:
    """Of one task's attempts, oldest first, those that cannot be ranked with the latest."""
    scored = [row for row in rows if row.has_verdict]
    gradings = {row.folder: grading for row in scored if (grading := _grading(row))}
    if len({each.revision for each in gradings.values()}) < 2:
        return
    current = max(gradings.values()).revision
    ungraded: dict[str, list[AttemptFolder]] = defaultdict(list)
    outdated_models, current_began = set(), False
    for row in scored:
        if row.folder not in gradings:
            if not current_began:
                ungraded[row.attempt.model.name].append(row.folder)
        elif gradings[row.folder].revision == current:
            current_began = True
        else:
            outdated_models.add(row.attempt.model.name)
            yield row.folder
    # Attempts without an answer fail under any key. Alone, they would pull their model down.
    for model in outdated_models:
        yield from ungraded[model]


def revisions_differ(rows: Sequence[AttemptRow]) -> bool:
    """Whether one task's attempts were graded under several keys."""
    gradings = (_grading(row) for row in rows if row.has_verdict)
    return len({each.revision for each in gradings if each}) > 1


def _grading(row: AttemptRow) -> _Grading | None:
    if row.rescores:
        return _Grading(row.rescores[-1].rescored_at.timestamp(), row.rescores[-1].key_revision)
    grading = None
    with suppress(DamagedFileError):
        for each in row.folder.submissions() if row.result.submissions else ():
            grading = _Grading(each.submitted_at.timestamp(), each.key_revision)
    return grading
