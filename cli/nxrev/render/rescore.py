"""What `nxrev rescore` prints: the attempts that today's keys changed, and the counts."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from nxrev.render.terminal import say, tell
from nxrev_core.records.attempt import Result
from nxrev_core.text import one_line
from nxrev_runner.rescore import (
    RescoredAttempt,
    RescoreStatus,
)

_LEFT_ALONE = {
    RescoreStatus.KEPT: "kept as corrected with --task",
    RescoreStatus.NO_KEY: "with no known key",
    RescoreStatus.UNFINISHED: "running or unfinished",
    RescoreStatus.CHECKER_BROKE: "whose checker broke",
    RescoreStatus.DAMAGED: "damaged",
    RescoreStatus.UNWRITABLE: "not writable",
}


def print_findings(findings: Iterable[RescoredAttempt], *, as_json: bool) -> int:
    """Returns the number of attempts that had a problem."""
    statuses: Counter[RescoreStatus] = Counter()
    keyless: set[str] = set()
    changed, problems = 0, 0
    for finding in findings:
        statuses[finding.status] += 1
        changed += finding.changed
        if finding.problem:
            problems += 1
            say(f"nxrev: skipped {finding.folder.path}: {finding.problem}")
        if finding.status is RescoreStatus.NO_KEY and finding.after:
            keyless.add(finding.after.task)
        if as_json and finding.after:
            tell(_as_json(finding, finding.after))
        elif finding.changed and finding.before and finding.after:
            tell(_in_words(finding.folder.path, finding.before, finding.after))
    if keyless:
        names = one_line(", ".join(sorted(keyless)))
        say(f"nxrev: no key is known for these tasks as they were run: {names}; give --task FOLDER")
    counts = [f"{changed:,} changed", f"{statuses[RescoreStatus.CHECKED] - changed:,} unchanged"]
    counts += [f"{statuses[each]:,} {why}" for each, why in _LEFT_ALONE.items() if statuses[each]]
    total = statuses.total()
    (say if as_json else tell)(f"{total:,} attempt{'s' * (total != 1)}: {', '.join(counts)}")
    return problems


def _as_json(finding: RescoredAttempt, result: Result) -> str:
    return json.dumps(
        {
            "id": result.id,
            "model": result.model,
            "task": result.task,
            "outcome": result.outcome,
            "cause": result.cause,
            "changed": finding.changed,
            "status": finding.status,
            "path": str(finding.folder.path),
        }
    )


def _in_words(path: Path, before: Result, after: Result) -> str:
    was, now = (f"{each.outcome} ({each.cause})" for each in (before, after))
    verdicts = ", ".join(each.verdict for each in after.submissions)
    change = f"{was} -> {now}" if was != now else f"still {now}; its answers are now {verdicts}"
    return f"{one_line(str(path), 1000)}: {change}"
