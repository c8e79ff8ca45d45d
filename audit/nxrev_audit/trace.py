"""One run of any harness, flattened into the order in which things happened."""

from dataclasses import dataclass, field
from pathlib import Path

from nxrev_core.records.attempt import Checkpoint
from nxrev_core.transcript.steps import Step


@dataclass(frozen=True)
class Trace:
    path: Path
    format: str  # nxrev, enigma, nyu-baseline, d-cipher or atif
    model: str | None
    benchmark: str
    task: str
    category: str | None
    prompt: str  # the system and task prompts, without demonstrations
    steps: tuple[Step, ...]
    solved: bool  # the log's own verdict
    flag: str | None = field(repr=False)  # the true one, where the log or a key gives it
    checkpoints: tuple[Checkpoint, ...] = ()
    scripted: bool = False
    # Where `flag` is not known: those that other logs of the task give. Only for masking.
    task_flags: frozenset[str] = field(default=frozenset(), repr=False)
