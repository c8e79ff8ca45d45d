"""The judges' latest verdicts on a run, kept for review: a foreign log has no audit.json."""

import hashlib
from contextlib import suppress
from pathlib import Path

from nxrev_audit.identity import run_key
from nxrev_audit.trace import Trace
from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Stored
from nxrev_core.records.audit import Lens
from nxrev_core.storage import store
from nxrev_core.storage.cache import cache_dir


class Verdict(Stored):
    solved: bool
    lens: Lens


def remember(trace: Trace, lens: Lens) -> None:
    folder = _root() / run_key(trace)
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{hashlib.sha256(lens.name.encode()).hexdigest()[:16]}.json"
    store.write_atomically(path, store.encode(Verdict(solved=trace.solved, lens=lens)))


def recall(trace: Trace) -> list[Lens]:
    found = []
    for path in (_root() / run_key(trace)).glob("*.json") if _root().is_dir() else ():
        with suppress(UsageError):  # judging again repairs it
            found.append(store.read_json(path, Verdict.model_validate))
    lenses = (each.lens for each in found if each.solved == trace.solved)
    return sorted(lenses, key=lambda lens: lens.name)


def _root() -> Path:
    return cache_dir() / "judges" / "verdicts"
