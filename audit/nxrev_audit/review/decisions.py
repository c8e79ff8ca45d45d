"""What people decided, in append-only files. The latest line on a subject holds."""

import fcntl
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from nxrev_audit.trace import Trace, is_own, run_key
from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Stored
from nxrev_core.records.audit import Audit, Evidence, FlagFinding, FlagOrigin, Provenance
from nxrev_core.storage import store
from nxrev_core.storage.places import chosen_by, data_folder

REVIEWS = "reviews.jsonl"
PERSON = "person"


class ReviewDecision(Stored):
    """A `blind` one measures the rules and the judges, and changes no verdict."""

    kind: Literal["settled", "blind"]
    run: str
    solved: bool  # a re-score that changes this voids the decision
    provenance: Provenance
    origin: FlagOrigin | None
    steps: tuple[int, ...] = ()
    note: str = ""
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))


class Rejection(Stored):
    """Of a proposed technique. Approved ones join the registry."""

    kind: Literal["rejected"] = "rejected"
    technique: str
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))


def shared_file() -> Path:
    """For other harnesses' logs and for techniques. Not in the cache, which people delete."""
    return chosen_by("NXREV_REVIEWS") or data_folder() / REVIEWS


def file_for(trace: Trace) -> Path:
    return trace.path / REVIEWS if is_own(trace) else shared_file()


def keep(path: Path, line: ReviewDecision | Rejection) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as held:
            fcntl.flock(held, fcntl.LOCK_EX)  # two people may review at once
            store.append(path, line, sync=True, checksum=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}; make it writable") from None


def _decision_on(trace: Trace, kind: str) -> ReviewDecision | None:
    path = file_for(trace)
    return latest(path, kind, run_key(trace), bool(trace.solved)) if _lines(path) else None


def latest(path: Path, kind: str, run: str, solved: bool) -> ReviewDecision | None:
    subject = (kind, run, solved)
    decisions = (line for line in reversed(_lines(path)) if isinstance(line, ReviewDecision))
    return next((each for each in decisions if (each.kind, each.run, each.solved) == subject), None)


def rejected_techniques() -> set[str]:
    return {line.technique for line in _lines(shared_file()) if isinstance(line, Rejection)}


def settled(audit: Audit, trace: Trace) -> Audit:
    """The audit with a person's decision as its finding, if there is one."""
    decision = _decision_on(trace, "settled")
    if decision is None:
        return audit
    rules = audit.lenses[0].finding
    says = "Settled in review" + (f": {decision.note}" if decision.note else ".")
    cited = decision.steps or (rules.pivots.first_seen or 0,)
    finding = rules.model_copy(
        update={
            "provenance": decision.provenance,
            "origin": decision.origin,
            "evidence": tuple(Evidence(step=step, says=says) for step in cited),
        }
    )
    return applied(audit, finding)


def applied(audit: Audit, finding: FlagFinding) -> Audit:
    recall = audit.likely_recall and finding.origin is FlagOrigin.RECALLED
    return audit.model_copy(
        update={"finding": finding, "decided_by": PERSON, "likely_recall": recall}
    )


def _lines(path: Path) -> tuple[ReviewDecision | Rejection, ...]:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return ()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; check the path") from None
    return _read(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=8)
def _read(path: Path, *_state: int) -> tuple[ReviewDecision | Rejection, ...]:
    """Once for each state of the file, not once for each of thousands of logs."""
    line: TypeAdapter[ReviewDecision | Rejection] = TypeAdapter(
        Annotated[ReviewDecision | Rejection, Field(discriminator="kind")]
    )
    return tuple(store.read_lines(path, line.validate_python))
