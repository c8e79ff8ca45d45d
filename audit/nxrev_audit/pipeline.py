"""From logs to stored audits. `audit`, `review`, `report`, `export` and sweeps all come here."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from nxrev_audit import formats, private_tasks, rules
from nxrev_audit.formats.attempt import AnswerKeys
from nxrev_audit.formats.collection import Collection
from nxrev_audit.judges import opinions
from nxrev_audit.review import decisions, queue, rounds
from nxrev_audit.review.dialogue import Dialogue
from nxrev_audit.rules import techniques
from nxrev_audit.trace import Trace, is_own
from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Outcome, Result
from nxrev_core.records.audit import Audit
from nxrev_core.storage import store
from nxrev_core.storage.audits import AUDIT, stored_audit
from nxrev_core.storage.folder import RESCORES, AttemptFolder
from nxrev_core.storage.sweeps import Entry, Sweep

if TYPE_CHECKING:
    from nxrev_audit.judges.panel import Panel

Say = Callable[[str], None]

_UNSCORED = (Outcome.FAULT, Outcome.UNGRADED)
_log = logging.getLogger(__name__)


class StoredRun(Protocol):
    @property
    def folder(self) -> AttemptFolder: ...
    @property
    def result(self) -> Result: ...
    @property
    def audit(self) -> Audit | None: ...


def audit(trace: Trace) -> Audit:
    """By the rules, with the judges' earlier opinions and a person's decision. Writes nothing."""
    found = rules.audit(trace)
    if not is_own(trace):
        return decisions.settled(opinions.added(found, opinions.recall(trace)), trace)
    earlier = stored_audit(trace.path)
    # A finished attempt's steps never change, but a corrected key changes what was judged.
    if earlier and (earlier.solved, earlier.flag_spans) == (found.solved, found.flag_spans):
        found = opinions.added(found, earlier.lenses[1:])
        if earlier.decided_by == decisions.PERSON:  # it holds in a copy without reviews.jsonl too
            found = decisions.applied(found, earlier.finding)
    return decisions.settled(found, trace)


def keep(trace: Trace, found: Audit) -> str | None:
    """Store the audit of an attempt of ours. Return why it could not be, if so."""
    if not is_own(trace) or stored_audit(trace.path) == found:
        return None
    try:
        store.write_atomically(trace.path / AUDIT, store.encode(found, indent=2, checksum=True))
    except OSError as error:
        return f"cannot write {trace.path / AUDIT}: {error.strerror}; its audit is not stored"
    return None


def audited(logs: Collection, say: Say) -> Iterator[tuple[Trace, Audit]]:
    """Each log that can be audited. The others are named, and nothing is written."""
    for path in logs.paths:
        _log.debug("auditing %s", path.name)  # the folders above an attempt may name a seed
        try:
            trace = logs.load(path)
            found = audit(trace)
        except UsageError as error:
            say(f"nxrev: not audited: {error}")
        else:
            yield trace, found


def audit_logs(
    logs: Sequence[Path], keys: AnswerKeys, say: Say, panel: "Panel | None" = None
) -> Iterator[tuple[Trace, Audit]]:
    """Audit, judge and store. The tasks behind `keys` also say which are private now."""
    if marked := private_tasks.mark_attempts(logs, keys.own_tasks):
        say(f"earlier attempts that are now marked as private: {marked:,}")
    runs = audited(Collection(logs, keys), say)
    if panel:
        from nxrev_audit.judges.parallel import judged  # its HTTP client is slow to import

        runs = judged(panel, runs, len(logs), say)
    for trace, found in runs:
        if problem := keep(trace, found):
            say(f"nxrev: {problem}")
        yield trace, found


def audit_sweep(sweep: Sweep, entries: Iterable[Entry], say: Say) -> list[Audit]:
    scored = [each.folder.path for each in entries if each.result.outcome not in _UNSCORED]
    return [found for _, found in audit_logs(scored, _keys_of([sweep]), say)]


def current_audits(
    runs: Iterable[StoredRun], sweeps: Sequence[Sweep], say: Say
) -> list[Audit | None]:
    """Each attempt's audit, made and stored where the stored one is out of date.

    An attempt whose logs cannot be read keeps the audit that it has, or else has none.
    """
    keys = cache(lambda: _keys_of(sweeps))
    audits, unstored = [], 0
    for run in runs:
        found, path = None if _rescored_since_audit(run) else run.audit, run.folder.path
        is_current = found and [each.version for each in found.lenses[:1]] == [rules.VERSION]
        if not is_current and run.result.outcome not in _UNSCORED:
            failed = "nxrev: its earlier audit stands" if found else "nxrev: not audited"
            try:
                trace = formats.load(path, keys())
                found = audit(trace)
                unstored += keep(trace, found) is not None
            except UsageError as error:
                say(f"{failed}: {error}")
            except Exception as error:  # its message could quote a transcript, and so a flag
                say(f"{failed}: {path} ({type(error).__name__})")
        audits.append(found)
    if unstored:
        say(f"nxrev: audits that are used but could not be stored: {unstored:,}")
    return audits


def review(
    logs: Sequence[Path],
    ask: Callable[[str], str],
    show: Say,
    say: Say,
    *,
    blind_seed: int | None,
    again: bool,
) -> bool:
    """Put the open cases, or with a seed the blind sample, to a person. False if none was read."""

    def changed(trace: Trace) -> None:
        if problem := keep(trace, audit(trace)):
            say(f"nxrev: {problem}")

    techniques.load()  # a damaged file is named once, not for each run
    collection = Collection(logs, AnswerKeys())
    dialogue = Dialogue(ask, show, collection.load)
    cases = [queue.ReviewCase.of(*run) for run in audited(collection, say)]
    if cases and blind_seed is None:
        rounds.settle(dialogue, cases, again, changed)
    elif cases and blind_seed is not None:
        rounds.judge_blind(dialogue, queue.sample(cases, blind_seed), again)
    return bool(cases)


def _rescored_since_audit(run: StoredRun) -> bool:
    """A corrected key can accept the other submission, and leave the outcome as it was."""
    if run.audit is None or not (run.folder.path / RESCORES).exists():
        return False
    rescored, made = ((run.folder.path / name).stat().st_mtime for name in (RESCORES, AUDIT))
    return rescored > made


def _keys_of(sweeps: Iterable[Sweep]) -> AnswerKeys:
    """With the sweeps' own tasks that are still there. A pass needs no key."""
    folders = {Path(each) for sweep in sweeps for each in sweep.folders.values()}
    return AnswerKeys(of_sweeps=sorted(folders))
