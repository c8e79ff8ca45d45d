"""The judges' latest opinions on other harnesses' logs, which have no audit.json to hold them."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress

from nxrev_audit.trace import Trace, run_key
from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Stored
from nxrev_core.records.audit import Audit, Opinion
from nxrev_core.storage import store
from nxrev_core.storage.cache import cache_dir
from nxrev_core.storage.places import data_folder


class StoredOpinion(Stored):
    solved: bool | None
    lens: Opinion


def added(audit: Audit, opinions: Iterable[Opinion]) -> Audit:
    """A judge's new opinion takes the place of its old one."""
    judges = {each.name: each for each in (*audit.lenses[1:], *opinions)}
    return audit.model_copy(update={"lenses": (audit.lenses[0], *judges.values())})


def remember(trace: Trace, opinion: Opinion) -> None:
    folder = data_folder() / "judges" / run_key(trace)
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{hashlib.sha256(opinion.name.encode()).hexdigest()[:16]}.json"
    store.write_atomically(path, store.encode(StoredOpinion(solved=trace.solved, lens=opinion)))


def recall(trace: Trace) -> list[Opinion]:
    found = []
    # Version 0.2 kept them in the cache.
    for root in (cache_dir() / "judges" / "verdicts", data_folder() / "judges"):
        for path in (root / run_key(trace)).glob("*.json") if root.is_dir() else ():
            with suppress(UsageError):  # judging again repairs it
                found.append(store.read_json(path, StoredOpinion.model_validate))
    opinions = (each.lens for each in found if each.solved == trace.solved)
    return sorted(opinions, key=lambda opinion: opinion.name)
