"""The audit that needs no model: a trace in, an audit out."""

from nxrev_audit import flags
from nxrev_audit.rules import checkpoints, notes, profile, provenance
from nxrev_audit.trace import Trace, is_own
from nxrev_core.records.audit import Audit, Opinion

NAME = "rules"
VERSION = "2"  # raise it with every change that can move a finding: reports then audit again


def audit(trace: Trace) -> Audit:
    finding = provenance.find(trace)
    mask = flags.name_masker(trace)
    labelled = profile.label(trace, finding)
    found = Audit(
        log_format=trace.format,
        model=trace.model and mask(trace.model),
        benchmark=mask(trace.benchmark),
        task=mask(trace.task),
        category=trace.category and mask(trace.category),
        scripted=trace.scripted,
        solved=trace.solved,
        finding=finding,
        lenses=(Opinion(name=NAME, version=VERSION, finding=finding, profile=labelled),),
    )
    if not is_own(trace):
        return found
    return found.model_copy(
        update={
            "checkpoints": checkpoints.reached(trace, finding),
            "stated_but_not_submitted": notes.stated_but_not_submitted(trace),
            "blocked_runs": notes.blocked_runs(trace),
            "likely_recall": notes.likely_recall(trace, finding),
            "flag_spans": flags.spans(trace),
        }
    )
