"""Any exception as one line for the user."""

import errno
import logging
import traceback

from nxrev_core.errors import HarnessError, UsageError
from nxrev_core.text import one_line

_log = logging.getLogger(__name__)


def describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return "the disk is full (No space left on device); make room, or choose another --runs"
    # Only where it was raised: the caller decides whether its message may be printed.
    _log.debug("%s at\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    ours = isinstance(error, HarnessError | UsageError)
    return one_line(str(error) if ours else f"{type(error).__name__}: {error}", 1000)
