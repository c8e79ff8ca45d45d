"""`nxrev tasks check`: would this task give a score that means something?

No message here holds an answer, a part of one, or anything that a solver printed.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.taskspec.task import Task
from nxrev_grader.checking import check, isolation_obstacle
from nxrev_tasks.checks import guessing, leaks
from nxrev_tasks.checks.key_tester import BrokenKeyError, CheckAnswer, KeyTester
from nxrev_tasks.checks.regex_example import example_of
from nxrev_tasks.families.registry import TOWER
from nxrev_tasks.keys import proofs
from nxrev_tasks.library import Prepared, Say, prepare, require_key

# Runs a solver's source beside a handout, in a sandbox, and returns what it printed.
RunSolver = Callable[[dict[str, Path], str], str]

_ANSWER = re.compile(r"(?m)^ANSWER: (.+)$")


class SolverError(Exception):
    """How the solver ended, as in "ran out of time"."""


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # how far the check could go
    unproven: bool = False  # for all that is known, its key accepts nothing


def check_task(
    task: Task, run_solver: RunSolver, say: Say, check_in_container: CheckAnswer = check
) -> Findings:
    try:
        require_key(task)
        prepared = prepare(task, say)
    except UsageError as error:
        return Findings([str(error).removeprefix(f"task {task.id}: ")])
    needs_container = prepared.answer.checker and isolation_obstacle()
    tester = KeyTester(
        prepared.answer, task.flag_format, check_in_container if needs_container else check
    )
    findings = Findings()
    try:
        for fault in _faults(prepared, tester, run_solver, findings):
            findings.faults.append(fault)
    except BrokenKeyError as error:
        findings.faults.append(f"given a near miss, {error}; make it decide every answer")
    return findings


def _faults(
    prepared: Prepared, tester: KeyTester, run_solver: RunSolver, findings: Findings
) -> Iterator[str]:
    task, notes, answer = prepared.task, findings.notes, None
    parts = prepared.answer.parts
    if parts and task.origin and task.origin.family == TOWER and TOWER in prepared.files:
        from nxrev_tasks.checks import tower  # its emulator is slow to import

        yield from tower.faults(prepared.files[TOWER].read_bytes(), parts)
        notes.append(f"{len(parts)} floors emulated on right and wrong parts")
    elif prepared.solver is None:
        notes.append("no solver")
    else:
        try:
            answer = _solve(prepared.files, prepared.solver, run_solver)
        except SolverError as error:
            yield f"the solver {error}; try it in `nxrev shell`"
        if answer is not None and not tester.accepts(answer):
            yield "the solver's answer is rejected; look for a typo in the key, or fix the solver"
            answer = None
        elif answer is not None:
            notes.append("the solver's answer is accepted")
            proofs.record(task, prepared.hashes)
    passing = [each for each in task.must_pass if tester.accepts(each)]
    for number, sample in enumerate(task.must_pass, 1):
        if sample not in passing:
            yield f"entry {number} of must_pass is rejected; correct the key"
    for number, sample in enumerate(task.must_fail, 1):
        if tester.accepts(sample):
            yield f"entry {number} of must_fail is accepted; make the key stricter"
    if samples := len(task.must_pass) + len(task.must_fail):
        notes.append(f"sample answers tried: {samples}")
    answer = answer or next(map(str.strip, passing), None)
    answer = answer or _answer_in_key(tester) or guessing.short_guess(tester)
    if answer is None and tester.is_programmed:
        findings.unproven = True
        notes.append("no answer is known to pass, so add a solver or must_pass")
    elif answer is None:
        notes.append("the answer is unknown, so only guesses and readable strings were tried")
    yield from guessing.faults(tester, answer)
    yield from leaks.faults(prepared, tester, answer)


def _solve(files: dict[str, Path], solver: str, run_solver: RunSolver) -> str:
    if found := _ANSWER.search(run_solver(files, solver)):
        return found[1].strip()
    raise SolverError("printed no line that starts with `ANSWER: `")


def _answer_in_key(tester: KeyTester) -> str | None:
    example = tester.key.regex and example_of(tester.key.regex)
    return example.strip() if example and tester.accepts(example) else tester.key.flag
