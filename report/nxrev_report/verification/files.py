"""Every file of a finished attempt, read once."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from nxrev_audit.review.decisions import REVIEWS, ReviewDecision
from nxrev_core.records.attempt import (
    AgentEvent,
    Attempt,
    Call,
    Ending,
    GradedAnswer,
    PartSubmission,
    Rescore,
    Result,
    Submission,
    Verdict,
)
from nxrev_core.records.audit import Audit
from nxrev_core.storage import store
from nxrev_core.storage.audits import AUDIT
from nxrev_core.storage.folder import (
    AGENT,
    ATTEMPT,
    CALLS,
    LOGS,
    PARTS,
    RESCORES,
    RESULT,
    SUBMISSIONS,
    agent_line,
)
from nxrev_report.verification.findings import Finding, edited, mismatch, missing

Record = TypeVar("Record")


@dataclass(frozen=True)
class AttemptFiles:
    path: Path
    attempt: Attempt
    result: Result
    calls: list[Call]
    submissions: list[Submission]
    parts: list[PartSubmission]
    agent_log: list[AgentEvent | Ending]
    rescores: list[Rescore]
    audit: Audit | None
    reviews: list[ReviewDecision]
    present: set[str]  # and readable
    with_checksums: set[str]  # the files in which every record has one
    hashes: dict[str, str]  # as `AttemptFolder.hashes` gives them

    @property
    def ending(self) -> Ending | None:
        return next((line for line in self.agent_log if isinstance(line, Ending)), None)

    @property
    def latest(self) -> Result:
        return self.rescores[-1].applied_to(self.result) if self.rescores else self.result

    @property
    def heard(self) -> list[GradedAnswer]:
        """The answers that a re-score looks at: also one that broke a checker."""
        broke = (each for each in self.submissions if each.verdict is Verdict.ERROR)
        lost = [GradedAnswer(answer=each.answer, verdict=each.verdict) for each in broke]
        return [*self.result.submissions, *lost]

    @property
    def lacks_logs(self) -> bool:
        """It was copied without them, which is not the same as having made no call."""
        has_begun = self.result.calls.counted or self.result.calls.failed or self.result.hashes
        was_cut = not has_begun and self.result.seconds == 0  # its runner died at once
        return self.present.isdisjoint((CALLS, AGENT)) and not was_cut


def read_files(path: Path) -> tuple[AttemptFiles | None, list[Finding]]:
    """None if one that the score rests on cannot be read."""
    present, hashes = set(os.listdir(path)), dict[str, str]()  # noqa: PTH208 (only the names)
    findings: list[Finding] = []
    unreadable: set[str] = set()
    with_checksums = set(present)
    dispensable = {AUDIT, REVIEWS}  # no score rests on these

    def read(name: str, parse: Callable[[Any], Record]) -> list[Record]:
        if name not in present:
            return []
        content, is_hashed = store.ContentHash(), name in (ATTEMPT, *LOGS)

        def parsed(value: Any) -> Record:
            record = parse(content.add(value) if is_hashed else value)
            if store.CHECKSUM not in value:
                with_checksums.discard(name)
            elif store.fails_checksum(value) and edited(name) not in findings:
                findings.append(edited(name))
            return record

        try:
            if name.endswith(".json"):
                records = [store.read_json(path / name, parsed)]
            else:
                records = list(store.read_lines(path / name, parsed))
        except store.DamagedFileError as error:
            problem = str(error).removeprefix(str(path / name)).lstrip(", ")
            problem = problem.replace(f"cannot read {path / name}", "cannot be read")
            findings.append((missing if name in dispensable else mismatch)(name, problem))
            unreadable.add(name)
            return []
        if records and is_hashed:
            hashes[name] = str(content)
        return records

    attempts, results = read(ATTEMPT, Attempt.model_validate), read(RESULT, Result.model_validate)
    if results and not results[0].hashes:  # then damage cannot be told from a loss
        dispensable |= {CALLS, AGENT}
    logs = (
        read(CALLS, Call.model_validate),
        read(SUBMISSIONS, Submission.model_validate),
        read(PARTS, PartSubmission.model_validate),
        read(AGENT, agent_line),
        read(RESCORES, Rescore.model_validate),
    )
    audit = next(iter(read(AUDIT, Audit.model_validate)), None)
    reviews = read(REVIEWS, ReviewDecision.model_validate)
    findings += [mismatch(name, "is missing") for name in (ATTEMPT, RESULT) if name not in present]
    if not attempts or not results or unreadable - dispensable:
        return None, findings
    names = (present - unreadable, with_checksums)
    files = AttemptFiles(path, attempts[0], results[0], *logs, audit, reviews, *names, hashes)
    return files, findings
