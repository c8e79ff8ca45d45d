"""`nxrev audit`: where each run's flag came from."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nxrev.render.audit_summary import print_summary
from nxrev.render.audit_words import overview, solve_profile
from nxrev.render.terminal import say, tell
from nxrev_audit import auditing
from nxrev_audit.collection import Collection
from nxrev_audit.formats import find_logs
from nxrev_audit.formats.attempt import Keys
from nxrev_audit.trace import Trace
from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Outcome
from nxrev_core.records.audit import Audit
from nxrev_core.storage.places import expanded
from nxrev_core.storage.sweeps import Entry, Sweep


class Done(NamedTuple):
    audited: int
    judge_failed: bool


def audit_runs(
    paths: Sequence[Path],
    tasks: Sequence[Path],
    judges: Sequence[str],
    base_url: str | None,
    *,
    as_json: bool,
) -> Done:
    folders = [expanded(task) for task in tasks]
    keys = Keys(folders)
    logs = list(find_logs(expanded(path) for path in paths))
    if not logs:
        names = ", ".join(map(str, paths))
        raise UsageError(f"there is no attempt or log in {names}; give a run folder or a log")
    audits: list[Audit] = []
    runs, panel = _audited(logs, keys), None
    if judges:
        from nxrev.judging import judged, panel_for
        from nxrev_audit.judges.privacy import private_tasks

        panel = panel_for(judges, base_url, private_tasks(logs, folders))
        runs = judged(panel, runs, len(logs), say_agreement=as_json)
    for trace, found in runs:
        _keep(trace, found)
        audits.append(found)
        if as_json:
            tell(json.dumps(_as_json(trace, found)))
        elif len(logs) == 1:
            tell("\n".join(solve_profile(trace.path, found)))
    if audits and len(logs) > 1 and not as_json:
        tell("\n".join(overview(audits, skipped=len(logs) - len(audits))))
        print_summary(audits)
    return Done(len(audits), panel is not None and panel.failed)


def audit_sweep(sweep: Sweep, entries: Iterable[Entry]) -> None:
    """Store the audits of a sweep's scored attempts, and say in one line what they found."""
    try:
        keys = Keys([Path(each) for each in sweep.folders.values()])
    except UsageError as error:
        say(f"nxrev: auditing without the keys of your own tasks: {error}")
        keys = Keys()
    scored = [each.folder.path for each in entries if each.result.outcome is not Outcome.FAULT]
    passes: Counter[str] = Counter()
    for trace, found in _audited(scored, keys):
        _keep(trace, found)
        if found.solved:
            passes[found.finding.provenance] += 1
    if passes:
        counts = ", ".join(f"{count:,} {name}" for name, count in passes.most_common())
        say(f"audit of the passes: {counts}; see `nxrev audit`")


def _audited(logs: Sequence[Path], keys: Keys) -> Iterator[tuple[Trace, Audit]]:
    collection = Collection(logs, keys)
    for path in logs:
        try:
            trace = collection.load(path)
            found = auditing.audit(trace)
        except UsageError as error:
            say(f"nxrev: skipped: {error}")
        else:
            yield trace, found


def _keep(trace: Trace, found: Audit) -> None:
    if problem := auditing.keep(trace, found):
        say(f"nxrev: {problem}")


def _as_json(trace: Trace, found: Audit) -> dict[str, object]:
    record = found.model_dump()
    finding, profile = record.pop("finding"), record["lenses"][0]["profile"]
    # The rules' steps would double the line.
    record["lenses"][0].pop("profile")
    return {
        "path": str(trace.path),
        "solved": found.solved,
        **finding,
        **record,
        "profile": profile,
    }
