"""What a bundle keeps of each record. Keys are listed to be kept, so a new one stays out."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel

from nxrev_core.api_keys import is_openrouter
from nxrev_core.records.attempt import (
    Attempt,
    Call,
    Ending,
    GradedAnswer,
    ModelSettings,
    PartSubmission,
    Reply,
    Rescore,
    Result,
    Submission,
    TaskConditions,
    ToolCall,
    ToolFailures,
)
from nxrev_core.records.audit import Audit, FlagFinding, Profile
from nxrev_core.rules.conditions import condition_of, statement_of
from nxrev_core.rules.meter import CAP_MESSAGE
from nxrev_core.rules.outcome import has_tool_call_as_text
from nxrev_core.rules.rescoring import CUT_SHORT
from nxrev_core.storage.sweeps import Sweep
from nxrev_report.attempts.disclosure import HiddenSeeds, secret_seeds
from nxrev_report.verification.results import WITHHELD

Record = TypeVar("Record", bound=BaseModel)

# Above every seed that is drawn, so that a reader hides the stand-ins as it does secret seeds.
STAND_IN_SEEDS = 10**18

_OWN_MESSAGES = (None, CAP_MESSAGE, CUT_SHORT)  # any other may name a host or a file
_WORD = re.compile(r"[A-Za-z_]{1,40}")
_ADDRESS = re.compile(r"\b\w+://[^\s)]+|\b(?:localhost|\d{1,3}(?:\.\d{1,3}){3}):\d+")
# A local server may name its model by a file.
_FOLDER = re.compile(r"(?:^|(?<=[\s(=]))(?:~|\.{1,2}|[A-Za-z]:)?[/\\](?:[^/\\\n]+[/\\])+")


def _only(record: Record, kept: str, **replaced: Any) -> Record:
    return type(record)(**{key: getattr(record, key) for key in kept.split()}, **replaced)


def _message(text: str | None) -> str | None:
    return text if text in _OWN_MESSAGES else WITHHELD


def _answers(graded: Iterable[GradedAnswer]) -> list[GradedAnswer]:
    return [_only(each, "verdict", answer=WITHHELD) for each in graded]


class Redactor:
    """Equal secrets get equal stand-ins, so attempts are pooled and paired as before."""

    def __init__(self, attempts: Sequence[Attempt], sweeps: Sequence[Sweep]) -> None:
        """`attempts` are oldest first, so that a stand-in's number says nothing of its secret."""
        seeds = secret_seeds(attempts, sweeps)
        self._seeds = {seed: STAND_IN_SEEDS + n for n, seed in enumerate(dict.fromkeys(seeds), 1)}
        self._hidden = HiddenSeeds(seeds)
        self._numbers: dict[str, dict[Hashable, int]] = defaultdict(dict)

    def _stand_in(self, kind: str, secret: Hashable) -> str:
        numbers = self._numbers[kind]
        return f"{kind}{numbers.setdefault(secret, len(numbers) + 1)}"

    def name(self, text: str) -> str:
        """Without a secret seed, an address or a folder."""
        text = _ADDRESS.sub(lambda found: self._stand_in("address", found[0]), text)
        text = _FOLDER.sub(lambda found: self._stand_in("folder", found[0].casefold()) + "/", text)
        return self._hidden.in_text(text)

    def _names(self, record: BaseModel, keys: str) -> dict[str, Any]:
        def cleaned(value: Any) -> Any:
            if isinstance(value, dict):
                return {self.name(key): cleaned(each) for key, each in value.items()}
            return (
                tuple(map(cleaned, value))
                if isinstance(value, tuple)
                else value and self.name(value)
            )

        return {key: cleaned(getattr(record, key)) for key in keys.split()}

    def model(self, model: ModelSettings) -> ModelSettings:
        return _only(
            model,
            "scripted providers deny_data_collection reasoning_effort reasoning_off temperature "
            "context_length max_output_tokens prices",
            base_url=None if is_openrouter(model.base_url) else WITHHELD,
            **self._names(model, "id label server_name revision"),
        )

    def attempt(self, attempt: Attempt, private: Collection[str]) -> Attempt:
        """An unnamed server must have got its number already."""
        condition = condition_of(attempt)
        names = self._names(condition, "server revision decompiler_version tool_versions")
        return _only(
            attempt,
            "id started_at sweep_started_at repeat limits backend rules_version",
            **self._names(attempt, "sweep variant versions"),
            model=self.model(attempt.model),
            task=self._task(attempt.task, statement_of(attempt), private),
            prompt=WITHHELD,
            condition=condition.model_copy(update=names),
        )

    def _task(
        self, task: TaskConditions, statement: str, private: Collection[str]
    ) -> TaskConditions:
        files, origin = task.files, task.origin
        if origin and origin.is_secret:
            # Seeds could be tried until what they generate has these hashes.
            files = {WITHHELD: self._stand_in("files", (*sorted(files.items()),))}
            statement = self._stand_in("statement", statement)
            origin = origin.model_copy(update={"seed": self._seeds[origin.seed]})
        return _only(
            task,
            "key_status may_run from_folder floors",
            **self._names(task, "id title suite"),
            files=files,
            statement=statement,
            origin=origin,
            counterpart=None if task.counterpart in private else task.counterpart,
        )

    def call(self, call: Call, model: ModelSettings) -> Call:
        return _only(
            call,
            "end counted http_status tokens guessed_tokens cost_usd started_at at seconds "
            "first_output_seconds",
            **self._names(call, "provider served_model"),
            generation_id=call.generation_id if is_openrouter(model.base_url) else None,
            message=_message(call.message),
            reply=_reply(call.reply),
        )

    def submission(self, submission: Submission) -> Submission:
        return _only(
            submission,
            "submitted_at verdict",
            answer=WITHHELD,
            key_revision=self._stand_in("key", submission.key_revision),
            message=_message(submission.message),
        )

    def result(self, result: Result) -> Result:
        return _only(
            result,
            "id scripted outcome cause calls tokens cost_usd reported_cost_usd lost_slice_usd "
            "seconds time rules_version model_barred floors floor_calls",
            **self._names(result, "model variant task"),
            other_models=sorted(map(self.name, result.other_models)),
            message=_message(result.message),
            submissions=_answers(result.submissions),
            tool_failures=ToolFailures(malformed=result.tool_failures.malformed),
        )

    def rescore(self, rescore: Rescore) -> Rescore:
        return _only(
            rescore,
            "rescored_at by_task outcome cause",
            key_revision=self._stand_in("key", rescore.key_revision),
            message=_message(rescore.message),
            submissions=_answers(rescore.submissions),
        )

    def sweep(self, sweep: Sweep, withheld: Collection[str]) -> Sweep:
        """`withheld` are the ids of the tasks that it must not name."""
        suite_of = {task: suite for task, suite in sweep.suite_of.items() if task not in withheld}
        gone = {*sweep.suite_of.values()} - {*suite_of.values()}
        public = sweep.model_copy(
            update={
                "tasks": tuple(task for task in sweep.tasks if task not in withheld),
                "suite_of": suite_of,
                "suites": {name: each for name, each in sweep.suites.items() if name not in gone},
            }
        )
        setups = [
            _only(
                setup,
                "limits agent decompiler closed_book ungraded",
                **self._names(setup, "variant"),
                model=self.model(setup.model),
                prompt=setup.prompt and WITHHELD,
            )
            for setup in sweep.setups
        ]
        # Even a small seed stays out: the seeds of some suites are drawn from it.
        return _only(
            public,
            "started_at repeats limits max_total_cost",
            **self._names(public, "name tasks suites suite_of versions"),
            seed=self._seeds.get(sweep.seed, STAND_IN_SEEDS),
            models=list(map(self.model, sweep.models)),
            setups=setups,
        )


def _reply(reply: Reply) -> Reply:
    """Just what the outcome rules look at. The name of a tool that was offered is no secret."""
    tools = [
        ToolCall(name="" if each.malformed else each.name, malformed=each.malformed)
        for each in reply.tool_calls
    ]
    return Reply(
        content="<tool_call>" if has_tool_call_as_text(reply) else "",
        tool_calls=tuple(tools),
        finish_reason=_reason(reply.finish_reason),
        native_finish_reason=_reason(reply.native_finish_reason),
        cause=reply.cause,
    )


def _reason(text: str | None) -> str | None:
    if text is None or _WORD.fullmatch(text):
        return text
    return "malformed" if "malformed" in text.lower() else WITHHELD


def redacted_part(part: PartSubmission) -> PartSubmission:
    return _only(part, "submitted_at floor", part=WITHHELD)


def redacted_ending(ending: Ending) -> Ending:
    kept = "trigger agent exit_code slept cpu_wait seconds at lost_slice_usd"
    return _only(ending, kept, message=_message(ending.message))


def redacted_audit(audit: Audit, attempt: Attempt) -> Audit:
    """`attempt` is the redacted one."""

    def bare(finding: FlagFinding) -> FlagFinding:
        return _only(finding, "provenance origin first_seen_in pivots")

    return _only(
        audit,
        "log_format category scripted solved decided_by likely_recall",
        model=attempt.model.name,
        benchmark=attempt.task.suite or "nxrev",
        task=attempt.task.id,
        finding=bare(audit.finding),
        lenses=[
            _only(each, "name version", finding=bare(each.finding), profile=Profile())
            for each in audit.lenses[:1]
        ],
    )
