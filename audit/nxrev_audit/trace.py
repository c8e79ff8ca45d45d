"""One run of any harness, flattened into the order in which things happened."""

import codecs
import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Attempt, Checkpoint
from nxrev_core.records.audit import FlagOrigin, Provenance
from nxrev_core.rules.conditions import CostUnderCap
from nxrev_core.storage.folder import ATTEMPT
from nxrev_core.transcript.steps import Step

OWN_FORMAT = "nxrev"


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
    solved: bool | None  # the log's own verdict, if it has one
    flag: str | None = field(repr=False)  # the true one, where the log or a key gives it
    checkpoints: tuple[Checkpoint, ...] = ()
    scripted: bool = False
    tokens: int | None = None  # in and out, where the log gives them
    agent: str | None = None  # where a format serves several agents
    attempt: Attempt | None = None  # for one of ours
    cost: CostUnderCap | None = None  # likewise
    served_by: tuple[str, ...] = ()  # other models that answered in place of the asked one
    # Where `flag` is not known: those that other logs of the task give. Only for masking.
    task_flags: frozenset[str] = field(default=frozenset(), repr=False)
    parts: tuple[str, ...] | None = field(default=None, repr=False)  # as submitted, on a tower
    # In an export of ours that masks the flag: what the audit of its run folder found.
    recorded: tuple[Provenance, FlagOrigin] | None = None


def is_own(trace: Trace) -> bool:
    return trace.format == OWN_FORMAT


def run_key(trace: Trace) -> str:
    """Names a run wherever it is moved. It hashes the log, as later versions may read it anew."""
    return key_of_log(trace.path / ATTEMPT if is_own(trace) else trace.path)


def key_of_log(path: Path) -> str:
    try:
        saved = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; check the path") from None
    plain = saved.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").strip()
    return hashlib.sha256(plain).hexdigest()
