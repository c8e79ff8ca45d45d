"""One attempt as the page's dialog shows it. All text from a model or a task is masked here."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from nxrev_core.records.attempt import AgentEvent, CallEnd, Ending, Json
from nxrev_core.records.audit import Audit
from nxrev_core.rules.conditions import condition_of, described
from nxrev_core.storage.store import DamagedFileError
from nxrev_core.text import printable
from nxrev_core.transcript.conversation import Message, ToolUse, Turn, transcript
from nxrev_core.transcript.masking import ENCODED_MASK, TRUE_MASK, Mask
from nxrev_core.transcript.steps import Step, flatten
from nxrev_report.attempts.endings import why_it_ended
from nxrev_report.attempts.masking import masker_of_steps
from nxrev_report.attempts.row import AttemptRow

_PIVOTS = {
    "exploitation": "exploitation begins",
    "first_seen": "flag first seen",
    "first_submission": "first submission",
    "accepted_submission": "accepted submission",
}
_NOT_FAILED = (CallEnd.CANCELLED, CallEnd.CAPPED, CallEnd.NOT_SENT)


def attempt_view(row: AttemptRow, show_flags: bool) -> Json:
    """What the attempt's line in the report does not already say."""
    attempt, result, audit = row.attempt, row.result, row.audit
    view: Json = {
        "id": attempt.id,
        "scripted": attempt.model.scripted,
        "why": why_it_ended(row),
        "facts": _facts(row),
        "conditions": _conditions(row),
    }
    if attempt.task.private:
        return view | {"withheld": "This task is private, so its transcript is left out."}
    try:
        log = list(row.folder.agent_log())
        entries = transcript(row.folder.calls(), log)
    except DamagedFileError:
        return view | {"withheld": "A log of this attempt is damaged; `nxrev show` names the line."}
    prompt, steps = flatten(entries, attempt.prompt)
    mask = masker_of_steps(row, show_flags, prompt, steps.drafts)
    shown = _for_page(mask)
    if not entries or not isinstance(entries[0], Message):
        entries.insert(0, Message("user", prompt))

    def entries_under(mask: Mask) -> list[Json]:
        return list(_entries(entries, steps.numbered(), _tool_errors(log), audit, _for_page(mask)))

    items = entries_under(mask)
    if audit and (step := audit.finding.pivots.first_seen) is not None:
        hiding = masker_of_steps(row, False, prompt, steps.drafts) if show_flags else None
        _mark_flag_line(items, entries_under(hiding) if hiding else items, step)
    return view | {
        "masked": not show_flags,
        "message": shown(result.message or ""),
        "submissions": [[shown(each.answer), each.verdict.value] for each in result.submissions],
        "evidence": [[each.step, shown(each.says)] for each in audit.finding.evidence]
        if audit
        else [],
        "marks": list(_marks(audit, shown)) if audit else [],
        "entries": items,
    }


def _for_page(mask: Mask) -> Mask:
    return lambda text: text and printable(mask(text).replace("\r\n", "\n"))


def _mark_flag_line(items: Sequence[Json], masked: Sequence[Json], step: int) -> None:
    """The first line with the flag's mask. In the audit's step if it has one, else in any entry."""
    pairs = sorted(zip(items, masked, strict=True), key=lambda pair: pair[0].get("step") != step)
    for item, hidden in pairs:
        for field in ("text", "action", "output"):
            for index, line in enumerate((hidden.get(field) or "").split("\n")):
                if TRUE_MASK in line or ENCODED_MASK in line:
                    item["flag_line"] = {"field": field, "index": index}
                    return


def _facts(row: AttemptRow) -> Json:
    result, tokens = row.result, row.result.known_tokens
    return {
        "Model calls": f"{result.calls.counted} counted, {result.calls.failed} failed",
        "Tokens": f"{tokens.input:,} in, {tokens.output:,} out" if tokens else "not reported",
        "Cost": "not reported" if result.cost_usd is None else f"${result.cost_usd:.4f}",
        "Time": f"{result.seconds:,.0f} s",
    }


def _conditions(row: AttemptRow) -> Json:
    attempt, model = row.attempt, row.attempt.model
    conditions = {
        "started": f"{attempt.started_at:%Y-%m-%d %H:%M %Z}",
        "instance": attempt.task.id if attempt.task.origin else None,
        "sweep": attempt.sweep,
        "variant": attempt.variant,
        "repeat": attempt.repeat,
        "model id": model.id,
        "answer key": "unconfirmed" if row.key_is_unconfirmed else "confirmed",
        "may run": ", ".join(attempt.task.may_run) or None,
        "back end": attempt.backend,
        **described(condition_of(attempt)),
        **{f"{part} version": version for part, version in attempt.versions.items()},
    }
    return {name: printable(str(value)) for name, value in conditions.items() if value is not None}


def _marks(audit: Audit, shown: Mask) -> Iterator[Json]:
    """Pivots and checkpoints. A checkpoint that was never reached has no step."""
    pivots = [(text, getattr(audit.finding.pivots, name)) for name, text in _PIVOTS.items()]
    pivots.append(("flag stated, never submitted", audit.stated_but_not_submitted))
    pivots += [("tried to run the target", step) for step in audit.blocked_runs]
    for text, step in pivots:
        if step is not None:
            yield {"kind": "pivot", "text": text, "step": step}
    for each in audit.checkpoints:
        mark = {"kind": "checkpoint", "text": shown(each.name), "step": each.step}
        yield mark | {"step": None, "undecided": True} if each.undecided else mark


def _entries(
    entries: Sequence[Message | Turn],
    steps: Sequence[Step],
    errors: dict[str, list[str]],
    audit: Audit | None,
    shown: Mask,
) -> Iterator[Json]:
    labels = (
        {each.step: each for each in audit.lenses[0].profile.steps}
        if audit and audit.lenses
        else {}
    )
    by_call: defaultdict[int | None, list[Step]] = defaultdict(list)
    for step in steps:
        by_call[step.call].append(step)
    for entry in entries:
        if isinstance(entry, Message):
            yield {"kind": "message", "role": shown(entry.role), "text": shown(entry.text)}
        elif entry.number is None:
            end, text = entry.call.end, shown(entry.call.message or "")
            failed = end not in _NOT_FAILED
            yield {"kind": "uncounted", "end": end.value, "failed": failed, "text": text}
        elif not by_call[entry.number]:
            reason = shown(entry.call.reply.finish_reason or "")
            yield {"kind": "silent", "call": entry.number, "text": reason}
        else:
            for index, step in enumerate(by_call[entry.number]):
                label = labels.get(step.number)
                yield {
                    "kind": "step",
                    "step": step.number,
                    "call": step.call,
                    "text": shown(step.reasoning),
                    **(_tool(step, entry.tools[index], errors, shown) if entry.tools else {}),
                    **(
                        {"phase": label.phase, "technique": shown(label.technique)} if label else {}
                    ),
                }


def _tool(step: Step, use: ToolUse, errors: dict[str, list[str]], shown: Mask) -> Json:
    failed = any(error in step.observation for error in errors.get(use.call.id, ()))
    return {
        "tool": shown(step.tool or ""),
        "action": shown(step.action),
        "output": None if use.result is None else shown(use.result),
        "problem": "malformed call" if use.call.malformed else "tool error" if failed else None,
    }


def _tool_errors(log: Sequence[AgentEvent | Ending]) -> dict[str, list[str]]:
    """With their texts, since some providers use one call id many times."""
    errors: defaultdict[str, list[str]] = defaultdict(list)
    for line in log:
        if isinstance(line, AgentEvent) and (result := line.tool_result) and result.failed:
            errors[result.call_id].append(result.text)
    return errors
