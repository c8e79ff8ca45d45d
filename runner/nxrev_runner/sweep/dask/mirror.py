"""A worker's attempt folder, copied to the caller's run folder while it grows."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from nxrev_core.errors import HarnessError
from nxrev_core.records.attempt import Attempt, Ending, Result, Trigger
from nxrev_core.storage import store
from nxrev_core.storage.folder import AGENT, ATTEMPT, CALLS, PARTS, SUBMISSIONS, AttemptFolder
from nxrev_core.storage.sweeps import Cell
from nxrev_runner.attempt.execution import Plan

# In the order of reading, and written in reverse: whenever a copy is cut short, an ending comes
# with all the submissions before it, and a submission with the calls before it.
LOGS = (AGENT, SUBMISSIONS, PARTS, CALLS)


@dataclass(frozen=True)
class Copy:
    attempt: bytes
    lines: dict[str, bytes]  # for each log, the whole lines that the caller lacks


def read_copy(folder: AttemptFolder, sizes: dict[str, int]) -> Copy:
    lines = dict.fromkeys(LOGS, b"")
    for name in LOGS:
        with suppress(FileNotFoundError), (folder.path / name).open("rb") as log:
            log.seek(sizes.get(name, 0))
            lines[name] = _whole_lines(log.read())
    return Copy((folder.path / ATTEMPT).read_bytes(), lines)


def _whole_lines(data: bytes) -> bytes:
    return data[: data.rfind(b"\n") + 1]


def attempt_in(copy: Copy, plan: Plan) -> Attempt:
    """The worker's record, checked: it decides which folder is written and which cell is scored."""
    try:
        attempt = Attempt.model_validate(json.loads(copy.attempt))
    except ValueError:
        raise HarnessError("the worker sent a damaged attempt.json") from None
    if not re.fullmatch(r"\d{8}T\d{6}-[0-9a-f]+", attempt.id):
        raise HarnessError("the worker sent an attempt id that is none")
    task, prepared = attempt.task, plan.prepared
    sent = Cell.of(attempt, task.id, attempt.repeat), task.files, attempt.sweep
    asked = Cell.of(plan.setup, prepared.task.id, plan.repeat), prepared.hashes, plan.sweep
    if sent != asked:
        raise HarnessError("the worker sent another attempt than it was given")
    return attempt


class Mirror:
    """Its user holds the folder's lock, as a local runner does."""

    def __init__(self, folder: AttemptFolder) -> None:
        self.folder = folder
        self.sizes = dict.fromkeys(LOGS, 0)
        for name in LOGS:
            with suppress(FileNotFoundError):
                self.sizes[name] = len(_whole_lines((folder.path / name).read_bytes()))

    def extend(self, copy: Copy) -> None:
        for name in reversed(LOGS):
            if lines := copy.lines.get(name):
                with (self.folder.path / name).open("ab") as log:
                    log.truncate(self.sizes[name])  # a torn line
                    log.write(lines)
                    log.flush()
                    os.fsync(log.fileno())
                self.sizes[name] += len(lines)

    def close(self, why_cut: str, cost_slice: float | None) -> Result:
        """The result comes from the copied logs. Without an ending they were cut, for `why_cut`."""
        if not any(isinstance(line, Ending) for line in self.folder.agent_log()):
            seconds = (datetime.now(UTC) - self.folder.attempt().started_at).total_seconds()
            ending = Ending(
                trigger=Trigger.HARNESS,
                message=why_cut,
                seconds=max(0, seconds),
                at=max((call.at + call.seconds for call in self.folder.calls()), default=None),
                lost_slice_usd=cost_slice,
            )
            store.append(self.folder.path / AGENT, ending, sync=True)
        return self.folder.close()
