"""`nxrev review`: the terminal's side of the dialogue."""

import sys
from collections.abc import Sequence
from pathlib import Path

from nxrev.render.terminal import say, tell
from nxrev_audit import pipeline
from nxrev_audit.formats import find_logs
from nxrev_core.errors import UsageError
from nxrev_core.storage.places import expanded


def review(paths: Sequence[Path], *, blind: bool, seed: int, again: bool) -> None:
    logs = list(find_logs(map(expanded, paths)))
    if not pipeline.review(logs, _ask, tell, say, blind_seed=seed if blind else None, again=again):
        names = ", ".join(map(str, paths))
        raise UsageError(f"there is no run to review in {names}; give a run folder or a log")


def _ask(prompt: str) -> str:
    if sys.stdin is None:
        raise EOFError
    if sys.stdin.isatty():
        tell(prompt, end="")
    line = sys.stdin.buffer.readline()
    if not line:
        raise EOFError
    return line.decode(sys.stdin.encoding, errors="replace")
