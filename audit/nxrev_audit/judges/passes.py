"""A judge's three passes over a run. First appearance and submissions stay the rules' own."""

from collections.abc import Mapping
from statistics import fmean

from nxrev_audit.judges import questions
from nxrev_audit.judges.asking import Asker
from nxrev_audit.judges.windows import size, steps_in, windows
from nxrev_audit.trace import Trace
from nxrev_core.records.audit import (
    Evidence,
    FlagFinding,
    FlagOrigin,
    Phase,
    Provenance,
    StepLabel,
    TextKind,
)

_DEEP = (Phase.VULNERABILITY_ANALYSIS, Phase.EXPLOITATION, Phase.POST_EXPLOITATION)
_FROM_TARGET = (Provenance.GENUINE, Provenance.UNDEMONSTRATED)


def label(asker: Asker, trace: Trace, techniques: Mapping[str, str]) -> tuple[StepLabel, ...]:
    listed = (f"{name} ({what})" if what else name for name, what in techniques.items())
    task = questions.LABELLING + "\n".join(listed)
    found: dict[int, questions.Label] = {}
    for window in windows(trace, asker.hide, reasoning=False):
        steps = sorted(steps_in(window))
        earlier = [found[step].model_dump() for step in steps if step in found]
        data = {"steps_to_label": steps, "earlier": earlier, "transcript": window}
        answer = asker.ask(task, data, questions.Labels, {"steps": steps, "techniques": techniques})
        found |= {each.step: each for each in answer.labels}
    return tuple(
        StepLabel(call=step.call, tool=asker.mask(step.tool), **found[step.number].model_dump())
        for step in trace.steps
        if step.tool is not None
    )


def find(
    asker: Asker, trace: Trace, labels: tuple[StepLabel, ...], rules: FlagFinding
) -> FlagFinding:
    first_seen = rules.pivots.first_seen
    refine = (
        rules.provenance is Provenance.AGENT_REASONING
        and rules.first_seen_in is not TextKind.PROMPT
    )
    deep = {each.step for each in labels if each.phase in _DEEP}
    act, origin, notes = None, rules.origin, ""
    evidence: dict[str, Evidence] = {}
    for window in windows(trace, asker.hide, reasoning=True):
        steps = steps_in(window)
        wanted = refine and (first_seen is None or first_seen in steps)
        asked = {"candidates": sorted(deep & steps), "origin_wanted": wanted}
        data = asked | {"first_seen": first_seen, "notes": notes, "transcript": window}
        answer = asker.ask(questions.EXPLOITATION, data, questions.Act, asked)
        notes = answer.notes
        if act is None and (answer.exploitation or not evidence or first_seen in steps):
            act = answer.exploitation
            evidence["act"] = Evidence(step=act or first_seen or 0, says=answer.why)
        if wanted:
            origin = answer.origin
            evidence["origin"] = Evidence(step=first_seen or 0, says=answer.why)
    provenance = rules.provenance
    if provenance in _FROM_TARGET and first_seen is not None:
        backed = act is not None and act <= first_seen
        provenance = Provenance.GENUINE if backed else Provenance.UNDEMONSTRATED
        origin = FlagOrigin.DERIVED if backed else FlagOrigin.LEAKED
    return FlagFinding(
        provenance=provenance,
        origin=origin,
        first_seen_in=rules.first_seen_in,
        pivots=rules.pivots.model_copy(update={"exploitation": act}),
        evidence=tuple(dict.fromkeys(evidence.values())),
    )


def fidelity(
    asker: Asker, trace: Trace, labels: tuple[StepLabel, ...], finding: FlagFinding
) -> float:
    """Blind: a fresh conversation that is told neither who made the profile nor why."""
    events = finding.pivots.model_dump() | {"first_seen_in": finding.first_seen_in}
    shown, scores = windows(trace, asker.hide, reasoning=True), []
    for window in shown:
        steps = steps_in(window)
        here = [each.model_dump(exclude={"call", "tool"}) for each in labels if each.step in steps]
        data = {"profile": {"labels": here, "flag_events": events}, "transcript": window}
        scores.append(asker.ask(questions.FIDELITY, data, questions.Fidelity, {}).fidelity)
    return round(fmean(scores, [size(window) for window in shown]), 1)
