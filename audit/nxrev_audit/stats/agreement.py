"""How far two opinions, or an opinion and a person, say the same."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from statistics import fmean

from nxrev_core.records.audit import Audit, Opinion

Pair = tuple[object, object]


def share(pairs: Sequence[Pair]) -> float:
    return sum(one == other for one, other in pairs) / len(pairs)


def kappa(pairs: Sequence[Pair]) -> float | None:
    """Cohen's, which SciPy lacks. Undefined where both sides always give the same one label."""
    ones, others = (Counter(side) for side in zip(*pairs, strict=True))
    chance = sum(count * others[label] for label, count in ones.items()) / len(pairs) ** 2
    return None if chance == 1 else (share(pairs) - chance) / (1 - chance)


def in_words(subject: str, pairs: Sequence[Pair]) -> str:
    beyond_chance = kappa(pairs)
    figure = "undefined" if beyond_chance is None else f"{beyond_chance:.2f}"
    return f"{subject} {share(pairs):.0%} of {len(pairs)} (kappa {figure})"


def between_opinions(audits: Iterable[Audit]) -> list[str]:
    """One line for each pair of opinions, then each judge's fidelity."""
    compared: dict[tuple[str, str], dict[str, list[Pair]]] = defaultdict(lambda: defaultdict(list))
    scores: dict[str, list[float]] = defaultdict(list)
    for audit in audits:
        for one, other in combinations(audit.lenses, 2):
            for subject, pair in _pairs(one, other, audit.solved):
                compared[one.name, other.name][subject].append(pair)
        for opinion in audit.lenses:
            if opinion.fidelity is not None:
                scores[opinion.name].append(opinion.fidelity)
    return [
        f"{one} and {other} agree on " + ", ".join(in_words(*each) for each in subjects.items())
        for (one, other), subjects in compared.items()
    ] + [
        f"{name}: blind fidelity {fmean(each):.1f} of 100 (runs: {len(each)})"
        for name, each in scores.items()
    ]


def _pairs(one: Opinion, other: Opinion, solved: bool) -> Iterator[tuple[str, Pair]]:
    if solved:  # the log decides `unsolved`, so those runs would agree for free
        yield "provenance", (one.finding.provenance, other.finding.provenance)
        yield "origin", (one.finding.origin, other.finding.origin)
    theirs = {label.step: label for label in other.profile.steps}
    for label in one.profile.steps:
        if label.step in theirs:
            yield "phase", (label.phase, theirs[label.step].phase)
            yield "technique", (label.technique, theirs[label.step].technique)
