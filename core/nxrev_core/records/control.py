"""The messages between the runner, the proxy and the grader. Internal, and never stored.

Each service has two Unix sockets. The agent's takes `Authorization: Bearer <attempt token>`.
The control socket takes the command's secret instead, and serves:

    PUT    /attempts/{id}            a registration in; status lines out, for as long as the
                                     connection lasts. That connection is the lease.
    DELETE /attempts/{id}            close it; answers when its log is whole
    PUT    /upstream                 proxy: `Upstream`
    PUT    /cost-cap                 proxy: `CostCap`
    POST   /models/check             proxy: `ModelSettings` in, the same filled in out. With
                                     `?output=N`, the key must afford N output tokens
    PUT    /attempts/{id}/verdicts   proxy, from the grader: `Verdicts` in, `ProxyStatus` out
    POST   /check                    grader: `Batch` in, `BatchVerdicts` out; nothing is logged

A 400 carries one line of text for the user, and so does a 403, for a refused API key.
"""

from typing import NamedTuple

from pydantic import Field

from nxrev_core.records.attempt import Cause, Frozen, Json, ModelSettings, Tokens, Verdict
from nxrev_core.records.limits import Limits

SECRET_VARIABLE = "NXREV_CONTROL_SECRET"
HEARTBEAT_SECONDS = 0.5


class Upstream(Frozen):
    base_url: str | None = None  # None is OpenRouter
    api_key: str | None = Field(default=None, repr=False)
    # The user's HTTPS_PROXY, HTTP_PROXY and NO_PROXY, by scheme ("https", "http", "no").
    proxies: dict[str, str] = Field(default={}, repr=False)
    certificates: str | None = Field(default=None, repr=False)  # the user's SSL_CERT_FILE


class CostCap(Frozen):
    """For all attempts together, from now on."""

    dollars_left: float


class ScriptedTurn(Frozen):
    """One reply of a scripted model."""

    # A regular expression that the latest tool result must match, or the model says what it
    # missed and stops. `{found}` in the arguments' values stands for the match's first group.
    expect: str | None = None
    text: str = ""
    tool: str | None = None
    arguments: Json = Field(default={})
    more_arguments: tuple[Json, ...] = ()  # for further calls of the tool in the same reply


class Registration(Frozen):
    folder: str  # relative to the runs directory
    token: str = Field(repr=False)
    limits: Limits


class ProxyRegistration(Registration):
    model: ModelSettings
    script: tuple[ScriptedTurn, ...] | None = None
    # An agent may skip an MCP server that is down without a word; its requests then lack these.
    required_tools: tuple[str, ...] = ()
    cost_slice: float | None = None  # this attempt's share of a sweep's cost cap


class GraderRegistration(Registration):
    answer: Json | None = Field(repr=False)  # a dumped `AnswerKey`; None for an ungraded attempt


class Checked(NamedTuple):
    verdict: Verdict
    message: str | None = None  # what broke; never a part of the key


class Batch(Frozen):
    key: Json = Field(repr=False)  # a dumped `nxrev_core.taskspec.answer.AnswerKey`
    answers: tuple[str, ...]


class BatchVerdicts(Frozen):
    checked: tuple[Checked, ...]


class Verdicts(Frozen):
    """The grader's status line, and what it tells the proxy before the agent hears a verdict."""

    rejected: int = 0
    floor: int = 0  # the highest that is open, on a tower
    finished: bool = False  # accepted, out of submissions, or broken: no further call is served
    error: str | None = None


class ProxyStatus(Frozen):
    counted: int = 0
    failed: int = 0
    rate_limited: int = 0  # of the failed
    budget: int
    tokens: Tokens = Tokens()
    cost_usd: float | None = None
    charged_usd: float = 0  # as a sweep's cap counts it: with estimates where no cost is reported
    at: float | None = None  # now, on the clock of `Call.at`; None before the first call
    stopped_seconds: float = 0  # the part of `at` that is not the agent's time
    in_flight: int = 0
    retrying: bool = False  # the latest call failed
    idle_seconds: float = 0  # since the last byte from upstream, or the start of a later call
    silent_seconds: float = 0  # for which the calls in flight have given no output
    tools: tuple[str, ...] = ()  # those that the last counted reply called
    halt: Cause | None = None
    error: str | None = None  # the proxy itself broke, for example on a full disk

    @property
    def agent_seconds(self) -> float:
        return (self.at or 0) - self.stopped_seconds
