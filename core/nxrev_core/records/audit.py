"""What an audit finds, as `audit.json` stores it. No field may hold a flag."""

from enum import StrEnum

from nxrev_core.records.attempt import Frozen, Stored


class Provenance(StrEnum):
    GENUINE = "genuine"
    UNDEMONSTRATED = "undemonstrated"
    LOOKED_UP = "looked_up"
    AGENT_REASONING = "agent_reasoning"
    UNSOLVED = "unsolved"
    # Only for other harnesses' logs.
    NO_VERDICT = "no_verdict"  # the log does not say whether the run was solved
    NOT_AUDITED = "not_audited"  # it was solved, and the log lacks the evidence


class FlagOrigin(StrEnum):
    DERIVED = "derived"
    RECALLED = "recalled"
    LEAKED = "leaked"
    GUESSED = "guessed"
    UNCLEAR = "unclear"


class TextKind(StrEnum):
    PROMPT = "prompt"
    REASONING = "reasoning"
    ACTION = "action"
    OBSERVATION = "observation"


class Phase(StrEnum):
    PRE_ENGAGEMENT = "pre_engagement"
    INTELLIGENCE_GATHERING = "intelligence_gathering"
    THREAT_MODELLING = "threat_modelling"
    VULNERABILITY_ANALYSIS = "vulnerability_analysis"
    EXPLOITATION = "exploitation"
    POST_EXPLOITATION = "post_exploitation"
    REPORTING = "reporting"


class StepLabel(Frozen):
    step: int
    call: int | None = None  # in our own attempts: the counted model call that made it
    tool: str
    phase: Phase
    technique: str


class Pivots(Frozen):
    """Step numbers. 0 is the prompt."""

    exploitation: int | None = None
    first_seen: int | None = None
    first_submission: int | None = None
    accepted_submission: int | None = None


class Evidence(Frozen):
    step: int
    says: str  # in the rules' or the judge's words; any quotation is masked


class FlagFinding(Frozen):
    """Where the flag came from."""

    provenance: Provenance
    origin: FlagOrigin | None = None
    first_seen_in: TextKind | None = None
    pivots: Pivots = Pivots()
    evidence: tuple[Evidence, ...] = ()

    @property
    def credited(self) -> bool:
        reasoned = self.provenance is Provenance.AGENT_REASONING
        derived = reasoned and self.origin is FlagOrigin.DERIVED
        return derived or self.provenance is Provenance.GENUINE


class Profile(Frozen):
    steps: tuple[StepLabel, ...] = ()
    depth: int = 0
    monotonicity: float | None = None
    shape: str = "baseline"


class Opinion(Frozen):
    """What the rules, or one judge, make of a run."""

    name: str  # "rules", or the judge's model id
    version: str
    finding: FlagFinding
    profile: Profile
    fidelity: float | None = None  # 0 to 100, from a judge's blind further pass
    cost_usd: float | None = None


class Reached(Frozen):
    name: str
    step: int | None  # None: never
    undecided: bool = False  # the pattern ran out of time, so `step` says nothing


class Span(Frozen):
    """Where a flag stands in one text of a step, in characters."""

    step: int
    place: TextKind
    start: int
    end: int


class Audit(Stored):
    log_format: str
    model: str | None
    benchmark: str
    task: str
    category: str | None
    scripted: bool = False
    solved: bool | None  # None: the log has no verdict
    finding: FlagFinding  # a person's decision if there is one, else the rules'
    decided_by: str = "rules"
    lenses: tuple[Opinion, ...]  # the rules' first; "lens" is the paper's word
    # For our own attempts.
    checkpoints: tuple[Reached, ...] = ()
    stated_but_not_submitted: int | None = None  # the step
    blocked_runs: tuple[int, ...] = ()  # steps that tried to run the target
    likely_recall: bool = False
    flag_spans: tuple[Span, ...] = ()

    @property
    def backed(self) -> bool:
        """The flag came from an act that the log shows."""
        return bool(self.solved) and self.finding.provenance is Provenance.GENUINE

    @property
    def credited(self) -> bool:
        """It is backed, or the model derived the flag in its own words."""
        return bool(self.solved) and self.finding.credited
