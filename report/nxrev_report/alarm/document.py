"""What `nxrev compare --json` prints. No field holds an answer or any text of a transcript."""

from typing import Literal

from nxrev_core.records.attempt import Cause, Floors, Frozen, Outcome, Stored

Measure = Literal["pass_rate", "floors"]


class AttemptLink(Frozen):
    id: str
    path: str  # its folder, with `*` for a hidden seed
    outcome: Outcome
    cause: Cause
    floors: Floors | None


class TaskSide(Frozen):
    score: float  # the share of passes, or the mean floors
    attempts: tuple[AttemptLink, ...]  # the best first


class FlippedTask(Frozen):
    """A task on which the score moved, by however little."""

    task: str
    baseline: TaskSide
    sweep: TaskSide


class RowSide(Frozen):
    """A row in one sweep. Score and cost are means over the tasks that were compared."""

    score: float | None
    attempts: int  # that were compared
    faults: int
    ungraded: int
    cost_per_attempt: float | None
    tokens_per_attempt: float | None
    providers: tuple[str, ...]  # that served its counted calls


class ComparedRow(Frozen):
    """One model under one variant. Its towers are a row of their own."""

    name: str
    model: str
    variant: str | None
    measure: Measure
    worse: bool
    p_value: float | None  # None if no task could be compared
    too_few: bool  # no fall at all could have set the alarm off
    baseline: RowSide
    sweep: RowSide
    tasks: tuple[str, ...]  # that were compared
    on_other_seeds: tuple[str, ...]  # those of them whose seeds differ between the sweeps
    not_compared: dict[str, str]  # task -> why
    flipped: tuple[FlippedTask, ...]  # the steepest fall first
    conditions: tuple[str, ...]  # such as "max_calls was 30, is now 10"


class SweepComparison(Stored):
    baseline: str
    sweep: str
    worse: tuple[str, ...]  # names of rows; the exit status is 3 if there is one
    test: str
    level: float  # a row is worse if its p-value is at most this
    rows: tuple[ComparedRow, ...]
