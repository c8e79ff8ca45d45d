"""What may be printed of a private task's attempt. Output ends up in logs and in mail from cron."""

from typing import TypeVar

from nxrev_core.records.attempt import Cause, Result
from nxrev_core.storage.folder import AttemptFolder
from nxrev_core.storage.store import DamagedFileError
from nxrev_core.transcript.masking import masker

HIDDEN = "[hidden: the task is private]"
# The other causes' messages are a server's words, which can quote the whole conversation.
_IN_OUR_WORDS = (Cause.HARNESS, Cause.ACCOUNT, Cause.INTERRUPTED, Cause.COST_LIMIT)

AnyResult = TypeVar("AnyResult", bound=Result)


def is_private(folder: AttemptFolder) -> bool:
    try:
        return folder.attempt().task.private
    except DamagedFileError:
        return True


def to_print(result: AnyResult, folder: AttemptFolder, *, show_answers: bool) -> AnyResult:
    """A rejected answer is hidden too, since it is often nearly right."""
    if show_answers or not is_private(folder):
        return result
    mask = masker([], [each.answer for each in result.submissions])
    message = result.message and (mask(result.message) if result.cause in _IN_OUR_WORDS else HIDDEN)
    hidden = tuple(each.model_copy(update={"answer": HIDDEN}) for each in result.submissions)
    return result.model_copy(update={"submissions": hidden, "message": message})
