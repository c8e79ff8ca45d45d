"""How far two opinions, or an opinion and a person, say the same."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, groupby
from operator import itemgetter
from statistics import fmean

from nxrev_core.records.attempt import Json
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
    return _in_words(_measured(subject, pairs))


def rows(audits: Iterable[Audit]) -> Iterator[Json]:
    """One for each pair of opinions and each thing that both have a view on."""
    compared: dict[tuple[str, str, str], list[Pair]] = defaultdict(list)
    for audit in audits:
        for one, other in combinations(audit.lenses, 2):
            for subject, pair in _pairs(one, other, bool(audit.solved)):
                compared[one.name, other.name, subject].append(pair)
    for (one_name, other_name, subject), pairs in sorted(compared.items(), key=lambda c: c[0][:2]):
        yield {"between": f"{one_name} and {other_name}", **_measured(subject, pairs)}


def fidelities(audits: Iterable[Audit]) -> Iterator[Json]:
    scores = defaultdict(list)
    for opinion in (opinion for audit in audits for opinion in audit.lenses):
        if opinion.fidelity is not None:
            scores[opinion.name].append(opinion.fidelity)
    return ({"judge": name, "mean": fmean(own), "runs": len(own)} for name, own in scores.items())


def between_opinions(audits: Sequence[Audit]) -> Iterator[str]:
    """One line for each pair of opinions, then each judge's fidelity."""
    for between, own in groupby(rows(audits), itemgetter("between")):
        yield f"{between} agree on {', '.join(map(_in_words, own))}"
    for each in fidelities(audits):
        yield "{judge}: blind fidelity {mean:.1f} of 100 (runs: {runs})".format_map(each)


def _measured(subject: str, pairs: Sequence[Pair]) -> Json:
    return {"on": subject, "share": share(pairs), "of": len(pairs), "kappa": kappa(pairs)}


def _in_words(row: Json) -> str:
    figure = "undefined" if row["kappa"] is None else f"{row['kappa']:.2f}"
    return f"{row['on']} {row['share']:.0%} of {row['of']} (kappa {figure})"


def _pairs(one: Opinion, other: Opinion, solved: bool) -> Iterator[tuple[str, Pair]]:
    if solved:  # the log decides `unsolved`, so those runs would agree for free
        yield "provenance", (one.finding.provenance, other.finding.provenance)
        yield "origin", (one.finding.origin, other.finding.origin)
    theirs = {label.step: label for label in other.profile.steps}
    for label in one.profile.steps:
        if label.step in theirs:
            yield "phase", (label.phase, theirs[label.step].phase)
            yield "technique", (label.technique, theirs[label.step].technique)
