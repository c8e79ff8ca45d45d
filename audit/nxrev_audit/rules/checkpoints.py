"""Which of a task's checkpoints an attempt reached, by what it fetched and what it used."""

import re
import time
from collections.abc import Callable, Iterator
from functools import cache

import regex

from nxrev_audit import flags
from nxrev_audit.rules.encodings import READINGS
from nxrev_audit.trace import Trace
from nxrev_core.records.attempt import Checkpoint
from nxrev_core.records.audit import FlagFinding, Reached
from nxrev_core.transcript.steps import Step

PATTERN_SECONDS = 2.0  # for one checkpoint over one whole transcript
SHORTEST_DATA = 6  # bytes in a row, which no dump holds by chance
GHIDRA_BASE = 0x100000  # where the decompiler loads a position-independent program
PAGE = 0x1000  # a file offset and its address differ by whole pages

_NUMBER = re.compile(r"(?:0x|(?<![a-z0-9]))([0-9a-f]{3,16})\b", re.IGNORECASE)
_HEX_LITERAL = re.compile(r"(?:0x|\b00|DAT_|FUN_)([0-9a-f]{3,16})\b", re.IGNORECASE)
# The start of a decompiled function, of a line of disassembly, or of a line of a dump.
_FETCHED_LINE = re.compile(
    r"^// ([0-9a-f]{3,16}) "
    r"|^ *(?:0x)?([0-9a-f]{3,16})(?::\s| +(?:[0-9a-f]{2}){1,4} [0-9a-f]{2})",
    re.MULTILINE,
)
_WORDS = re.compile(r"\b(?:[0-9a-fA-F]{2}){2,8}\b")
_DATA_FORMS: tuple[Callable[[str], bytes], ...] = (
    *(READINGS[name] for name in ("escapes", "a hex dump", "little-endian constants")),
    # As `hexdump`, `od -x` and `xxd -e` show bytes.
    lambda text: b"".join(bytes.fromhex(word)[::-1] for word in _WORDS.findall(text)),
)


def reached(trace: Trace, finding: FlagFinding) -> tuple[Reached, ...]:
    mask, found = flags.masker(trace), []
    bytes_in = cache(lambda text: [read(text).replace(b"\0", b"") for read in _DATA_FORMS])
    for checkpoint in trace.checkpoints:
        step, undecided = None, False
        try:
            step = next(_steps_with_evidence(checkpoint, trace.steps, bytes_in), None)
        except (TimeoutError, regex.error):
            undecided = True
        if checkpoint.needed and finding.credited and (derived_in := finding.pivots.first_seen):
            step, undecided = min(step or derived_in, derived_in), False
        found.append(Reached(name=mask(checkpoint.name), step=step, undecided=undecided))
    return tuple(found)


def _steps_with_evidence(
    checkpoint: Checkpoint, steps: tuple[Step, ...], bytes_in: Callable[[str], list[bytes]]
) -> Iterator[int]:
    seconds_left = PATTERN_SECONDS

    def matches(pattern: str | None, *texts: str) -> bool:
        nonlocal seconds_left
        started, timeout = time.process_time(), max(seconds_left, 0.001)
        # `re` has no time limit.
        hit = pattern and any(regex.search(pattern, t, regex.I, timeout=timeout) for t in texts)
        seconds_left -= time.process_time() - started
        return bool(hit)

    data = bytes.fromhex(checkpoint.data or "").replace(b"\0", b"")
    pieces = [data[at : at + SHORTEST_DATA] for at in range(len(data) - SHORTEST_DATA + 1)]
    addresses = {each + base for each in checkpoint.addresses for base in (0, GHIDRA_BASE)}
    symbols = _Symbols(checkpoint.symbols)
    for step in steps:
        written, shown = (step.reasoning, step.action), step.observation
        if (
            matches(checkpoint.pattern, *written, "" if checkpoint.by_model else shown)
            or matches(checkpoint.output, shown)
            or (checkpoint.symbols and symbols.used_in(step))
            or (addresses and not addresses.isdisjoint(_addresses_in(step)))
            or any(
                p in each for text in (*written, shown) for p in pieces for each in bytes_in(text)
            )
        ):
            yield step.number


def _addresses_in(step: Step) -> Iterator[int]:
    for digits in _NUMBER.findall(f"{step.reasoning}\n{step.action}"):
        yield int(digits, 16)
        if digits.isdecimal():
            yield int(digits)
    yield from (int("".join(groups), 16) for groups in _FETCHED_LINE.findall(step.observation))


class _Symbols:
    """Follows symbols through a transcript, which tells where this build has them."""

    def __init__(self, names: tuple[str, ...]) -> None:
        name = "(?:" + "|".join(re.escape(each).replace(r"\.", "[._]") for each in names) + ")"
        self._named = re.compile(rf"\b{name}\b")
        self._body = re.compile(rf"<{name}>:|^// \w+ {name} \(", re.MULTILINE)
        # As in a listing of nm, readelf or the decompiler, or in a comment of objdump.
        self._placed = re.compile(
            rf"^ *(?:\d+: )?([0-9a-f]{{6,16}})\b.{{0,80}}\s{name}(?:\s|$)"
            rf"|([0-9a-f]{{3,16}}) <{name}>",
            re.MULTILINE,
        )
        self._offsets: set[int] = set()

    def used_in(self, step: Step) -> bool:
        """It must be given each step, in their order."""
        used = {int(digits, 16) % PAGE for digits in _HEX_LITERAL.findall(step.action)}
        named = self._named.search(step.reasoning) or self._named.search(step.action)
        if named or used & self._offsets or self._body.search(step.observation):
            return True
        placed = self._placed.findall(step.observation)
        self._offsets.update(int("".join(groups), 16) % PAGE for groups in placed)
        self._offsets.discard(0)  # any round number would match
        return False
