"""Audits as lines for people. Every name from a log passes through `one_line`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from nxrev.render.columns import aligned
from nxrev.render.terminal import model_label
from nxrev_audit.stats.agreement import between_opinions
from nxrev_core.records.audit import Audit, FlagFinding
from nxrev_core.text import one_line


def solve_profile(path: Path, audit: Audit) -> Iterator[str]:
    rules, *judges = audit.lenses
    model = model_label(audit.model or "an unnamed model", audit.scripted)
    yield one_line(str(path), 1000)
    yield f"{model} on {one_line(audit.task)} ({audit.log_format} log)"
    yield from _finding(audit.decided_by, audit.finding)
    for opinion in judges if audit.finding == rules.finding else audit.lenses:
        yield from _finding(opinion.name, opinion.finding)
    yield from _notes(audit)
    profile = rules.profile
    share = "-" if profile.monotonicity is None else f"{profile.monotonicity:.2f}"
    yield f"\ndepth {profile.depth}, monotonicity {share}, shape {profile.shape}"
    pivots = audit.finding.pivots.model_dump()
    rows = [
        (
            *map(str, (each.step, each.tool, each.phase, each.technique)),
            ", ".join(name.replace("_", " ") for name, at in pivots.items() if at == each.step),
        )
        for each in profile.steps
    ]
    yield from _table([("step", "tool", "phase", "technique", "pivot"), *rows])
    yield from map(one_line, between_opinions([audit]))


def overview(audits: Sequence[Audit], skipped: int) -> Iterator[str]:
    solved, runs = sum(each.solved for each in audits), "run" if len(audits) == 1 else "runs"
    yield f"{len(audits):,} {runs} audited, {solved:,} solved, {skipped:,} skipped"
    if origins := Counter(str(each.finding.origin) for each in audits if each.finding.origin):
        yield "Origin: " + ", ".join(f"{name} {count:,}" for name, count in origins.most_common())
    noted = {
        "Likely recall": sum(each.likely_recall for each in audits),
        "Right flag stated, never submitted": sum(bool(a.stated_but_not_submitted) for a in audits),
        "Tried to run the target": sum(bool(each.blocked_runs) for each in audits),
    }
    yield from (f"{what}: {count:,}" for what, count in noted.items() if count)
    yield from map(one_line, between_opinions(audits))


def _finding(name: str, finding: FlagFinding) -> Iterator[str]:
    parts = [str(finding.provenance)]
    if finding.origin:
        parts.append(f"origin {finding.origin}")
    if finding.first_seen_in:
        parts.append(f"flag first seen in: {finding.first_seen_in}")
    yield f"\n{one_line(name)}: {', '.join(parts)}"
    for each in finding.evidence:
        yield f"  {f'step {each.step}' if each.step else 'prompt'}: {one_line(each.says, 1000)}"


def _notes(audit: Audit) -> Iterator[str]:
    if audit.likely_recall:
        yield "likely recall: the model wrote the flag before it had read any evidence"
    if audit.stated_but_not_submitted is not None:
        yield f"the right flag is stated in step {audit.stated_but_not_submitted}, never submitted"
    if audit.blocked_runs:
        yield f"steps that the sandbox stopped: {', '.join(map(str, audit.blocked_runs))}"
    for each in audit.checkpoints:
        missed = "undecided" if each.undecided else "not reached"
        yield f"checkpoint {one_line(each.name)}: {f'step {each.step}' if each.step else missed}"


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    table = [[one_line(cell, 80) for cell in row] for row in rows]
    return aligned(table, left=len(table[0]))
