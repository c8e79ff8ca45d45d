"""Know a run again after it was moved or copied."""

import codecs
import hashlib

from nxrev_audit.trace import Trace
from nxrev_core.errors import UsageError
from nxrev_core.storage.folder import ATTEMPT


def is_own(trace: Trace) -> bool:
    return trace.format == "nxrev"


def run_key(trace: Trace) -> str:
    """From the log and not from the trace, which a later version may read differently."""
    path = trace.path / ATTEMPT if is_own(trace) else trace.path
    try:
        saved = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; check the path") from None
    plain = saved.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").strip()
    return hashlib.sha256(plain).hexdigest()
