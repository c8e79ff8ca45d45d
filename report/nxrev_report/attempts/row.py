"""A finished attempt as the report and the exports hold it: all but its transcript."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from nxrev_core.records.attempt import Attempt, Cause, KeyStatus, Outcome, Rescore, Result
from nxrev_core.records.audit import Audit
from nxrev_core.storage import store
from nxrev_core.storage.folder import RESCORES, AttemptFolder
from nxrev_report.attempts.disclosure import HiddenSeeds


@dataclass(frozen=True)
class AttemptRow:
    folder: AttemptFolder
    attempt: Attempt
    result: Result  # with the latest verdict
    original: Result  # as the attempt ended
    rescores: tuple[Rescore, ...] = ()  # oldest first
    audit: Audit | None = None  # None also if it was made for another verdict
    # Accepted in any attempt of the task, also in one that the filters leave out.
    task_flags: frozenset[str] = field(default=frozenset(), repr=False)
    hidden: HiddenSeeds = field(default=HiddenSeeds(()), repr=False)

    @classmethod
    def read(cls, folder: AttemptFolder, attempt: Attempt) -> "AttemptRow":
        original = folder.result()
        rescores = tuple(store.read_lines(folder.path / RESCORES, Rescore.model_validate))
        result = rescores[-1].applied_to(original) if rescores else original
        return cls(folder, attempt, result, original, rescores)

    @property
    def started_at(self) -> datetime:
        moment = self.attempt.started_at
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)

    @property
    def passed(self) -> bool:
        return self.result.outcome is Outcome.PASS

    @property
    def is_fault(self) -> bool:
        return self.result.outcome is Outcome.FAULT

    @property
    def is_ungraded(self) -> bool:
        return self.result.outcome is Outcome.UNGRADED

    @property
    def has_verdict(self) -> bool:
        return not self.is_fault and not self.is_ungraded

    @property
    def refused(self) -> bool:
        return self.result.cause is Cause.CONTENT_FILTER

    @property
    def is_tower(self) -> bool:
        return self.attempt.task.floors is not None

    @property
    def score(self) -> int:
        """The floors of a tower, and 1 or 0 for any other task."""
        return self.result.floors.opened if self.result.floors else int(self.passed)

    @property
    def key_is_unconfirmed(self) -> bool:
        return self.attempt.task.key_status is not KeyStatus.VERIFIED

    @property
    def tokens(self) -> int | None:
        """None if none were reported. A scripted model's zeros are no figure to compare either."""
        total = self.result.tokens.total
        return total if total or not self.result.calls.counted else None

    @property
    def seed_is_hidden(self) -> bool:
        origin = self.attempt.task.origin
        return origin is not None and origin.seed in self.hidden
