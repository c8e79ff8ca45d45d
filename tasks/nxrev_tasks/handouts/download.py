"""One download, with retries and progress."""

import time
from collections.abc import Callable
from typing import Any

from nxrev_core.taskspec.task import MAX_HANDOUT_BYTES
from nxrev_core.text import one_line

TRIES = 3
PAUSE_SECONDS = 1.0  # before a further try, unless the server asks for a longer one
LONGEST_PAUSE_SECONDS = 120
PROGRESS_SECONDS = 1.0
_SILENCE_SECONDS = 30
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


class TransferError(Exception):
    """The cause alone; the caller knows the task, and so the fix."""


class _PassingError(TransferError):
    """Another try may succeed."""

    def __init__(self, cause: str, pause: float = 0) -> None:
        super().__init__(cause)
        self.pause = max(pause, PAUSE_SECONDS)


def get(url: str, say: Callable[[str], None], limit: int | None = None) -> bytes:
    from tenacity import Retrying, retry_if_exception_type, stop_after_attempt

    def announce(state: Any) -> None:
        say(f"  {state.outcome.exception()}; trying again in {state.upcoming_sleep:.0f} s")

    def pause(state: Any) -> Any:
        return state.outcome.exception().pause

    say(one_line(f"downloading {url}"))
    retrying = Retrying(
        retry=retry_if_exception_type(_PassingError),
        stop=stop_after_attempt(TRIES),
        wait=pause,
        before_sleep=announce,
        reraise=True,
    )
    return retrying(_get_once, url, say, limit or MAX_HANDOUT_BYTES)


def _get_once(url: str, say: Callable[[str], None], limit: int) -> bytes:
    import httpx  # slow to import, and needed once in a task's life

    content, told = bytearray(), time.monotonic()
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=_SILENCE_SECONDS) as response:
            if not response.is_success:
                raise _refusal(response.status_code, response.headers.get("retry-after", "0"))
            total = int(response.headers.get("content-length", 0))
            for chunk in response.iter_bytes():
                content += chunk
                if max(total, len(content)) > limit:
                    raise TransferError(f"the download is over {limit >> 20} MiB")
                if time.monotonic() - told >= PROGRESS_SECONDS:
                    told, done = time.monotonic(), response.num_bytes_downloaded
                    say(f"  {done >> 10:,} KiB" + (f" ({done / total:.0%})" if total else ""))
    except httpx.TransportError as error:
        raise _PassingError(_cause(error)) from None
    # The last three come from the proxy and certificate settings in the environment.
    except (httpx.HTTPError, httpx.InvalidURL, ImportError, ValueError, OSError) as error:
        raise TransferError(_cause(error)) from None
    return bytes(content)


def _refusal(status: int, retry_after: str) -> TransferError:
    from urllib3.exceptions import InvalidHeader
    from urllib3.util import Retry

    cause = f"the server answered {status}" + (", a rate limit" if status == 429 else "")
    if status not in _PASSING_STATUSES:
        return TransferError(cause)
    try:
        pause = Retry().parse_retry_after(retry_after)  # seconds, or a date
    except InvalidHeader:
        pause = 0
    if pause > LONGEST_PAUSE_SECONDS:
        return TransferError(f"{cause}, and asks for a wait of {pause / 60:.0f} minutes")
    return _PassingError(cause, pause)


def _cause(error: Exception) -> str:
    return one_line(str(error) or type(error).__name__, 150)
