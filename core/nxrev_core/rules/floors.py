"""A tower's score: the highest floor whose part the grader accepted."""

from collections.abc import Sequence

from nxrev_core.records.attempt import Call, PartSubmission


def floor_calls(parts: Sequence[PartSubmission], calls: Sequence[Call]) -> tuple[int, ...]:
    """For each floor up to the score, the counted calls that it took to open it or a higher one."""
    starts = [call.started_at for call in calls if call.counted]
    used: list[int] = []
    for part in parts:
        so_far = sum(start <= part.submitted_at for start in starts)
        used += [so_far] * ((part.floor or 0) - len(used))
    return tuple(used)
