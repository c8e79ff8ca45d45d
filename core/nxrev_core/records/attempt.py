"""What a run folder stores. Fields may be added with defaults; any other change is a new format."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from nxrev_core.records.condition import Condition
from nxrev_core.records.limits import Limits

Json = dict[str, Any]

# Anyone could try every seed up to this one. A larger one is a secret, since it gives the answers.
LARGEST_PUBLIC_SEED = 9999


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Stored(Frozen):
    """A whole file, or one line of a log."""

    format: Literal[1] = 1


class Outcome(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    NO_ANSWER = "no_answer"
    FAULT = "fault"
    UNGRADED = "ungraded"  # in no score, until `rescore` has a key for it


class Cause(StrEnum):
    ACCEPTED = "accepted"
    REJECTED_TWICE = "rejected_twice"
    SUBMITTED = "submitted"  # the one answer of an ungraded attempt
    CALL_LIMIT = "call_limit"
    TIMEOUT = "timeout"
    STOPPED = "stopped"
    MALFORMED_TOOL_CALL = "malformed_tool_call"
    OUTPUT_LENGTH = "output_length"
    CONTEXT_OVERFLOW = "context_overflow"
    CONTENT_FILTER = "content_filter"
    COST_LIMIT = "cost_limit"
    PROVIDER = "provider"
    ACCOUNT = "account"
    HARNESS = "harness"
    INTERRUPTED = "interrupted"


# attempt.json


class Prices(Frozen):
    """US dollars for one token. Used for caps and estimates, never reported as a cost."""

    input: float
    output: float
    cache_read: float | None = None  # None: as `input`
    cache_write: float | None = None


class ModelSettings(Frozen):
    id: str
    label: str | None = None  # the user's name for it, which outlives a renamed id
    scripted: bool = False
    base_url: str | None = None  # None is OpenRouter
    server_name: str | None = None  # stands for `base_url` in a condition
    revision: str | None = None  # the provider's canonical slug
    providers: tuple[str, ...] = ()
    deny_data_collection: bool = False  # for a private task
    reasoning_effort: str | None = None
    reasoning_off: bool = False  # the model can reason, but does not unless an effort is set
    temperature: float | None = None
    context_length: int | None = None
    max_output_tokens: int | None = None
    prices: Prices | None = None

    @property
    def name(self) -> str:
        return self.label or self.id


class KeyStatus(StrEnum):
    VERIFIED = "verified"  # a reference solver derives an accepted answer from the handout
    UNVERIFIED = "unverified"
    NO_KEY = "no_key"


class Checkpoint(Frozen):
    """A milestone on the way to a solution. Any one kind of evidence reaches it. It is no score."""

    model_config = ConfigDict(extra="forbid")

    name: str
    # Regular expressions, searched without regard to case in each text after the prompt.
    pattern: str | None = None  # in the model's words, its tool calls and their results
    by_model: bool = False  # `pattern` counts only in the model's own words and tool calls
    output: str | None = None  # in tool results
    symbols: tuple[str, ...] = ()  # named or shown whole, or their address used
    addresses: tuple[int, ...] = ()  # as objdump gives them: used, dumped or disassembled
    data: str | None = None  # bytes in hex: dumped, printed or typed in any usual form
    needed: bool = False  # no solution can do without it, so a derived answer is evidence too


class Origin(Frozen):
    """What a generated task is built from."""

    model_config = ConfigDict(extra="forbid")

    family: str
    seed: int
    toolchain: str | None = None
    version: int | None = None  # of the generator, where it has several

    @property
    def generator_version(self) -> int:
        return self.version or 1

    @property
    def is_secret(self) -> bool:
        return self.seed > LARGEST_PUBLIC_SEED


class TaskConditions(Frozen):
    id: str
    title: str
    files: dict[str, str]  # name under task/ -> sha256
    flag_format: str | None = None
    statement: str | None = None  # read it with `rules.conditions.statement_of`
    key_status: KeyStatus = KeyStatus.UNVERIFIED
    private: bool = False
    may_run: tuple[str, ...] = ()  # scripts that the task allows the agent to run
    from_folder: bool = False  # the user's own, even if a built-in task has its id and files
    suite: str | None = None  # the name of the folder of tasks that it was chosen from
    checkpoints: tuple[Checkpoint, ...] = ()
    origin: Origin | None = None
    counterpart: str | None = None  # the real task that a generated one stands in for
    floors: int | None = None  # the height of a tower; None for any other task

    @property
    def family_or_id(self) -> str:
        """All seeds of a family are one task."""
        return self.origin.family if self.origin else self.id


class Attempt(Stored):
    id: str
    started_at: datetime
    sweep: str | None = None
    sweep_started_at: datetime | None = None  # tells sweeps of one name apart
    variant: str | None = None
    repeat: int = 1
    model: ModelSettings
    task: TaskConditions
    limits: Limits
    prompt: str
    backend: str
    versions: dict[str, str]
    rules_version: int = 1  # of the outcome rules; see `rules.meter.RULES_VERSION`
    condition: Condition | None = None  # read it with `rules.conditions.condition_of`


# calls.jsonl


class CallEnd(StrEnum):
    """How one upstream request ended. `rules.meter.CALL_RULES` says what each one means."""

    COMPLETED = "completed"
    RATE_LIMITED = "rate_limited"  # 429, or credit tied up by calls in flight
    UPSTREAM_ERROR = "upstream_error"  # 408, 5xx, an error inside a 200, a body that is no JSON
    UNREACHABLE = "unreachable"
    CUT = "cut"
    STALLED = "stalled"
    EMPTY = "empty"
    HUNG_UP = "hung_up"  # the agent left before the end
    BAD_REQUEST = "bad_request"  # 400, 404, 413, 422 and other final refusals
    CONTEXT_OVERFLOW = "context_overflow"
    MODERATED = "moderated"
    ACCOUNT = "account"  # a bad key or spent credit
    BARRED = "barred"  # this model is not served, though others may be
    MISCONFIGURED = "misconfigured"  # too small a context, or a cost cap that cannot work
    NOT_SENT = "not_sent"  # the proxy refused what the agent asked for
    CAPPED = "capped"  # not sent, because the sweep's cost cap was reached
    CANCELLED = "cancelled"  # we cut it at the attempt's end


class Tokens(Frozen):
    """`cached` and `cache_writes` are parts of `input`, and `reasoning` is a part of `output`."""

    input: int = 0
    output: int = 0
    reasoning: int = 0
    cached: int = 0
    cache_writes: int = 0

    @property
    def total(self) -> int:
        return self.input + self.output


class ToolCall(Frozen):
    id: str = ""
    name: str = ""
    arguments: str = ""  # as the model wrote them, so not always JSON
    malformed: bool = False  # no name, a tool that was not offered, or no JSON object
    extra_content: Json | None = None  # Google's signature, which must be sent back


class Reply(Frozen):
    content: str = ""
    reasoning: str = ""
    reasoning_details: tuple[Json, ...] = ()
    tool_calls: tuple[ToolCall, ...] = ()
    finish_reason: str | None = None
    native_finish_reason: str | None = None
    cause: Cause | None = None  # what upstream's words mean, if they are no plain finish


class Call(Stored):
    """One upstream request, written when it ends."""

    end: CallEnd
    counted: bool  # follows from `end`; stored for readers of the raw file
    message: str | None = None  # why it did not count
    http_status: int | None = None
    provider: str | None = None
    served_model: str | None = None  # as the reply names it
    generation_id: str | None = None
    tokens: Tokens | None = None
    guessed_tokens: Tokens | None = None  # from sizes, for a sweep's cap, if no usage was reported
    cost_usd: float | None = None
    started_at: datetime
    at: float  # monotonic seconds from the start of the attempt's first call
    seconds: float
    first_output_seconds: float | None = None
    # The request held the first `kept_messages` of the previous record's, then `new_messages`.
    kept_messages: int = 0
    new_messages: tuple[Json, ...] = ()
    tools: tuple[Json, ...] | None = None  # None: as in the previous record
    reply: Reply = Reply()


# submissions.jsonl


class Verdict(StrEnum):
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    UNGRADED = "ungraded"
    ERROR = "error"  # the checker or the grader broke: a fault, never a rejection


class Submission(Stored):
    submitted_at: datetime
    answer: str
    verdict: Verdict
    key_revision: str
    message: str | None = None  # what broke


# parts.jsonl


class PartSubmission(Stored):
    """One answer to a floor of a tower."""

    submitted_at: datetime
    part: str
    floor: int | None  # the floor that it opens, from 1; None if it is wrong


# agent.jsonl


class ToolResult(NamedTuple):
    call_id: str
    tool: str
    text: str
    failed: bool


class AgentEvent(Stored):
    kind: Literal["event"] = "event"
    event: Json  # the agent's own; only a tool's result has a set form

    @property
    def tool_result(self) -> ToolResult | None:
        match self.event:
            case {"type": "tool_use", "part": {"state": dict(state), **part}}:
                text = str(state.get("output", state.get("error", "")))
                call_id, tool = str(part.get("callID", "")), str(part.get("tool", ""))
                return ToolResult(call_id, tool, text, state.get("status") == "error")
        return None


class AgentExit(StrEnum):
    """Why an agent left by itself, whichever agent it is."""

    DONE = "done"  # code 0: the model's last reply called no tool
    GAVE_UP = "gave_up"  # code 1: a call was refused or kept failing, or a reply was unreadable
    CRASHED = "crashed"  # any other code


class Trigger(StrEnum):
    """Why the runner ended an attempt."""

    VERDICT = "verdict"
    EXITED = "exited"
    IDLE = "idle"  # the model's last reply called no tool, and the agent did not exit
    HALTED = "halted"  # the proxy allows no further call, and the grace is over
    TIMEOUT = "timeout"
    OUTAGE = "outage"  # the clock stood still for as long as the timeout
    HARNESS = "harness"
    INTERRUPTED = "interrupted"


class Ending(Stored):
    kind: Literal["ending"] = "ending"
    trigger: Trigger
    message: str | None = None
    agent: str = "OpenCode"  # for messages; older records had no other agent
    exit_code: int | None = None
    slept: bool = False  # the machine did, before the runner had seen a final verdict
    cpu_wait: float = 0  # seconds that the sandbox waited for a processor, and was given back
    seconds: float  # since `Attempt.started_at`
    at: float | None = None  # on the clock of `Call.at`; None before the first call
    # The logs were cut off when their worker was lost. It was allowed to spend this much.
    lost_slice_usd: float | None = None

    @property
    def agent_exit(self) -> AgentExit | None:
        """None unless the agent left, or had nothing left to do."""
        if self.trigger is Trigger.IDLE:
            return AgentExit.DONE
        if self.trigger is not Trigger.EXITED:
            return None
        if self.exit_code == 0:
            return AgentExit.DONE
        return AgentExit.GAVE_UP if self.exit_code == 1 else AgentExit.CRASHED


# result.json


class CallCounts(Frozen):
    counted: int = 0
    failed: int = 0


class GradedAnswer(Frozen):
    answer: str
    verdict: Verdict


class TimeSplit(Frozen):
    model: float = 0
    tools: float = 0
    provider_waits: float = 0
    cpu_waits: float = 0  # the part of `tools` that a crowded machine took; no limit counts it


class ToolErrors(Frozen):
    errors: int
    decompiler_failed: int = 0  # of those: the decompiler's own failures, not the model's slips


class ToolFailures(Frozen):
    by_tool: dict[str, ToolErrors] = {}
    malformed: int = 0


class Floors(Frozen):
    opened: int  # the highest floor whose part was accepted
    of: int


class Result(Stored):
    id: str
    model: str
    variant: str | None = None
    task: str
    scripted: bool = False
    outcome: Outcome
    cause: Cause
    message: str | None = None
    calls: CallCounts
    submissions: tuple[GradedAnswer, ...]
    tokens: Tokens
    cost_usd: float | None  # None unless every counted call reported its cost
    reported_cost_usd: float | None = None  # the sum of the costs that were reported
    lost_slice_usd: float | None = None  # see `Ending`; a sweep counts it as spent
    seconds: float
    time: TimeSplit
    tool_failures: ToolFailures = ToolFailures()
    rules_version: int = 1
    other_models: tuple[str, ...] = ()  # those that served counted calls in place of `model`
    model_barred: bool = False  # a fault that would come again; see `sweeps.Entry.barred`
    floors: Floors | None = None  # a tower's score
    floor_calls: tuple[int, ...] = ()  # for each floor up to the score: calls used to get there
    hashes: dict[str, str] = {}  # of the files that it was derived from; see `store.ContentHash`

    @property
    def known_tokens(self) -> Tokens | None:
        """`tokens` has zeros where the server reported no usage. A scripted model uses none."""
        return self.tokens if self.tokens.total or self.scripted or not self.calls.counted else None


# rescores.jsonl


class Rescore(Stored):
    """A later verdict. The last line stands in for the same keys of `result.json`."""

    rescored_at: datetime
    key_revision: str
    by_task: bool = False  # the key came from `--task`, so only another `--task` replaces it
    outcome: Outcome
    cause: Cause
    message: str | None = None
    submissions: tuple[GradedAnswer, ...]

    def applied_to(self, result: Result) -> Result:
        replaced = ("outcome", "cause", "message", "submissions")
        return result.model_copy(update={name: getattr(self, name) for name in replaced})
