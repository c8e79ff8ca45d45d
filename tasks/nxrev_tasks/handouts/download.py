"""One download, with retries and progress."""

import time
from collections.abc import Callable

from nxrev_core.taskspec.task import MAX_HANDOUT_BYTES
from nxrev_core.text import one_line

PAUSES = (0.3, 1.0)  # seconds before each further try
PROGRESS_SECONDS = 1.0
_SILENCE_SECONDS = 30
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


class DownloadError(Exception):
    """The cause alone; the caller knows the task, and so the fix."""


class _PassingError(DownloadError):
    """Another try may succeed."""


def get(url: str, say: Callable[[str], None]) -> bytes:
    say(one_line(f"downloading {url}"))
    for pause in PAUSES:
        try:
            return _get_once(url, say)
        except _PassingError as error:
            say(f"  {error}; trying again")
            time.sleep(pause)
    return _get_once(url, say)


def _get_once(url: str, say: Callable[[str], None]) -> bytes:
    import httpx  # slow to import, and needed once in a task's life

    content, told = bytearray(), time.monotonic()
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=_SILENCE_SECONDS) as response:
            if not response.is_success:
                kind = _PassingError if response.status_code in _PASSING_STATUSES else DownloadError
                raise kind(f"the server answered {response.status_code}")
            total = int(response.headers.get("content-length", 0))
            for chunk in response.iter_bytes():
                content += chunk
                if max(total, len(content)) > MAX_HANDOUT_BYTES:
                    raise DownloadError(f"the download is over {MAX_HANDOUT_BYTES >> 20} MiB")
                if time.monotonic() - told >= PROGRESS_SECONDS:
                    told, done = time.monotonic(), response.num_bytes_downloaded
                    say(f"  {done >> 10:,} KiB" + (f" ({done / total:.0%})" if total else ""))
    except httpx.TransportError as error:
        raise _PassingError(_cause(error)) from None
    # The last three come from the proxy and certificate settings in the environment.
    except (httpx.HTTPError, httpx.InvalidURL, ImportError, ValueError, OSError) as error:
        raise DownloadError(_cause(error)) from None
    return bytes(content)


def _cause(error: Exception) -> str:
    return one_line(str(error) or type(error).__name__, 150)
