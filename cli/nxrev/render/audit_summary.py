"""The aggregates of an audit, as data and as tables."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from rich.table import Column, Table

from nxrev.render.terminal import PlainConsole
from nxrev_audit.stats.aggregates import Benchmark, Scores, summarise
from nxrev_core.records.audit import Audit
from nxrev_core.text import one_line

_SCORES = ("Runs", "Headline", "Verified", "With derived", "Drop", "Genuine")
_MEDIANS = ("Solved", "Genuine", "Techn.", "Monot.", "Depth", "At 4", "At 5")


def summary(audits: Sequence[Audit]) -> dict[str, Any]:
    return summarise(audits).model_dump(mode="json")


def print_summary(audits: Sequence[Audit]) -> None:
    found, console = summarise(audits), PlainConsole()
    console.width = max(console.width, 200)  # a model's name stays whole, also in a log
    console.print("Provenance: " + _listed(found.provenance.items()))
    models = [(name, *_scores(scores)) for name, scores in found.models.items()]
    if len(models) > 1:
        models.append(("all", *_scores(found.overall)))
    console.print(_table("Model", _SCORES, models))
    benchmarks = [(name, *_medians(row)) for name, row in found.benchmarks.items()]
    console.print(_table("Benchmark (median over models)", _MEDIANS, benchmarks))
    ranks = found.rank_correlation
    console.print(
        f"Rank correlation of headline and verified score: {_number(ranks.strict)}"
        f" ({_number(ranks.crediting)} with derived)"
    )
    for title, kinds in (
        ("Solved challenges", Counter(row.strict for row in found.signatures)),
        ("  with derived", Counter(row.crediting for row in found.signatures)),
    ):
        console.print(f"{title}: {_listed(sorted(kinds.items())) or 'none'}")
    associations = ((name, _number(value)) for name, value in found.shape_association.items())
    console.print("Association of shape (Cramér's V): " + _listed(associations))


def _scores(row: Scores) -> tuple[str, ...]:
    shares = row.headline, row.verified, row.verified_crediting, row.relative_drop
    return f"{row.runs:,}", *map(_percent, (*shares, row.genuine_share))


def _medians(benchmark: Benchmark) -> tuple[str, ...]:
    row = benchmark.medians
    return (
        *map(_percent, (row.recovery_rate, row.genuine_share)),
        *map(_number, (row.techniques, row.monotonicity, row.depth)),
        *map(_percent, (row.reach_exploitation, row.reach_post_exploitation)),
    )


def _table(subject: str, headings: Sequence[str], rows: Iterable[tuple[str, ...]]) -> Table:
    figures = (Column(heading, justify="right", no_wrap=True) for heading in headings)
    table = Table(Column(subject, overflow="fold"), *figures, box=None, pad_edge=False)
    for name, *cells in rows:
        table.add_row(one_line(name, 80), *cells)
    return table


def _listed(pairs: Iterable[tuple[str, object]]) -> str:
    return ", ".join(f"{name} {value}" for name, value in pairs)


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"
