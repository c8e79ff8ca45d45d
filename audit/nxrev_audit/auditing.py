"""A trace in, an audit out."""

from collections.abc import Sequence
from dataclasses import replace

from nxrev_audit import flags, lens, own, profile
from nxrev_audit.identity import is_own
from nxrev_audit.review.decisions import settled
from nxrev_audit.trace import Trace
from nxrev_core.records.audit import AUDIT, Audit, Lens, stored_audit
from nxrev_core.storage import store

RULES = "rules"


def audit(trace: Trace) -> Audit:
    """By the rules, with the judges' earlier lenses and a person's decision. Writes nothing."""
    finding = lens.find(trace)
    # A foreign log's names are its own text. Wrong answers are left out of their mask: a guess at
    # the challenge's name must not part this run from the others on it.
    mask = str if is_own(trace) else flags.masker(replace(trace, steps=()))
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
        lenses=(Lens(name=RULES, version=lens.VERSION, finding=finding, profile=labelled),),
    )
    if is_own(trace):
        notes = {
            "checkpoints": own.checkpoints(trace),
            "stated_but_not_submitted": own.stated_but_not_submitted(trace),
            "blocked_runs": own.blocked_runs(trace),
            "likely_recall": own.likely_recall(trace, finding),
            "flag_spans": flags.spans(trace),
        }
        found = found.model_copy(update=notes)
        found = with_judges(found, _still_valid(stored_audit(trace.path), found))
    return settled(found, trace)


def with_judges(found: Audit, judged: Sequence[Lens]) -> Audit:
    """A judge's new lens takes the place of its old one."""
    lenses = {each.name: each for each in (*found.lenses[1:], *judged)}
    return found.model_copy(update={"lenses": (found.lenses[0], *lenses.values())})


def keep(trace: Trace, found: Audit) -> str | None:
    """Store the audit of an attempt of ours. Return why it could not be, if so."""
    if not is_own(trace) or stored_audit(trace.path) == found:
        return None
    try:
        store.write_atomically(trace.path / AUDIT, store.encode(found, indent=2))
    except OSError as error:
        return f"cannot write {trace.path / AUDIT}: {error.strerror}; its audit is not stored"
    return None


def _still_valid(earlier: Audit | None, now: Audit) -> Sequence[Lens]:
    """A finished attempt's steps never change, but a corrected key changes what was judged."""
    if earlier and (earlier.solved, earlier.flag_spans) == (now.solved, now.flag_spans):
        return earlier.lenses[1:]
    return ()
