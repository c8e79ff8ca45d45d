"""`nxrev review`: a person settles what the lenses cannot."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from nxrev.render.terminal import say, tell
from nxrev_audit import auditing, registry
from nxrev_audit.collection import Collection
from nxrev_audit.formats import find_logs
from nxrev_audit.formats.attempt import Keys
from nxrev_audit.identity import is_own, run_key
from nxrev_audit.judges import verdicts
from nxrev_audit.review import decisions, queue
from nxrev_audit.review.dialogue import Dialogue, blind_agreement
from nxrev_audit.review.queue import Case
from nxrev_core.errors import UsageError
from nxrev_core.storage.places import expanded


def review(paths: Sequence[Path], *, blind: bool, seed: int, again: bool) -> None:
    logs = list(find_logs(expanded(each) for each in paths))
    dialogue = Dialogue(_ask, tell, Collection(logs, Keys()).load)
    registry.load()  # a damaged file is named once, not for each run
    cases = list(_cases(logs, dialogue))
    if not cases:
        names = ", ".join(map(str, paths))
        raise UsageError(f"there is no run to review in {names}; give a run folder or a log")
    if blind:
        _blind(dialogue, queue.sample(cases, seed), again)
    else:
        _settle(dialogue, cases, again)


def _cases(logs: Sequence[Path], dialogue: Dialogue) -> Iterator[Case]:
    for path in logs:
        try:
            trace = dialogue.load(path)
            found = auditing.audit(trace)
            if not is_own(trace):
                found = auditing.with_judges(found, verdicts.recall(trace))
            yield Case(path, run_key(trace), trace.solved, found.lenses, decisions.file_for(trace))
        except UsageError as error:
            say(f"nxrev: skipped: {error}")


def _settle(dialogue: Dialogue, cases: list[Case], again: bool) -> None:
    def waiting(also_settled: bool) -> list[Case]:
        due = (case for case in cases if queue.reason_to_review(case))
        # Copies of a log share one decision.
        once = {(case.key, case.decisions): case for case in due}.values()
        return [case for case in once if also_settled or not case.decision("settled")]

    def proposed(also_rejected: bool) -> dict[str, list[queue.Use]]:
        rejected = set() if also_rejected else decisions.rejected_techniques()
        return queue.proposals(cases, rejected | registry.load().by_name.keys())

    runs = waiting(again)
    with suppress(EOFError):
        for number, case in enumerate(runs, 1):
            heading = f"Run {number} of {len(runs)}: {queue.reason_to_review(case)}"
            trace = dialogue.settle(case, heading)
            if trace and (problem := auditing.keep(trace, auditing.audit(trace))):
                say(f"nxrev: {problem}")
        for technique, uses in proposed(again).items():
            dialogue.rule_on(technique, uses)
    tell(f"\nRuns to settle: {len(waiting(False))}. Proposed techniques: {len(proposed(False))}.")


def _blind(dialogue: Dialogue, sample: list[Case], again: bool) -> None:
    with suppress(EOFError):
        for number, case in enumerate(sample, 1):
            if again or not case.decision("blind"):
                dialogue.judge_blind(case, f"Blind run {number} of {len(sample)}")
    judged = [(case, mine) for case in sample if (mine := case.decision("blind"))]
    tell(f"\nJudged blind: {len(judged)} of {len(sample)}, a tenth of the solved runs.")
    for line in blind_agreement(judged):
        tell(line)


def _ask(prompt: str) -> str:
    if sys.stdin is None:
        raise EOFError
    if sys.stdin.isatty():
        tell(prompt, end="")
    line = sys.stdin.buffer.readline()
    if not line:
        raise EOFError
    return line.decode(sys.stdin.encoding, errors="replace")
