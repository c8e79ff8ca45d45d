"""A run as a person sees it: masked, inert, and set off from our own words."""

from collections.abc import Iterable, Iterator

from nxrev_audit import flags
from nxrev_audit.rules import masks
from nxrev_audit.trace import Trace
from nxrev_core.records.audit import Opinion
from nxrev_core.text import one_line, printable
from nxrev_core.transcript import masking

EXCERPT = 900


def verdicts(trace: Trace, opinions: Iterable[Opinion]) -> Iterator[str]:
    mask = flags.masker(trace)
    for opinion in opinions:
        found = opinion.finding
        pivots = [
            f"{name.replace('_', ' ')} {step}"
            for name, step in found.pivots.model_dump().items()
            if step is not None
        ]
        yield f"{one_line(opinion.name)}: {found.provenance}, {found.origin} ({', '.join(pivots)})"
        for each in found.evidence:
            yield f"  step {each.step}: {one_line(mask(each.says), 600)}"


def cited(opinions: Iterable[Opinion]) -> list[int]:
    """With the step before the first appearance, which is where a derivation has its source."""
    numbers: set[int | None] = set()
    for found in (opinion.finding for opinion in opinions):
        first = found.pivots.first_seen
        numbers |= {first, found.pivots.exploitation, *(each.step for each in found.evidence)}
        if first is not None and first > 1:
            numbers.add(first - 1)
    return sorted(number for number in numbers if number is not None)


def steps(trace: Trace, numbers: Iterable[int], *, whole: bool) -> Iterator[str]:
    mask, wanted = masks.for_review(trace), set(numbers)
    for number, place, text in flags.texts(trace):
        if number in wanted and text.strip():
            masked = mask(text).replace("\r\n", "\n").strip("\n")
            yield f"step {number}, {place}:"
            shown = masked if whole else _excerpt(masked, number)
            yield from (f"  | {line}" for line in printable(shown).splitlines())


def _excerpt(text: str, number: int) -> str:
    start = max(0, min(text.find(masking.TRUE_MASK) - EXCERPT * 2 // 3, len(text) - EXCERPT))
    gap = f"[… type {number} for all of it]"
    before, after = [gap] * (start > 0), [gap] * (start + EXCERPT < len(text))
    return "\n".join([*before, text[start : start + EXCERPT], *after])
