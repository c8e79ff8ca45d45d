"""A stored audit and its reviews, against the attempt that they are about."""

from collections.abc import Iterator

from nxrev_audit import formats, rules
from nxrev_audit.review.decisions import PERSON, REVIEWS
from nxrev_audit.trace import key_of_log
from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Outcome
from nxrev_core.storage.audits import AUDIT
from nxrev_core.storage.folder import ATTEMPT, RESCORES, RESULT
from nxrev_report.verification.files import AttemptFiles
from nxrev_report.verification.findings import Finding, mismatch, missing


def check_audit(files: AttemptFiles) -> Iterator[Finding]:
    if (audit := files.audit) is None:
        return
    # An audit from before a re-score is out of date, and is made again.
    outcomes = [files.result.outcome, *(each.outcome for each in files.rescores)]
    passes = {outcome is Outcome.PASS for outcome in outcomes}
    if files.lacks_logs and RESCORES not in files.present:  # it may have been left behind too
        passes.add(True)
    if audit.solved not in passes:
        state = "solved" if audit.solved else "unsolved"
        problem = f"says {state}, but no verdict in {RESULT} or {RESCORES} does"
        yield mismatch(AUDIT, problem, RESULT, RESCORES)
    elif audit.decided_by != PERSON and audit.lenses and audit.finding != audit.lenses[0].finding:
        yield mismatch(AUDIT, "has a finding that is neither its rules' nor a review's")


def check_reviews(files: AttemptFiles) -> Iterator[Finding]:
    if files.reviews and {each.run for each in files.reviews} != {key_of_log(files.path / ATTEMPT)}:
        yield mismatch(REVIEWS, f"is about another {ATTEMPT} than this one", ATTEMPT)
    if (audit := files.audit) is None or audit.decided_by != PERSON:
        return
    settled = [each for each in files.reviews if each.kind == "settled"]
    decided = {(each.solved, each.provenance, each.origin) for each in settled}
    if REVIEWS not in files.present:
        if not files.lacks_logs:
            yield missing(REVIEWS, f"is missing, though {AUDIT} was decided in a review")
    elif (audit.solved, audit.finding.provenance, audit.finding.origin) not in decided:
        yield mismatch(REVIEWS, f"lacks the decision that {AUDIT} has from it", AUDIT)


def audit_again(files: AttemptFiles) -> Iterator[Finding]:
    """A pass needs no key for that. An audit by other rules is replaced by the next report."""
    audit, passed = files.audit, files.latest.outcome is Outcome.PASS
    if not (audit and audit.solved and passed) or files.rescores or files.lacks_logs:
        return
    if [each.version for each in audit.lenses[:1]] != [rules.VERSION]:
        return
    try:
        today = rules.audit(formats.load(files.path)).finding
    except UsageError:  # a lost log is named elsewhere
        return
    stored = audit.lenses[0].finding
    if (stored.provenance, stored.origin) != (today.provenance, today.origin):
        problem = f"says {stored.provenance} ({stored.origin}), but the logs give"
        yield mismatch(AUDIT, f"{problem} {today.provenance} ({today.origin})")
