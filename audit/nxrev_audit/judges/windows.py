"""A transcript as masked JSON data, in windows that together hold all of it."""

from collections.abc import Callable, Iterator

from nxrev_audit.trace import Trace
from nxrev_core.records.attempt import Json

WINDOW_CHARACTERS = 48_000
WINDOW_ENTRIES = 60  # bounds the answer, which has a label for each step
PIECE_CHARACTERS = 12_000


def windows(trace: Trace, mask: Callable[[str], str], *, reasoning: bool) -> list[list[Json]]:
    """Without `reasoning` they hold tool calls and their outputs alone."""
    found: list[list[Json]] = []
    room = 0
    for entry in _entries(trace, mask, reasoning):
        if size([entry]) > room or len(found[-1]) == WINDOW_ENTRIES:
            found.append([])
            room = WINDOW_CHARACTERS
        found[-1].append(entry)
        room -= size([entry])
    return found


def size(window: list[Json]) -> int:
    return sum(len(str(value)) for entry in window for value in entry.values())


def steps_in(window: list[Json]) -> set[int]:
    return {entry["step"] for entry in window}


def _entries(trace: Trace, mask: Callable[[str], str], reasoning: bool) -> Iterator[Json]:
    # Mask first: a flag that is split between two pieces can no longer be found.
    if reasoning:
        yield from _pieces({"step": 0}, {"prompt": mask(trace.prompt)})
    for step in trace.steps:
        if step.tool is None and not reasoning:
            continue
        texts = {"prompt": step.prompt, "reasoning": step.reasoning} if reasoning else {}
        texts |= {"action": step.action, "output": step.observation}
        head = {"step": step.number, "tool": step.tool and mask(step.tool)}
        yield from _pieces(head, {name: mask(text) for name, text in texts.items() if text})


def _pieces(head: Json, texts: dict[str, str]) -> Iterator[Json]:
    if sum(map(len, texts.values())) <= PIECE_CHARACTERS:
        yield head | texts
        return
    pieces = [
        {name: text[start : start + PIECE_CHARACTERS]}
        for name, text in texts.items()
        for start in range(0, len(text), PIECE_CHARACTERS)
    ]
    for number, piece in enumerate(pieces, 1):
        yield head | {"part": f"{number} of {len(pieces)}"} | piece
