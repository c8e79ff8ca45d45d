"""The report as `--json` prints it and the page shows it. No field holds a flag or a transcript.

Rates are from 0 to 1, and a value that the data does not define is None. A `model` is the `name`
of a `LeaderboardRow`, and a `task` the `name` of a `TaskSummary`; each is unique within a report.
"""

from datetime import datetime
from typing import Literal

from nxrev_core.records.attempt import Cause, Floors, Frozen, Outcome, Stored
from nxrev_core.records.audit import FlagOrigin, Provenance
from nxrev_report.attempts.loading import Exclusion

Select = Literal["all", "best"]


class Rate(Frozen):
    """A mean over tasks, with its 95% interval."""

    value: float
    low: float
    high: float
    tasks: int


class AuditedRate(Frozen):
    """`value` is None while a pass is unaudited. The truth is then between the bounds."""

    value: float | None
    at_least: float
    at_most: float


class LeaderboardRow(Frozen):
    """A row of the leaderboard: one model under one set of conditions."""

    name: str  # with "(scripted)", and the conditions that set it apart from other rows
    variant: str | None
    scripted: bool
    served_by: tuple[str, ...]  # the models that answered in place of the one asked for
    rank: int | None  # None if it lacks a task on which another row has a score
    tied: bool
    pass_rate: Rate | None  # None with only faults
    verified: AuditedRate | None  # shown as "credited"
    verified_strict: AuditedRate | None  # shown as "backed"
    attempts: int  # those that count: no faults, and none that `--select best` passed over
    passes: int
    unaudited_passes: int
    unverified_key_attempts: int
    missing_tasks: tuple[str, ...]  # without a score, also those that a sweep never reached
    missing_attempts: int  # planned by a sweep, and without a score
    refusals: int
    pass_rate_without_refusals: Rate | None
    closed_book_tasks: tuple[str, ...]  # which this model, in any row, passed with `--closed-book`
    pass_rate_without_closed_book_tasks: Rate | None
    pass_at_k: dict[int, float]  # empty without repeats of every task
    # Over every scored attempt, failed ones too. None where one of them did not report it.
    tokens_per_attempt: float | None
    cost_per_attempt: float | None
    tokens_per_solve: float | None  # also None without a pass
    cost_per_solve: float | None
    attempts_without_cost: int
    # All that was reported, for faults and for every suite too.
    total_tokens: int | None
    attempts_without_tokens: int
    reported_cost_usd: float | None
    on_token_front: bool  # the Pareto front of `pass_rate` and `tokens_per_attempt`
    on_cost_front: bool
    malformed_calls: int
    faults: int
    pass_rate_if_faults_failed: float
    rank_if_faults_failed: int | None
    causes: dict[Cause, int]  # why its attempts ended, faults included
    provenance: dict[str, int]  # of its passes: a `Provenance`, or "unaudited"
    conditions: dict[str, str]


class SuiteRow(Frozen):
    name: str
    rank: int | None
    tied: bool
    pass_rate: Rate


class SuiteRanking(Frozen):
    suite: str
    scored_tasks: int
    rows: tuple[SuiteRow, ...]  # those with a score on it


class CheckpointShare(Frozen):
    name: str
    reached: int
    of: int  # the audited attempts for which it was decided


class TaskSummary(Frozen):
    """A task under one set of files and one prompt. All seeds of a family are one task."""

    name: str
    id: str  # or the family
    title: str
    private: bool
    generated: bool
    unverified_key: bool
    may_run: tuple[str, ...]  # scripts that the agent was allowed to run
    passed_closed_book_by: tuple[str, ...]  # rows of the leaderboard
    instances: int
    pass_rate: float | None  # each model weighted equally; None with only faults
    models: int
    attempts: int
    passes: int
    faults: int
    # "fully supported", "mixed", "unsupported" or "unaudited"; None without a pass.
    signature: str | None
    signature_strict: str | None
    funnel: tuple[CheckpointShare, ...]  # its checkpoints; none for a private task
    conditions: dict[str, str]


class MatrixCell(Frozen):
    """One model on one task. A pair that was never tried has no cell."""

    model: str
    task: str
    pass_rate: float | None  # None with only faults
    attempts: int
    passes: int
    faults: int
    awaiting_rescore: int  # graded before the key changed, and in no score
    causes: dict[Cause, int]
    unverified_key: bool
    attempt_ids: tuple[str, ...]  # all of them, oldest first


class PairComparison(Frozen):
    """Two models on the tasks that both have. `first` stands higher on the leaderboard."""

    first: str
    second: str
    variants: bool  # of one model, and so compared on the same seeds
    tasks: int  # for towers, seeds; the rates are then mean floors
    first_rate: float | None
    second_rate: float | None
    first_better: int  # tasks
    second_better: int
    p_value: float | None
    better: str | None  # None: the data cannot tell them apart
    sentence: str
    on_same_seeds: dict[str, tuple[float, float]]  # for variants: both rates on each task


class MeanFloors(Frozen):
    """A mean over seeds, with its 95% interval."""

    value: float
    low: float
    high: float
    seeds: int


class TowerRow(Frozen):
    """As `LeaderboardRow`, with floors for a score and seeds for tasks."""

    name: str
    variant: str | None
    scripted: bool
    served_by: tuple[str, ...]
    rank: int | None
    tied: bool
    floors: MeanFloors | None
    by_seed: dict[str, float]  # by the task's id
    missing_seeds: tuple[str, ...]
    missing_attempts: int
    attempts: int
    passes: int  # reached the top
    faults: int
    refusals: int
    floors_without_refusals: MeanFloors | None
    share_by_floor: tuple[float, ...]  # of attempts that opened floor 1, 2 and so on
    floors_by_calls: tuple[float, ...]  # the mean after 0 calls, 1 call and so on
    cost_per_attempt: float | None
    total_tokens: int | None
    causes: dict[Cause, int]
    conditions: dict[str, str]


class TowerRanking(Frozen):
    """The towers of one height and generator. Their attempts are in no pass rate."""

    name: str
    title: str
    height: int
    seeds: tuple[str, ...]  # the ids of the towers on which the rows are ranked
    rows: tuple[TowerRow, ...]
    comparisons: tuple[PairComparison, ...]
    conditions: dict[str, str]


class BudgetPoint(Frozen):
    spent: int | float  # in one attempt
    score: float  # had every attempt been stopped there; it holds until the next point


class BudgetCurves(Frozen):
    """One row's score against what was spent. The model was told the full budget."""

    model: str
    tower: str | None  # the `name` of a `TowerRanking`, whose scores are mean floors
    calls: tuple[BudgetPoint, ...]
    tokens: tuple[BudgetPoint, ...] | None  # None if an attempt that scored did not report them
    cost_usd: tuple[BudgetPoint, ...] | None
    attempts_without_logs: int  # they needed them, and stand at all that they spent


class Counterpart(Frozen):
    """One model on a real task and on the generated one that stands in for it."""

    model: str
    real_task: str
    fresh_task: str
    real_rate: float
    fresh_rate: float


class Freshness(Frozen):
    """One model's means over its `pairs`. A drop from real to fresh hints at memorised answers."""

    model: str
    real: Rate
    fresh: Rate
    pairs: tuple[Counterpart, ...]


class TrendPoint(Frozen):
    sweep: str
    started_at: datetime
    model: str
    pass_rate: Rate
    complete: bool  # it has every task that this model has in any sweep


class ProviderFaults(Frozen):
    provider: str  # that of its last failed call, "unknown", or `pictures.NO_PROVIDER`
    faults: int
    causes: dict[Cause, int]


class Rescoring(Frozen):
    at: datetime  # of the latest
    by_task: bool  # the key came from `rescore --task`
    original_outcome: Outcome
    original_cause: Cause


class AttemptLine(Frozen):
    id: str
    path: str  # under the run folder, with `*` for a hidden seed
    model: str
    task: str
    instance: str  # the task's own id, which tells a family's seeds apart
    sweep: str | None
    repeat: int
    started_at: datetime
    outcome: Outcome
    cause: Cause
    floors: Floors | None
    counted: bool
    private: bool
    provenance: Provenance | None  # None: unaudited
    origin: FlagOrigin | None
    backed: bool | None  # None unless it is an audited pass
    decided_by: str | None  # the provenance: "rules", or "person" after a review
    provenance_by_rules: Provenance | None
    rescored: Rescoring | None
    calls: int
    tokens: int | None
    cost_usd: float | None
    seconds: float


class ReportDocument(Stored):
    nxrev: str  # the version that computed it
    first_started_at: datetime
    last_started_at: datetime
    select: Select
    filters: dict[str, tuple[str, ...]]  # option -> its values
    suites: tuple[str, ...]  # such as "maru6 (5 of 6)"
    sweeps: tuple[str, ...]
    notes: tuple[str, ...]  # sentences that must be shown with the leaderboard
    method: tuple[str, ...]  # sentences on how the numbers are made
    scored_tasks: int  # of the leaderboard
    leaderboard: tuple[LeaderboardRow, ...]  # the ranked rows first
    suite_rankings: tuple[SuiteRanking, ...]  # empty with a single suite
    towers: tuple[TowerRanking, ...]
    tasks: tuple[TaskSummary, ...]
    cells: tuple[MatrixCell, ...]
    comparisons: tuple[PairComparison, ...]  # each pair once
    score_against_budget: tuple[BudgetCurves, ...]  # of the rows that have a score
    freshness: tuple[Freshness, ...]
    trend: tuple[TrendPoint, ...]  # oldest first; empty with fewer than two sweeps
    faults_by_provider: tuple[ProviderFaults, ...]
    exclusions: tuple[Exclusion, ...]
    attempts: tuple[AttemptLine, ...]  # one for each loaded row, in the same order
