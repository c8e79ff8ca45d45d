"""What `nxrev audit` prints. Every name from a log passes through `one_line`."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from nxrev.render.columns import aligned
from nxrev.render.terminal import model_label, say, tell
from nxrev_audit.stats import tables
from nxrev_audit.stats.aggregates import Figures, totals
from nxrev_audit.stats.agreement import between_opinions
from nxrev_core.records.audit import Audit, FlagFinding, Provenance
from nxrev_core.text import one_line


def print_totals(audits: Sequence[Audit], rows: dict[str, list[Figures]]) -> None:
    tell(json.dumps(totals(audits) | rows))


def print_passes(audits: Sequence[Audit]) -> None:
    """The one line that a sweep gets."""
    if passes := Counter(each.finding.provenance for each in audits if each.solved):
        counts = ", ".join(f"{count:,} {name}" for name, count in passes.most_common())
        say(f"audit of the passes: {counts}; see `nxrev audit`")


def json_line(path: str, found: Audit) -> str:
    record = found.model_dump()
    # The profile stands once, since the rules' steps would double the line.
    finding, profile = record.pop("finding"), record["lenses"][0].pop("profile")
    head = {"path": path, "solved": found.solved}
    return json.dumps(head | finding | record | {"profile": profile})


def solve_profile(path: str, audit: Audit) -> Iterator[str]:
    rules, *judges = audit.lenses
    model = model_label(audit.model or "an unnamed model", audit.scripted)
    yield one_line(path, 1000)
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
    solved, runs = sum(bool(each.solved) for each in audits), "run" if len(audits) == 1 else "runs"
    yield f"{len(audits):,} {runs} audited, {solved:,} solved, {skipped:,} skipped"
    counted = totals(audits)
    for key in ("provenance", "origin"):
        if counts := [f"{_words(name)} {count:,}" for name, count in counted[key].most_common()]:
            yield f"{key.capitalize()}: {', '.join(counts)}"
    for key in ("likely_recall", "stated_but_not_submitted", "tried_to_run_the_target"):
        if counted[key]:
            yield f"{tables.heading(key)}: {counted[key]:,}"
    yield from map(one_line, between_opinions(audits))


def aggregate_tables(found: dict[str, list[Figures]]) -> Iterator[str]:
    for condition, own in tables.by_condition(found).items():
        if condition:
            yield f"\n== Condition: {one_line(condition, 1000)}"
        for key, rows in own.items():
            yield f"\n{tables.TABLES[key].title}"
            cells = [[one_line(cell) for cell in row] for row in tables.cells(key, rows)]
            yield from aligned(cells, left=len(tables.TABLES[key].labels))


def _words(provenance: str) -> str:
    undecided = provenance in (Provenance.NO_VERDICT, Provenance.NOT_AUDITED)
    return provenance.replace("_", " ") if undecided else provenance


def _finding(name: str, finding: FlagFinding) -> Iterator[str]:
    parts = [_words(finding.provenance)]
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
