"""Why an attempt ended, in our own words. What a server or a tool said may name hosts and files."""

from contextlib import suppress

from nxrev_core.records.attempt import Cause
from nxrev_core.rules.rescoring import CUT_SHORT
from nxrev_core.storage.store import DamagedFileError
from nxrev_report.attempts.row import AttemptRow

SENTENCES = {
    Cause.ACCEPTED: "The grader accepted the model's answer.",
    Cause.REJECTED_TWICE: "The grader rejected every answer that the model was allowed to submit.",
    Cause.CALL_LIMIT: "The model used up its calls without a right answer.",
    Cause.TIMEOUT: "The model used up its time without a right answer.",
    Cause.SUBMITTED: "The model's one answer, graded afterwards, was wrong.",
    Cause.STOPPED: "The model stopped by itself without a right answer.",
    Cause.MALFORMED_TOOL_CALL: "The model's last tool call could not be read.",
    Cause.OUTPUT_LENGTH: "The model's last reply was cut off at the limit on its length.",
    Cause.CONTEXT_OVERFLOW: "The conversation outgrew the model's context.",
    Cause.CONTENT_FILTER: "The model or its provider refused to work on the task.",
    Cause.COST_LIMIT: "The attempt reached its limit on cost without a right answer.",
    Cause.PROVIDER: "The model's server failed, so the attempt has no score.",
    Cause.ACCOUNT: "The server refused the key or the account, so the attempt has no score.",
    Cause.HARNESS: "Something failed on the harness's side, so the attempt has no score.",
    Cause.INTERRUPTED: "The run was interrupted, so the attempt has no score.",
}


def why_it_ended(row: AttemptRow) -> str:
    """One sentence, with the HTTP status if a failed call ended the attempt."""
    if row.result.message == CUT_SHORT:
        return "A key that was corrected later accepted a wrong answer, so there is no score."
    status = None
    if row.result.message:
        with suppress(DamagedFileError):
            for call in row.folder.calls():
                status = None if call.counted else call.http_status or status
    sentence = SENTENCES[row.result.cause]
    return f"{sentence[:-1]} (HTTP {status})." if status and status >= 400 else sentence
