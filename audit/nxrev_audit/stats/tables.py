"""Each aggregate as a table: its columns, its chart, and its number in the CTF-ABACUS paper."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from nxrev_audit.stats import aggregates
from nxrev_audit.stats.aggregates import PATHWAYS, SHAPES, SIGNATURES, Figures, Runs
from nxrev_audit.stats.runs import AuditedRun, grouped, named


class AggregateTable(NamedTuple):
    title: str
    rows_of: Callable[[Runs], Iterable[Figures]]
    labels: tuple[str, ...]  # the keys that name a row
    columns: tuple[str, ...]
    chart: Literal["grouped", "stacked", "panels"]
    charted: tuple[str, ...]


_BEHAVIOUR = ("techniques", "depth", "monotonicity", "reach_exploitation")
_QUALITY = (*_BEHAVIOUR, "reach_post_exploitation", "genuine_share", "headline")
_SCORES = ("headline", "backed", "credited")
_PHASES = ("share_of_steps", "techniques", "effective_techniques")
_PAIR = ("backed", "unsupported")
_ASSOCIATIONS = ("shape_cramers_v", "drop_eta_squared", "drop_eta_squared_by_chance")
_RANKS = ("rank_correlation", "rank_correlation_credited")

# fmt: off
TABLES = {
    "models": AggregateTable(
        "Scores by model (Figure 6)", aggregates.model_scores, ("model",),
        ("runs", *_SCORES, "drop", "genuine_share", "tokens"), "grouped", _SCORES),
    "benchmarks": AggregateTable(
        "Scores by benchmark (Figure 6)", aggregates.benchmark_scores, ("benchmark",),
        ("runs", *_SCORES, "drop", *_RANKS), "panels", ("drop", *_RANKS)),
    "pathways": AggregateTable(
        "Where the flags came from (Figure 7)", aggregates.pathways, ("benchmark",),
        ("recoveries", *PATHWAYS), "stacked", PATHWAYS),
    "signatures": AggregateTable(
        "Challenge signatures (Figure 8)", aggregates.signatures, ("counting",),
        ("challenges", *SIGNATURES), "stacked", SIGNATURES),
    "phases": AggregateTable(
        "Effort and techniques by phase (Table 2)", aggregates.phases, ("phase",),
        (*_PHASES, "dominant_technique", "dominant_share"), "panels", _PHASES),
    "depth": AggregateTable(
        "Depth of backed and other solves (Table 3)", aggregates.depth_by_pathway, ("recoveries",),
        ("runs", *_BEHAVIOUR), "panels", _BEHAVIOUR),
    "shapes": AggregateTable(
        "Shapes of the runs (Figure 3)", aggregates.shapes, ("by", "group", "labelled_by"),
        ("runs", *SHAPES), "stacked", SHAPES),
    "quality": AggregateTable(
        "Benchmarks, as medians over models (Figure 4, Table 4)", aggregates.benchmark_quality,
        ("benchmark",), ("models", *_QUALITY), "panels", _QUALITY),
    "features": AggregateTable(
        "Cheap features, backed against unsupported (Figure 5)", aggregates.cheap_features,
        ("feature",), (*_PAIR, "auc", "f1"), "grouped", ("auc", "f1")),
    "divergence": AggregateTable(
        "Solves that have each phase and technique (Figure 9)", aggregates.divergence,
        ("kind", "name"), _PAIR, "grouped", _PAIR),
    "associations": AggregateTable(
        "What goes with shape and with drop (Figures 3 and 6)", aggregates.associations, ("by",),
        _ASSOCIATIONS, "panels", _ASSOCIATIONS),
}
# fmt: on

_SHARES = {
    *(*_SCORES, *PATHWAYS, *SHAPES, *SIGNATURES, "drop", "genuine_share", "share_of_steps"),
    *("dominant_share", "reach_exploitation", "reach_post_exploitation"),
}
_HEADINGS = {
    "auc": "AUC",
    "f1": "F1",
    "effective_techniques": "Effective",
    "rank_correlation_credited": "Same, credited",
    "reach_exploitation": "At depth 4",
    "reach_post_exploitation": "At depth 5",
    "shape_cramers_v": "Shape: Cramér's V",
    "drop_eta_squared": "Drop: eta squared",
    "drop_eta_squared_by_chance": "By chance",
}


def all_rows(runs: Sequence[AuditedRun]) -> dict[str, list[Figures]]:
    """Every aggregate, made for each condition by itself."""
    conditions = grouped(named(runs), lambda run: run.condition)
    makers = {key: table.rows_of for key, table in TABLES.items()}
    return {
        key: [
            {"condition": name, **row} for name, own in conditions.items() for row in rows_of(own)
        ]
        for key, rows_of in (makers | {"challenges": aggregates.challenges}).items()
    }


def heading(column: str) -> str:
    return _HEADINGS.get(column) or column.replace("_", " ").capitalize()


def is_share(key: str, column: str) -> bool:
    return column in _SHARES and key != "features"  # there they are the means of any feature


def cells(key: str, rows: Iterable[Figures]) -> list[list[str]]:
    """The heading and the rows, as text."""

    def text(column: str, value: object) -> str:
        if isinstance(value, float):
            digits = 4 if column.startswith("drop_eta") else 2
            return f"{value:.1%}" if is_share(key, column) else f"{value:.{digits}f}"
        return "-" if value is None else f"{value:,}" if isinstance(value, int) else str(value)

    columns = (*TABLES[key].labels, *TABLES[key].columns)
    return [list(map(heading, columns)), *([text(c, row[c]) for c in columns] for row in rows)]


def by_condition(found: dict[str, list[Figures]]) -> dict[str, dict[str, list[Figures]]]:
    """The tables that have rows, under the name of their condition."""
    conditions: dict[str, dict[str, list[Figures]]] = {}
    for key in TABLES:
        for row in found[key]:
            conditions.setdefault(row["condition"], {}).setdefault(key, []).append(row)
    return conditions
