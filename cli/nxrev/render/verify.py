"""What `nxrev verify` prints."""

from collections import Counter
from collections.abc import Iterator

from nxrev_core.text import one_line
from nxrev_report.verification.findings import FindingKind
from nxrev_report.verification.summary import VerificationSummary

# These hold for many attempts at once, so the lines give only their number.
_COUNTED = {
    FindingKind.NO_LOGS: "Copied without their logs, so they cannot be verified",
    FindingKind.NO_KEY: "Not checked against a key, since none is known here (give --task FOLDER)",
    FindingKind.NO_HASHES: "From before results held hashes, so only contradictions can show",
}
_PROVES = "This shows that the files agree. Whoever holds them all could forge them consistently."
_OF_A_BUNDLE = "A bundle holds no answers or transcripts: its verdicts and audits are its maker's."


def lines(summary: VerificationSummary) -> Iterator[str]:
    return (one_line(line, 2000) for line in _lines(summary))


def _lines(summary: VerificationSummary) -> Iterator[str]:
    yield from (f"{each.kind}: {each.path}: {each.message}" for each in summary.mismatches)
    for each in summary.notes:
        if each.kind not in _COUNTED:
            yield f"note: {each.path} {each.message}"
    counts = Counter(each.kind for each in summary.notes)
    yield from (f"{text}: {counts[kind]:,}" for kind, text in _COUNTED.items() if counts[kind])
    for reason, count in summary.left_out.items():
        yield f"Left out of the bundle: {count:,} {reason}"
    parts = [f"{summary.verified:,} verified", f"{summary.mismatching:,} with a mismatch"]
    if summary.unverifiable:
        parts.append(f"{summary.unverifiable:,} that cannot be verified")
    yield f"{summary.attempts:,} attempt{'s' * (summary.attempts != 1)}: {', '.join(parts)}"
    if summary.ok and summary.verified:
        yield f"{_PROVES} {_OF_A_BUNDLE}" if summary.bundle else _PROVES
