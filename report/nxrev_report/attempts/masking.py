"""What an attempt's text may show of its answers."""

from collections.abc import Sequence
from functools import cache

from nxrev_core.records.attempt import Verdict
from nxrev_core.storage.store import DamagedFileError
from nxrev_core.transcript import masking
from nxrev_core.transcript.conversation import transcript
from nxrev_core.transcript.masking import Mask
from nxrev_core.transcript.part_masking import part_masker
from nxrev_core.transcript.steps import Draft, flatten, text_at
from nxrev_report.attempts.row import AttemptRow

PRIVATE_MASK = "[PRIVATE]"


def masker(row: AttemptRow, show_flags: bool) -> Mask:
    """Hides flags and submissions in any text of the attempt, and all text of a private task."""

    @cache
    def from_logs() -> Mask:
        try:
            entries = transcript(row.folder.calls(), row.folder.agent_log())
        except DamagedFileError:  # its messages can still be masked, by its result
            entries = []
        prompt, steps = flatten(entries, row.attempt.prompt)
        return masker_of_steps(row, show_flags, prompt, steps.drafts)

    # Most rows of a table have no text to mask, and their logs stay unread.
    return lambda text: text and from_logs()(text)


def masker_of_steps(
    row: AttemptRow, show_flags: bool, prompt: str, drafts: Sequence[Draft]
) -> Mask:
    """The same, for a caller that has read the logs."""
    if row.attempt.task.private:
        return lambda text: text and PRIVATE_MASK
    if show_flags:
        return row.hidden.in_text
    graded = row.result.submissions
    flags = {each.answer for each in graded if each.verdict is Verdict.ACCEPTED}
    flags |= row.task_flags
    if row.audit:
        flags |= {text_at(span, prompt, drafts) for span in row.audit.flag_spans}
    # A call past the last allowed submission was never graded, and may well hold the flag.
    answers = {each.answer for each in graded} | {step.submitted or "" for step in drafts}
    mask = masking.masker(sorted(flags), sorted(answers), row.attempt.task.flag_format)
    parts = part_masker(answers) if row.attempt.task.floors else str
    return lambda text: row.hidden.in_text(mask(parts(text)))
