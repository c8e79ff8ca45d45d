"""`nxrev rescore`: say what today's keys change."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from nxrev.render.terminal import say, tell
from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Result
from nxrev_core.storage.places import expanded
from nxrev_core.storage.privacy import mark_earlier_attempts
from nxrev_core.text import one_line
from nxrev_grader.checking import check, isolation_obstacle
from nxrev_runner.rescore import (
    Answers,
    Questions,
    RescoredAttempt,
    RescoreStatus,
    rescore,
    todays_keys,
)

_LEFT_ALONE = {
    RescoreStatus.KEPT: "kept as corrected with --task",
    RescoreStatus.NO_KEY: "with no known key",
    RescoreStatus.UNFINISHED: "running or unfinished",
    RescoreStatus.CHECKER_BROKE: "whose checker broke",
    RescoreStatus.DAMAGED: "damaged",
    RescoreStatus.UNWRITABLE: "not writable",
}


def rescore_runs(runs: Path, tasks: Sequence[Path], backend: str, *, as_json: bool) -> bool:
    """Whether it went without a problem."""
    runs = expanded(runs)
    keys = todays_keys(runs, tasks)
    for problem in keys.unreadable:
        say(f"nxrev: a sweep's task gives no key: {problem}")
    if marked := mark_earlier_attempts(runs, keys.own_tasks):
        say(f"nxrev: attempts at private tasks that are now marked so: {marked:,}")
    statuses: Counter[RescoreStatus] = Counter()
    keyless: set[str] = set()
    changed, problems = 0, len(keys.unreadable)
    for finding in rescore(runs, keys, partial(_check, backend)):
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
    return not problems


def _check(backend: str, questions: Questions) -> Answers:
    obstacle = any(key.checker for key in questions) and isolation_obstacle()
    if obstacle and backend == "local":
        raise UsageError(f"{obstacle}; use --backend docker")
    return (_check_in_docker if obstacle or backend == "docker" else _check_here)(questions)


def _check_here(questions: Questions) -> Answers:
    return {key: {each: check(key, each) for each in asked} for key, asked in questions.items()}


def _check_in_docker(questions: Questions) -> Answers:
    import asyncio

    from nxrev_runner.sandbox.docker import DockerBackend
    from nxrev_runner.sandbox.docker.project import remove_abandoned_projects

    remove_abandoned_projects()
    return asyncio.run(DockerBackend(say).check_answers(questions))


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
