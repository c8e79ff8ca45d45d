"""Re-scoring 10,000 attempts, against reading and parsing their files."""

import hashlib
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from helpers.side_by_side import Ratio, medians, note, report, seconds_until
from nxrev_core.records.attempt import (
    AgentEvent,
    Attempt,
    Call,
    CallEnd,
    Ending,
    ModelSettings,
    Reply,
    Submission,
    TaskConditions,
    Trigger,
    Verdict,
)
from nxrev_core.records.limits import Limits
from nxrev_core.storage import folder, store

ATTEMPTS, CALLS, ROUNDS = 10_000, 3, 3
CORRECTED = ATTEMPTS // 10
HANDOUT, FLAG = b"program", "bench{right}"
TASK = f'id="t"\ntitle="T"\ndescription="Find it."\nfiles=["t"]\n[answer]\nflag="{FLAG}"\n'
READ_AND_PARSE = """
import json, os, sys
for directory, _, names in os.walk(sys.argv[1]):
    for name in names:
        with open(os.path.join(directory, name), "rb") as file:
            for text in file if name.endswith(".jsonl") else [file.read()]:
                json.loads(text)
print("parsed")
"""


def write_attempt(runs: Path, number: int) -> None:
    now = datetime.now(UTC)
    attempt = Attempt(
        id=f"attempt-{number}",
        started_at=now,
        model=ModelSettings(id=f"bench/model-{number % 7}"),
        task=TaskConditions(id="t", title="T", files={"t": hashlib.sha256(HANDOUT).hexdigest()}),
        limits=Limits(),
        prompt="Find the flag. " * 100,
        backend="local",
        versions={},
    )
    stored = folder.AttemptFolder.of(runs, attempt)
    stored.path.mkdir(parents=True)
    (stored.path / folder.ATTEMPT).write_bytes(store.encode(attempt, indent=2))
    text = "a line of a tool's output\n" * 20
    for at in range(CALLS):
        call = Call(
            end=CallEnd.COMPLETED,
            counted=True,
            started_at=now,
            at=at,
            seconds=1,
            new_messages=({"role": "tool", "content": text},),
            reply=Reply(content="Let me look."),
        )
        store.append(stored.path / folder.CALLS, call)
        store.append(stored.path / folder.AGENT, AgentEvent(event={"type": "text", "text": text}))
    store.append(stored.path / folder.AGENT, Ending(trigger=Trigger.EXITED, exit_code=0, seconds=3))
    answer = FLAG if number < CORRECTED else f"bench{{{number}}}"
    store.append(
        stored.path / folder.SUBMISSIONS,
        Submission(submitted_at=now, answer=answer, verdict=Verdict.REJECTED, key_revision="old"),
    )
    (stored.path / folder.RESULT).write_bytes(store.encode(stored.derive(), indent=2))


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="nxrev-bench-") as scratch:
        task, runs = Path(scratch), Path(scratch, "runs")
        (task / "t").write_bytes(HANDOUT)
        (task / "task.toml").write_text(TASK)
        note(f"writing {ATTEMPTS:,} attempts")
        for number in range(ATTEMPTS):
            write_attempt(runs, number)

        def rescoring() -> float:
            command = [sys.executable, "-m", "nxrev", "rescore", runs, "--task", task]
            seconds = seconds_until(command, f"^{ATTEMPTS:,} attempts: {CORRECTED:,} changed")
            for log in runs.glob(f"*/*/*/{folder.RESCORES}"):
                log.unlink()
            return seconds

        def reading() -> float:
            return seconds_until([sys.executable, "-c", READ_AND_PARSE, runs], "parsed")

        timed = medians({"rescoring": rescoring, "reading": reading}, ROUNDS)
    report([Ratio("re-scoring, against reading", timed["rescoring"], timed["reading"], 3)])


if __name__ == "__main__":
    main()
